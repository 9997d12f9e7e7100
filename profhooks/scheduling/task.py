"""Which task of a cluster this process is."""

from __future__ import annotations

import json
import os
from typing import Collection, Mapping, NamedTuple, Sequence

_SLURM_SIZES = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
# A rank, with what may give the size. Launchers that run inside others come first.
_RANK_VARIABLES = {
    "HOROVOD_RANK": ("HOROVOD_SIZE",),
    "OMPI_COMM_WORLD_RANK": ("OMPI_COMM_WORLD_SIZE",),
    "PMI_RANK": ("PMI_SIZE",),
    "MV2_COMM_WORLD_RANK": ("MV2_COMM_WORLD_SIZE",),
    "PMIX_RANK": ("PMIX_SIZE", *_SLURM_SIZES),
    "SLURM_PROCID": _SLURM_SIZES,
}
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
        trainers = [(name, number) for name in TRAINING_JOBS for number in _indexes(cluster.get(name, ()))]
        if (job, index) in trainers:
            rank = trainers.index((job, index))
            return Task(f"{job}:{index}", rank == 0, rank, len(trainers))
        return Task(f"{job}:{index}", not trainers and job in TRAINING_JOBS and index == 0)
    except (KeyError, TypeError, ValueError, AttributeError):
        pass  # Unset, or not ours to reject.
    for rank_name, size_names in _RANK_VARIABLES.items():
        if environment.get(rank_name, "").isdecimal():
            rank = int(environment[rank_name])
            size = next((int(environment[name]) for name in size_names if environment.get(name, "").isdecimal()), None)
            # Slurm also numbers a lone task, and the batch script itself.
            is_batch_script = "SLURM_JOB_ID" in environment and "SLURM_STEP_ID" not in environment
            if rank_name == "SLURM_PROCID" and rank == 0 and (size in (None, 1) or is_batch_script):
                break
            return Task(f"rank:{rank}", rank == 0, rank, max(rank + 1, size or 1))
    return Task()


def _indexes(addresses: Collection[str]) -> Sequence[int]:
    """A job's tasks are a list, or a map from some indexes. Such a map may leave out the other workers."""
    if not isinstance(addresses, dict):
        return range(len(addresses))
    listed = sorted(map(int, addresses))
    return listed if 0 in listed else range(max(listed, default=-1) + 1)
