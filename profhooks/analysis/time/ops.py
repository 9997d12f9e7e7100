"""Each op's time, summed over its runs in one step."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable, NamedTuple

from profhooks.analysis.structure import phase_in, source_of
from profhooks.analysis.time.flops import flops_of, has_flops
from profhooks.analysis.time.work import work_of
from profhooks.trace.rows import KERNEL, OP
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


def op_times(trace: Trace) -> tuple[OpTime, ...]:
    rows, work, graph = trace.table.rows, work_of(trace), trace.graph_info
    grouped: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        if (row.kind == OP and row.name != "_SOURCE") or (row.kind == KERNEL and index not in work.dispatch_of):
            grouped[row.name, row.device].append(index)
    ops = []
    for (name, device), indexes in grouped.items():
        first = rows[indexes[0]]
        total_us: int | None = sum([work.open_calls.get(index, rows[index].duration_us) for index in indexes])
        dispatch_us = flops = None
        if device in work.gpu_devices and first.kind == OP:
            dispatch_us = total_us
            total_us = sum(work.durations_us[index] or 0 for index in indexes) if work.kernels_known else None
        if has_flops(first.type):
            flops = sum_if_known(flops_of(trace, index) for index in indexes)
        source = source_of(name, graph)
        phase = phase_in(trace, name, first.type)
        rate = flops_rate(flops, total_us)
        ops.append(OpTime(name, first.type, device, len(indexes), total_us, dispatch_us, phase, source, flops, rate))
    ops.sort(key=lambda op: (op.total_us is None, -(op.total_us or 0), -(op.dispatch_us or 0)))
    return tuple(ops)


def flops_rate(flops: int | None, duration_us: int | None) -> float | None:
    return flops * 1e6 / duration_us if flops is not None and duration_us else None


def sum_if_known(values: Iterable[int | None]) -> int | None:
    listed = list(values)
    return None if None in listed else sum(filter(None, listed))
