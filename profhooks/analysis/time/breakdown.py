"""A step's op time in the user's terms: by layer and by line."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Iterable, NamedTuple, Sequence

from profhooks.analysis import names
from profhooks.analysis.layers import Place, folded_name, is_costly, pattern_of, place_of, place_within
from profhooks.analysis.memory.peaks import allocator_peaks, holders, main_peak, peak_event
from profhooks.analysis.memory.replay import replays
from profhooks.analysis.structure import callers_of, phase_in
from profhooks.analysis.time.ops import OpTime, op_times
from profhooks.trace.trace import Trace

OWN_OPS = "(its own ops)"


class LayerTime(NamedTuple):
    name: str
    repeats: int
    total_us: int  # The sum over the repeats, like all that follows.
    forward_us: int
    backward_us: int
    held_bytes: int | None  # What its ops hold at the step's peak.
    source: str | None  # The line that takes most of its time.
    parts: tuple[LayerTime, ...] = ()  # The scopes directly inside it.


class CallerTime(NamedTuple):
    lines: tuple[str, ...]  # Innermost first.
    total_us: int


class SourceTime(NamedTuple):
    name: str
    total_us: int
    type: str  # The type of op that takes most of its time.
    callers: tuple[CallerTime, ...]


class _Share(NamedTuple):
    """What one op adds to a layer."""

    place: Place
    op: OpTime | None
    held_bytes: int


def is_within(trace: Trace, op: OpTime, scope: str) -> bool:
    return op.name == scope or op.name.startswith(scope + "/") or _place(trace, op.name, op.phase, scope) is not None


def has_ops_within(trace: Trace, scope: str) -> bool:
    return any(is_within(trace, op, scope) for op in op_times(trace))


def by_layer(trace: Trace, ops: Sequence[OpTime], within: str | None) -> tuple[LayerTime, ...]:
    """Largest first. With `within`, the rows are the scopes directly inside that layer or scope."""
    held = _held_at_peak(trace)
    unclaimed = dict(held or {})  # An op that ran on several devices has a row for each.
    placed = ((_place(trace, op.name, op.phase, within), op) for op in ops)
    shares = [_Share(place, op, unclaimed.pop(op.name, 0)) for place, op in placed if place]
    for name, size in unclaimed.items():  # These have no time, as under XLA.
        place = _place(trace, name, phase_in(trace, name, ""), within)
        shares += [_Share(place, None, size)] if place else []
    return _rows(_one_level_down(shares) if within else shares, held is not None, with_parts=True)


def _place(trace: Trace, name: str, phase: str, within: str | None) -> Place | None:
    return place_within(trace, name, phase, within) if within else place_of(trace, name, phase)


def _held_at_peak(trace: Trace) -> dict[str, int] | None:
    peaks = allocator_peaks(trace)
    peak = main_peak(peaks)
    if peak is None or peak.step_peak_bytes is None:
        return None
    replay = replays(trace)[peaks.index(peak)]
    return dict(holders(trace, replay, peak_event(replay, peak), trace.table.count))


def _one_level_down(shares: list[_Share]) -> list[_Share]:
    """Keras numbers its layers across the whole model, so in repeated blocks the numbers must be ignored."""
    is_repeated = len({share.place.copy for share in shares if share.op and share.place.inner}) > 1
    alike = defaultdict(list)
    for part in sorted({share.place.inner[0] for share in shares if share.place.inner}):
        alike[pattern_of(part) if is_repeated else part].append(part)
    labels = {part: label for parts in alike.values() for label in [folded_name(parts)] for part in parts}
    places = {
        place: Place(labels[place.inner[0]], f"{place.copy}/{place.inner[0]}", place.inner[1:])
        if place.inner
        else Place(OWN_OPS, place.copy)
        for place in {share.place for share in shares}
    }
    return [_Share(places[place], op, size) for place, op, size in shares]


def _rows(shares: list[_Share], knows_memory: bool, with_parts: bool) -> tuple[LayerTime, ...]:
    grouped = defaultdict(list)
    for share in shares:
        grouped[share.place.layer].append(share)
    rows = []
    for layer, own in grouped.items():
        ops = [share.op for share in own if share.op]
        if not ops:
            continue
        phases = _sums((op.phase, op) for op in ops)
        # Towers share their variables, whose ops are in none of them.
        copies = {share.place.copy for share in own if share.op and is_costly(share.op.type)}
        copies = copies or {share.place.copy for share in own if share.op}
        has_parts = with_parts and any(share.place.inner for share in own)
        rows.append(
            LayerTime(
                name=layer,
                repeats=len(copies),
                total_us=sum(phases.values()),
                forward_us=phases[names.FORWARD],
                backward_us=phases[names.BACKWARD],
                held_bytes=sum(share.held_bytes for share in own) if knows_memory else None,
                source=_largest(_sums((op.source, op) for op in ops if op.source)),
                parts=_rows(_one_level_down(own), knows_memory, with_parts=False) if has_parts else (),
            )
        )
    return tuple(sorted(rows, key=lambda row: (-row.total_us, row.name)))


def by_source(trace: Trace, ops: Sequence[OpTime]) -> tuple[SourceTime, ...]:
    """Largest first. Ops with no known line are left out."""
    grouped = defaultdict(list)
    for op in ops:
        if op.source:
            grouped[op.source].append(op)
    rows = []
    for line, own in grouped.items():
        types = _sums((op.type, op) for op in own)
        stacks = _sums((callers_of(op.name, trace.graph_info), op) for op in own)
        callers = tuple(CallerTime(*item) for item in stacks.most_common() if item[0])
        rows.append(SourceTime(line, sum(types.values()), _largest(types) or "", callers))
    return tuple(sorted(rows, key=lambda row: (-row.total_us, row.name)))


def _sums(keyed: Iterable[tuple[object, OpTime]]) -> Counter:
    sums: Counter = Counter()
    for key, op in keyed:
        sums[key] += op.total_us or 0
    return sums


def _largest(sums: Counter) -> str | None:
    return max(sums, key=sums.__getitem__, default=None)
