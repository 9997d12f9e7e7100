"""The work that each op run stands for: its own row on a CPU, its kernels on a GPU."""

from __future__ import annotations

import bisect
from collections import defaultdict
from typing import NamedTuple

from profhooks.trace import labels
from profhooks.trace.runs import KERNEL, OP
from profhooks.trace.trace import Trace


class Work(NamedTuple):
    # By run index. None where it is unknown, and for rows that are not ops.
    durations_us: list[int | None]
    ends_us: list[int]
    dispatch_of: dict[int, int]  # A kernel's index to its op's, where that op has a row.
    gpu_devices: frozenset[str]


def work_of(trace: Trace) -> Work:
    return trace.once(_work)


def _work(trace: Trace) -> Work:
    decoded = trace.decoded
    runs = decoded.runs
    gpus = frozenset(filter(labels.is_gpu, {run.device for run in runs}))
    without_kernels = 0 if decoded.has_stream_rows else None
    durations: list[int | None] = [
        None if run.kind != OP else without_kernels if run.device in gpus else run.duration_us for run in runs
    ]
    ends = [run.start_us + run.duration_us for run in runs]
    kernels: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        if run.kind == KERNEL:
            kernels[run.name, run.device].append(index)
    dispatch_of = {}
    for (name, device), launched in kernels.items():
        dispatches = [index for index in decoded.runs_named(name) if runs[index].device == device]
        for position, kernel in enumerate(launched if dispatches else ()):
            if len(launched) % len(dispatches) == 0:
                # The GPU lags behind, so pairing by time would give a kernel to a later iteration.
                op = dispatches[position * len(dispatches) // len(launched)]
            else:
                op = dispatches[max(0, bisect.bisect(dispatches, kernel) - 1)]
            dispatch_of[kernel] = op
            durations[op] = (durations[op] or 0) + runs[kernel].duration_us
            ends[op] = max(ends[op], ends[kernel])
    return Work(durations, ends, dispatch_of, gpus)
