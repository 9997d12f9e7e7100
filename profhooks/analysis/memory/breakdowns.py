"""What is alive at a peak, added up by layer, by line and by op."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple, Sequence

from profhooks.analysis import names
from profhooks.analysis.layers import place_of
from profhooks.analysis.structure import phase_in
from profhooks.trace.trace import Trace


class Allocation(NamedTuple):
    op: str
    bytes: int
    requested_bytes: int | None
    type: str
    device: str
    role: str
    shape: tuple[int, ...] | None
    dtype: str | None
    source: str | None
    allocated_event: int  # Indexes in the allocator's timeline.
    freed_event: int | None


class ByteTotal(NamedTuple):
    name: str
    bytes: int


class LayerMemory(NamedTuple):
    name: str
    repeats: int  # How many of the layer's repeats hold memory at the peak.
    bytes: int


class OpMemory(NamedTuple):
    """An op in a loop can hold a buffer for each iteration."""

    largest: Allocation
    buffers: int
    bytes: int
    has_one_shape: bool


def by_layer(allocations: Sequence[Allocation], trace: Trace) -> tuple[LayerMemory, ...]:
    totals: Counter[str] = Counter()
    copies = defaultdict(set)
    for held in by_op(allocations):
        op, op_type = held.largest.op, held.largest.type
        place = place_of(trace, op, phase_in(trace, op, op_type))
        totals[place.layer] += held.bytes
        copies[place.layer].add(place.copy)
    return tuple(LayerMemory(name, len(copies[name]), size) for name, size in names.largest_first(totals))


def by_source(allocations: Sequence[Allocation]) -> tuple[ByteTotal, ...]:
    """Ops whose line is unknown are left out."""
    totals: Counter[str] = Counter()
    for allocation in allocations:
        if allocation.source:
            totals[allocation.source] += allocation.bytes
    return tuple(ByteTotal(*item) for item in names.largest_first(totals))


def by_op(allocations: Sequence[Allocation]) -> tuple[OpMemory, ...]:
    grouped = defaultdict(list)
    for allocation in allocations:
        grouped[allocation.op].append(allocation)
    rows = (
        OpMemory(
            largest=max(own, key=lambda each: each.bytes),
            buffers=len(own),
            bytes=sum(each.bytes for each in own),
            has_one_shape=len({(each.dtype, each.shape) for each in own}) == 1,
        )
        for own in grouped.values()
    )
    return tuple(sorted(rows, key=lambda row: -row.bytes))
