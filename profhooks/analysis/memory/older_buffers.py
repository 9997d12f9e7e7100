"""What records leave out: the buffers from before the step, and when the step frees them.

A reading of the allocator, less the records so far, is what older buffers hold. That is constant but
for races between threads, and steps down where the step replaces a variable's buffer.
"""

from __future__ import annotations

import bisect
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from profhooks.trace.allocations import Ledger
from profhooks.trace.table import Table

_ASSIGN_TYPES = frozenset({"Assign", "AssignVariableOp"})
_UPDATES_VARIABLE = re.compile(r"Assign|Resource(Apply|SparseApply|Scatter)")
# Allocations kept past the step are followed up if they are at least this share of the peak.
_KEPT_SHARE = 0.001


class Replacement(NamedTuple):
    """An allocation that became a variable's buffer. The old one goes at about `likely_us`."""

    likely_us: int
    earliest_us: int
    bytes: int
    owner: int


def older_buffers(table: Table, ledger: Ledger) -> tuple[int | None, list[tuple[int, int]]]:
    """The resident bytes, if the allocator tells, and the frees of older buffers as (time, bytes)."""
    kept = kept_bytes(ledger)
    pending = replacements(table, ledger, kept)
    resident = None
    frees: list[tuple[int, int]] = []
    # mklcpu's readings leave out small allocations.
    if len(ledger.readings_bytes) and ledger.allocator != "mklcpu":
        older = _older_bytes_at_readings(ledger)
        resident = _resident_bytes(ledger, older, kept)
        if pending:
            frees, pending = _follow_readings(table, ledger, older, resident, pending)
    # Where no reading tells, the old buffer is taken to be as large as the new.
    return resident, frees + [(replacement.likely_us, replacement.bytes) for replacement in pending]


def kept_bytes(ledger: Ledger) -> dict[int, int]:
    """By owner, what outlives the step."""
    net_bytes = np.bincount(ledger.owners, weights=ledger.deltas_bytes)
    floor_bytes = max(1, _KEPT_SHARE * np.cumsum(ledger.deltas_bytes).max(initial=0))
    return {int(owner): int(net_bytes[owner]) for owner in np.flatnonzero(net_bytes >= floor_bytes)}


def replacements(table: Table, ledger: Ledger, kept: dict[int, int]) -> list[Replacement]:
    """In order of time."""
    if not kept:
        return []

    end_us = table.compute_end_us
    allocations = ledger.deltas_bytes > 0
    allocated_us = dict(zip(ledger.owners[allocations].tolist(), ledger.times_us[allocations].tolist()))
    owner_at = {out.address: owner for owner in kept for out in table.outputs(owner) if out.address}
    found = {}
    for index, op_type in enumerate(table.columns.type):
        if index in kept and _UPDATES_VARIABLE.match(op_type):
            likely_us = end_us(index)  # An update copies the old buffer first.
            if op_type in _ASSIGN_TYPES:
                # An assignment drops it next, which takes about as long as getting the new one did.
                likely_us = min(likely_us, 2 * allocated_us[index] - table.offset_us(index))
            found[index] = Replacement(likely_us, allocated_us[index], kept[index], index)
        elif op_type in _ASSIGN_TYPES:
            for value in table.input_tensors(index)[1:2]:
                owner = owner_at.get(value.address, index) if value else index
                if owner < index:
                    found[owner] = Replacement(end_us(index), table.offset_us(index), kept[owner], owner)
    return sorted(found.values())


def _older_bytes_at_readings(ledger: Ledger) -> list[int]:
    allocated = np.concatenate(([0], np.cumsum(np.maximum(ledger.deltas_bytes, 0))))
    freed = np.concatenate(([0], np.cumsum(np.minimum(ledger.deltas_bytes, 0))))
    before = np.searchsorted(ledger.times_us, ledger.reading_times_us, "left")
    through = np.searchsorted(ledger.times_us, ledger.reading_times_us, "right")
    # A free in the reading's own microsecond may fall on either side of it. The other readings decide.
    late, early = ((ledger.readings_bytes - allocated[through] - freed[edge]).tolist() for edge in (before, through))
    votes = Counter(late + early)
    return [a if a == b or votes[a] >= votes[b] else b for a, b in zip(late, early)]


def _resident_bytes(ledger: Ledger, older: list[int], kept: dict[int, int]) -> int:
    votes = early_votes = Counter(older)
    if kept:
        # No buffer can have been replaced before its successor exists.
        first_kept_us = ledger.times_us[np.isin(ledger.owners, list(kept))][0]
        early_votes = Counter(older[: max(1, int(np.searchsorted(ledger.reading_times_us, first_kept_us)))])
    return max(0, max(early_votes, key=lambda value: (early_votes[value], votes[value], -value)))


def _follow_readings(
    table: Table, ledger: Ledger, older: list[int], resident: int, pending: list[Replacement]
) -> tuple[list[tuple[int, int]], list[Replacement]]:
    """The frees that readings show, and the replacements that come after the last reading."""
    # A chunk is under twice its request, which bounds how far the old ones can differ from the new.
    lowest = resident - 2 * sum(replacement.bytes for replacement in pending)
    smallest_drop = min(replacement.bytes for replacement in pending) / 2
    plausible = [index for index, value in enumerate(older) if lowest <= value <= resident]
    frees, level, level_us = [], resident, -1
    for index in _longest_non_rising(plausible, older):
        at_us, drop_bytes = int(ledger.reading_times_us[index]), level - older[index]
        causes = [r for r in pending if r.earliest_us <= at_us] if drop_bytes >= smallest_drop else []
        if causes:
            reader_start_us = table.offset_us(ledger.reading_owners[index])
            for cause, size in _share_out(drop_bytes, causes):
                # If an earlier reading still saw the old buffer, something else was holding on to it.
                when_us = cause.likely_us if cause.likely_us >= level_us else max(level_us, reader_start_us)
                frees.append((min(when_us, at_us), size))
                pending.remove(cause)
            level = older[index]
        level_us = at_us
    return frees, [replacement for replacement in pending if replacement.likely_us > level_us]


def _share_out(drop_bytes: int, causes: list[Replacement]) -> list[tuple[Replacement, int]]:
    """Splits one drop between the replacements since the last reading."""
    shares = []
    for cause, following in zip(causes, [*causes[1:], None]):
        size = drop_bytes
        if following is not None:
            # The allocator picks the best fit, so the next buffer of this size gets the chunk just freed.
            guess = following.bytes if 0.5 < following.bytes / cause.bytes < 2 else cause.bytes
            if drop_bytes - guess > following.bytes / 2:
                size = guess
        shares.append((cause, size))
        drop_bytes -= size
        if not drop_bytes:
            break
    return shares


def _longest_non_rising(indexes: list[int], values: list[int]) -> list[int]:
    tails: list[int] = []
    tail_indexes: list[int] = []
    previous: dict[int, int | None] = {}
    for index in indexes:
        length = bisect.bisect_right(tails, -values[index])
        previous[index] = tail_indexes[length - 1] if length else None
        tails[length : length + 1] = [-values[index]]
        tail_indexes[length : length + 1] = [index]
    chain = []
    link = tail_indexes[-1] if tail_indexes else None
    while link is not None:
        chain.append(link)
        link = previous[link]
    return chain[::-1]
