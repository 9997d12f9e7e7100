"""The work that each op row stands for: its own row on a CPU, its kernels on a GPU."""

from __future__ import annotations

import bisect
from collections import defaultdict
from typing import NamedTuple

from profhooks.trace.devices import is_gpu
from profhooks.trace.rows import KERNEL, OP
from profhooks.trace.trace import Trace


class Work(NamedTuple):
    # By row index. None where it is unknown, and for rows that are not ops.
    durations_us: list[int | None]
    ends_us: list[int]
    dispatch_of: dict[int, int]  # A kernel's index to its op's, where that op has a row.
    gpu_devices: frozenset[str]


def work_of(trace: Trace) -> Work:
    return trace.once(_work)


def _work(trace: Trace) -> Work:
    table = trace.table
    rows = table.rows
    gpus = frozenset(filter(is_gpu, {row.device for row in rows}))
    without_kernels = 0 if table.has_gpu_streams else None
    durations: list[int | None] = [
        None if row.kind != OP else without_kernels if row.device in gpus else row.duration_us for row in rows
    ]
    ends = [row.start_us + row.duration_us for row in rows]
    kernels: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        if row.kind == KERNEL:
            kernels[row.name, row.device].append(index)
    dispatch_of = {}
    for (name, device), launched in kernels.items():
        dispatches = [index for index in table.rows_named(name) if rows[index].device == device]
        for position, kernel in enumerate(launched if dispatches else ()):
            if len(launched) % len(dispatches) == 0:
                # The GPU lags behind, so pairing by time would give a kernel to a later iteration.
                op = dispatches[position * len(dispatches) // len(launched)]
            else:
                op = dispatches[max(0, bisect.bisect(dispatches, kernel) - 1)]
            dispatch_of[kernel] = op
            durations[op] = (durations[op] or 0) + rows[kernel].duration_us
            ends[op] = max(ends[op], ends[kernel])
    return Work(durations, ends, dispatch_of, gpus)
