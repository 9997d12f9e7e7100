"""What changed between two sets of traces, and whether it is more than noise."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Iterable, Iterator, NamedTuple

from profhooks.analysis import names
from profhooks.analysis.groups import Group, spread_of
from profhooks.analysis.memory.peaks import peaks_with_holders
from profhooks.analysis.overview import Overview, overview_of
from profhooks.trace.trace import Trace

LEAST_TRACES = 3
INCREASE, DECREASE, NOISE, TOO_FEW, UNKNOWN = "increase", "decrease", "within noise", "too few traces", "unknown"
# Peaks of identical steps differ by up to 9% from their mean, so a change of this size is real even in one trace.
_MEMORY_NOISE_SHARE = 0.2
_STANDARD_ERRORS = 3


class Change(NamedTuple):
    name: str
    old: float | None  # Medians.
    new: float | None
    increase_pct: float | None
    verdict: str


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


@dataclass(frozen=True)
class Diff:
    groups: tuple[GroupDiff, ...]
    failures: tuple[str, ...]  # The gates that failed.
    notes: tuple[str, ...]


class _Side(NamedTuple):
    overview: Overview
    held_bytes: list[dict[str, int]]  # For each trace, by op, at the peaks.


def diff_traces(
    old: Iterable[Trace], new: Iterable[Trace], max_time_pct: float | None = None, max_memory_pct: float | None = None
) -> Diff:
    before, after = _side(old), _side(new)
    pairs = _pair(before.overview.groups, after.overview.groups)
    groups = [_compare(before, a, after, b) for a, b in pairs]
    notes = [
        f"{group.label} is only in {side}, and was not compared."
        for position, (side, overview) in enumerate((("OLD", before.overview), ("NEW", after.overview)))
        for group in overview.groups
        if not any(pair[position] is group for pair in pairs)
    ]
    failures = []
    for group in groups:
        gates = [(group.wall_us, max_time_pct)] + [(change, max_memory_pct) for change in group.peak_bytes]
        for change, limit_pct in gates:
            if limit_pct is not None and change.verdict == INCREASE and (change.increase_pct or 0) > limit_pct:
                failures.append(
                    f"{group.label}: {change.name} rose {change.increase_pct:.1f}%, over the limit of {limit_pct:g}%."
                )
        if any(change.verdict == TOO_FEW for change, _ in gates):
            notes.append(
                f"{group.label}: too few traces to tell a change from noise ({group.old_traces} old, "
                f"{group.new_traces} new). Record at least {LEAST_TRACES} on each side."
            )
        if max_memory_pct is not None and all(change.verdict == UNKNOWN for change in group.peak_bytes):
            notes.append(f"{group.label}: memory is unknown on one side, so the memory gate was not checked.")
    return Diff(tuple(groups), tuple(failures), tuple(notes))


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


def _pair(old: tuple[Group, ...], new: tuple[Group, ...]) -> list[tuple[Group, Group]]:
    """Pairs by fetches and worker, then by shared ops, since a change to the model may rename its train op."""

    def likeness(pair: tuple[Group, Group]) -> tuple[bool, bool, float]:
        a, b = ({op.name for op in group.ops} for group in pair)
        return pair[0].fetches == pair[1].fetches, pair[0].task == pair[1].task, len(a & b) / (len(a | b) or 1)

    pairs: list[tuple[Group, Group]] = []
    for a, b in sorted(((a, b) for a in old for b in new), key=likeness, reverse=True):
        if not any(a is first or b is second for first, second in pairs):
            pairs.append((a, b))
    return pairs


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
        wall_us=_change("step time", old_us, new_us, math.inf),
        peak_bytes=tuple(
            _change(f"peak memory in {name}", old_peaks.get(name, []), new_peaks.get(name, []), _MEMORY_NOISE_SHARE)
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


def _change(name: str, old: list[int], new: list[int], clear_share: float) -> Change:
    """`clear_share` is the relative change that counts even with too few traces."""
    if not old or not new or not statistics.median(old):
        before, after = (statistics.median(side) if side else None for side in (old, new))
        return Change(name, before, after, None, UNKNOWN)
    a, b = spread_of(old), spread_of(new)
    share = b.median / a.median - 1
    direction = INCREASE if share > 0 else DECREASE
    if min(len(old), len(new)) < LEAST_TRACES:
        verdict = direction if abs(share) > clear_share else TOO_FEW
    else:
        apart = b.lower_quartile > a.upper_quartile or b.upper_quartile < a.lower_quartile
        noise = _STANDARD_ERRORS * math.hypot(_error_of_median(old), _error_of_median(new))
        verdict = direction if apart and abs(b.median - a.median) > noise else NOISE
    return Change(name, a.median, b.median, 100 * share, verdict)


def _error_of_median(values: list[int]) -> float:
    """The standard error of the median, from the median absolute deviation, which outliers do not move.

    For normal noise, 1.4826 turns that into a standard deviation, and a median's error is 1.2533 times a mean's.
    The last factor widens the error for small samples.
    """
    middle, count = statistics.median(values), len(values)
    deviation = 1.4826 * statistics.median(abs(value - middle) for value in values)
    return 1.2533 * deviation / math.sqrt(count) * count / (count - 2)
