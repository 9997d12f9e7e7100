"""Each op's time, summed over its runs in one step."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable, NamedTuple

from profhooks.analysis.structure import origin_of
from profhooks.analysis.time.flops import flops_of, has_flops
from profhooks.analysis.time.work import work_of
from profhooks.trace.rows import KERNEL, OP, Row
from profhooks.trace.trace import Trace


class OpTime(NamedTuple):
    name: str
    type: str
    device: str
    count: int  # type: ignore[assignment]
    total_us: int | None  # On a GPU, its kernels' time.
    dispatch_us: int | None  # On a GPU, the host's time to launch them.
    phase: str
    source: str | None
    flops: int | None
    flops_per_sec: float | None


class OpRuns(NamedTuple):
    """What the trace alone says of an op."""

    first: Row
    indexes: list[int]
    total_us: int | None
    dispatch_us: int | None


def op_runs(trace: Trace) -> list[OpRuns]:
    """Slowest first."""
    rows, work = trace.table.rows, work_of(trace)
    grouped: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        if (row.kind == OP and row.name != "_SOURCE") or (row.kind == KERNEL and index not in work.dispatch_of):
            grouped[row.name, row.device].append(index)
    durations_us = list(trace.table.columns.duration_us)
    for index, launch_us in work.open_calls.items():
        durations_us[index] = launch_us
    ops = []
    for indexes in grouped.values():
        first = rows[indexes[0]]
        own_us = sum(map(durations_us.__getitem__, indexes))
        if first.device in work.gpu_devices and first.kind == OP:
            kernels_us = sum(work.durations_us[index] or 0 for index in indexes) if work.kernels_known else None
            ops.append(OpRuns(first, indexes, kernels_us, own_us))
        else:
            ops.append(OpRuns(first, indexes, own_us, None))
    ops.sort(key=lambda op: (op.total_us is None, -(op.total_us or 0), -(op.dispatch_us or 0)))
    return ops


def op_times(trace: Trace) -> tuple[OpTime, ...]:
    ops = []
    for first, indexes, total_us, dispatch_us in op_runs(trace):
        name, op_type = first.name, first.type
        flops = sum_if_known(flops_of(trace, index) for index in indexes) if has_flops(op_type) else None
        (phase, source), rate = origin_of(trace, name, op_type), flops_rate(flops, total_us)
        ops.append(OpTime(name, op_type, first.device, len(indexes), total_us, dispatch_us, phase, source, flops, rate))
    return tuple(ops)


def flops_rate(flops: int | None, duration_us: int | None) -> float | None:
    return flops * 1e6 / duration_us if flops is not None and duration_us else None


def sum_if_known(values: Iterable[int | None]) -> int | None:
    listed = list(values)
    return None if None in listed else sum(filter(None, listed))
