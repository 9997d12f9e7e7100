"""What changed between two sets of traces, for each train op that is in both."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Iterable, Iterator, NamedTuple

from profhooks.analysis import names
from profhooks.analysis.diff.change import Change, change_of_medians
from profhooks.analysis.groups import Group
from profhooks.analysis.memory.peaks import peaks_with_holders
from profhooks.analysis.overview import Overview, overview_of
from profhooks.trace.trace import Trace

# Peaks of identical steps differ by up to 9% from their mean, so a change of this size is real even in one trace.
_MEMORY_NOISE_SHARE = 0.2
# Train ops with different names are taken to be the same one if they share this many of their ops.
_SAME_OPS_SHARE = 0.5


class Shift(NamedTuple):
    name: str
    old: float
    new: float
    change: float


@dataclass(frozen=True)
class GroupDiff:
    label: str
    old_traces: int
    new_traces: int
    wall_us: Change
    peak_bytes: tuple[Change, ...]  # For each allocator.
    # Each with the largest change first.
    op_us: tuple[Shift, ...]
    scope_us: tuple[Shift, ...]
    op_bytes: tuple[Shift, ...]
    scope_bytes: tuple[Shift, ...]
    added_ops: tuple[str, ...]
    removed_ops: tuple[str, ...]


class TracesDiff(NamedTuple):
    groups: tuple[GroupDiff, ...]
    notes: list[str]
    are_main_ops_paired: bool | None  # Those that take the most time on each side. None if a side has no trace.


class _Side(NamedTuple):
    overview: Overview
    held_bytes: list[dict[str, int]]  # For each trace, by op, at the peaks.


def compare_traces(old: Iterable[Trace], new: Iterable[Trace]) -> TracesDiff:
    before, after = _side(old), _side(new)
    pairs = _pair(before.overview, after.overview)
    unpaired = [
        [group for group in side.overview.groups if not any(pair[position] is group for pair in pairs)]
        for position, side in enumerate((before, after))
    ]
    notes = [
        f"{group.label} is only in {side}, and was not compared."
        for side, groups in zip(("OLD", "NEW"), unpaired)
        for group in groups
    ]
    mains = before.overview.groups[:1] + after.overview.groups[:1]
    are_paired = all(any(main is group for pair in pairs for group in pair) for main in mains)
    groups = tuple(_compare(before, a, after, b) for a, b in pairs)
    return TracesDiff(groups, notes, are_paired if len(mains) == 2 else None)


def _side(traces: Iterable[Trace]) -> _Side:
    held_bytes = []

    def noting_holders() -> Iterator[Trace]:
        for trace in traces:
            held: dict[str, int] = defaultdict(int)
            for _, holders in peaks_with_holders(trace, trace.table.count):
                for op, size in holders:
                    held[op] += size
            held_bytes.append(held)
            yield trace

    return _Side(overview_of(noting_holders()), held_bytes)


def _pair(old: Overview, new: Overview) -> list[tuple[Group, Group]]:
    """Pairs by fetches and worker, then by shared ops, since a change to the model may rename its train op."""
    # Traces from before occasional work was marked may hold it all the same.
    are_marked = all(trace.untraced_total_us is not None for trace in old.traces + new.traces)
    candidates = [
        (a, b)
        for a in old.groups
        for b in new.groups
        if _is_same_train_op(a, b) and (not are_marked or bool(a.occasional_fetches) == bool(b.occasional_fetches))
    ]

    def likeness(pair: tuple[Group, Group]) -> tuple[bool, bool, bool, float]:
        a, b = pair
        return a.fetches == b.fetches, a.occasional_fetches == b.occasional_fetches, a.task == b.task, _shared_ops(a, b)

    pairs: list[tuple[Group, Group]] = []
    for a, b in sorted(candidates, key=likeness, reverse=True):
        if not any(a is first or b is second for first, second in pairs):
            pairs.append((a, b))
    return [pair for group in new.groups for pair in pairs if pair[1] is group]


def _is_same_train_op(a: Group, b: Group) -> bool:
    if a.fetches and a.fetches == b.fetches:
        return True
    trains = _trains(a)
    if trains != _trains(b):
        return False
    if not (a.fetches and b.fetches):  # Other tools do not record them.
        return True
    if not trains:
        return _shared_ops(a, b) >= _SAME_OPS_SHARE
    # Another optimiser renames the train op, and can bring more ops than the model has. So the smaller side counts.
    old, new = ({op.name for op in group.ops} for group in (a, b))
    return len(old & new) >= _SAME_OPS_SHARE * min(len(old), len(new)) or not set(a.fetches).isdisjoint(b.fetches)


def _trains(group: Group) -> bool:
    return any(phase.name in (names.BACKWARD, names.UPDATE) for phase in group.by_phase)


def _shared_ops(a: Group, b: Group) -> float:
    old, new = ({op.name for op in group.ops} for group in (a, b))
    return len(old & new) / (len(old | new) or 1)


def _compare(before: _Side, a: Group, after: _Side, b: Group) -> GroupDiff:
    sides = ((before, a), (after, b))
    old_us, new_us = ([side.overview.traces[index].wall_us for index in group.members] for side, group in sides)
    old_peaks, new_peaks = (_peaks(side, group) for side, group in sides)
    old_held, new_held = (_median_held(side, group) for side, group in sides)
    old_ops, new_ops = (
        dict.fromkeys(op.name for index in group.members for op in side.overview.traces[index].ops)
        for side, group in sides
    )
    return GroupDiff(
        label=b.label,
        old_traces=len(old_us),
        new_traces=len(new_us),
        wall_us=change_of_medians("step time", old_us, new_us, math.inf),
        peak_bytes=tuple(
            change_of_medians(
                f"peak memory in {name}", old_peaks.get(name, []), new_peaks.get(name, []), _MEMORY_NOISE_SHARE
            )
            for name in {**old_peaks, **new_peaks}
        ),
        op_us=_shifts(*({op.name: op.median_us for op in group.ops} for group in (a, b))),
        scope_us=_shifts(*({scope.name: scope.median_us for scope in group.by_scope} for group in (a, b))),
        op_bytes=_shifts(old_held, new_held),
        scope_bytes=_shifts(names.totals_by_scope(old_held.items()), names.totals_by_scope(new_held.items())),
        added_ops=tuple(op for op in new_ops if op not in old_ops),
        removed_ops=tuple(op for op in old_ops if op not in new_ops),
    )


def _peaks(side: _Side, group: Group) -> dict[str, list[int]]:
    peaks = defaultdict(list)
    for index in group.members:
        for peak in side.overview.peaks[index]:
            if peak.peak_bytes is not None:
                peaks[peak.label].append(peak.peak_bytes)
    return peaks


def _median_held(side: _Side, group: Group) -> dict[str, int]:
    held = [side.held_bytes[index] for index in group.members]
    return {op: int(statistics.median(each.get(op, 0) for each in held)) for op in set().union(*held)}


def _shifts(old: dict, new: dict) -> tuple[Shift, ...]:
    shifts = [
        Shift(name, old.get(name, 0), new.get(name, 0), new.get(name, 0) - old.get(name, 0)) for name in {**old, **new}
    ]
    return tuple(sorted((shift for shift in shifts if shift.change), key=lambda s: (-abs(s.change), s.name)))
