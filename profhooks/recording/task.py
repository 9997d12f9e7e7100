"""Which task of a cluster this process is."""

from __future__ import annotations

import json
import os
from typing import Iterable, Mapping, NamedTuple

from profhooks.trace.devices import short_task, split_device

_RANK_VARIABLES = (
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
)
_TRAINING_JOBS = ("chief", "master", "worker")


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
        trainers = [(name, number) for name in _TRAINING_JOBS for number in range(len(cluster.get(name, ())))]
        if (job, index) in trainers:
            rank = trainers.index((job, index))
            return Task(f"{job}:{index}", rank == 0, rank, len(trainers))
        return Task(f"{job}:{index}", not trainers and job in _TRAINING_JOBS and index == 0)
    except (KeyError, TypeError, ValueError, AttributeError):
        pass  # Unset, or not ours to reject.
    for rank_name, size_name in _RANK_VARIABLES:
        rank_text, size_text = environment.get(rank_name, ""), environment.get(size_name, "")
        if rank_text.isdecimal():
            rank = int(rank_text)
            return Task(f"rank:{rank}", rank == 0, rank, max(rank + 1, int(size_text) if size_text.isdecimal() else 1))
    return Task()


def task_among(devices: Iterable[str]) -> str | None:
    """For clusters set up without TF_CONFIG: the one worker that ran ops on these devices."""
    tasks = {short_task(split_device(device)[0]) for device in set(devices)}
    workers = [task for task in tasks if task.partition(":")[0] in _TRAINING_JOBS]
    return workers[0] if len(workers) == 1 else None
