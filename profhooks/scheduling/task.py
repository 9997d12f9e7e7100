"""Which task of a cluster this process is."""

from __future__ import annotations

import json
import os
from typing import Mapping, NamedTuple

_RANK_VARIABLES = (
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
)
TRAINING_JOBS = ("chief", "master", "worker")


class Task(NamedTuple):
    name: str | None = None
    is_chief: bool = True
    rank: int = 0  # Among the tasks that train.
    count: int = 1  # type: ignore[assignment]


def current_task(environment: Mapping[str, str] = os.environ) -> Task:
    try:
        config = json.loads(environment["TF_CONFIG"])
        job, index = config["task"]["type"], int(config["task"].get("index", 0))
        cluster = config.get("cluster", {})
        trainers = [(name, number) for name in TRAINING_JOBS for number in range(len(cluster.get(name, ())))]
        if (job, index) in trainers:
            rank = trainers.index((job, index))
            return Task(f"{job}:{index}", rank == 0, rank, len(trainers))
        return Task(f"{job}:{index}", not trainers and job in TRAINING_JOBS and index == 0)
    except (KeyError, TypeError, ValueError, AttributeError):
        pass  # Unset, or not ours to reject.
    for rank_name, size_name in _RANK_VARIABLES:
        rank_text, size_text = environment.get(rank_name, ""), environment.get(size_name, "")
        if rank_text.isdecimal():
            rank = int(rank_text)
            return Task(f"rank:{rank}", rank == 0, rank, max(rank + 1, int(size_text) if size_text.isdecimal() else 1))
    return Task()
