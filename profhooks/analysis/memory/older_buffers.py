"""Works out what a trace has no records of: the buffers from before the step, and when the step frees them.

After each op the allocator reports its total in use (a reading). Take off what the step has allocated so far, and the
rest is held by older buffers. That rest is constant, apart from races between threads, until the step gives a variable
a new buffer (a replacement). It then drops by the size of the old one.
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
# An allocation that outlives the step may be a variable's new buffer. Below this share of the peak, it is ignored.
_KEPT_SHARE = 0.001


class Replacement(NamedTuple):
    """An allocation that became a variable's buffer. The old one goes at about `likely_us`."""

    likely_us: int
    earliest_us: int  # The old buffer cannot have gone before this.
    bytes: int
    owner: int


def older_buffers(table: Table, ledger: Ledger) -> tuple[int | None, list[tuple[int, int]]]:
    """The resident bytes, if the allocator tells, and the frees of older buffers as (time, bytes)."""
    pending = replacements(table, ledger)
    resident = None
    frees: list[tuple[int, int]] = []
    # mklcpu's readings leave out small allocations.
    if len(ledger.readings_bytes) and ledger.allocator != "mklcpu":
        older = _older_bytes_at_readings(ledger)
        resident = _resident_bytes(ledger, older)
        if pending:
            frees, pending = _follow_readings(table, ledger, older, resident, pending)
    # Where no reading tells, the old buffer is taken to be as large as the new.
    return resident, frees + [(replacement.likely_us, replacement.bytes) for replacement in pending]


def _kept_bytes(ledger: Ledger) -> dict[int, int]:
    """For each op, the bytes that it allocated and that outlive the step."""
    net_bytes = np.bincount(ledger.owners, weights=ledger.deltas_bytes)
    floor_bytes = max(1, _KEPT_SHARE * np.cumsum(ledger.deltas_bytes).max(initial=0))
    return {int(owner): int(net_bytes[owner]) for owner in np.flatnonzero(net_bytes >= floor_bytes)}


def replacements(table: Table, ledger: Ledger) -> list[Replacement]:
    """The allocations that became a variable's buffer, in order of time."""
    kept = _kept_bytes(ledger)
    if not kept:
        return []

    end_us = table.compute_end_us
    allocations = ledger.deltas_bytes > 0
    allocated_us = dict(zip(ledger.owners[allocations].tolist(), ledger.times_us[allocations].tolist()))
    owner_at = {out.address: owner for owner in kept for out in table.outputs(owner) if out.address}
    found = {}
    for index, op_type in enumerate(table.columns.type):
        if index in kept and _UPDATES_VARIABLE.match(op_type):
            likely_us = end_us(index)  # An update needs the old buffer until it has copied it.
            if op_type in _ASSIGN_TYPES:
                # An assignment frees the old buffer at once. Freeing takes about as long as allocating did.
                likely_us = min(likely_us, 2 * allocated_us[index] - table.offset_us(index))
            found[index] = Replacement(likely_us, allocated_us[index], kept[index], index)
        elif op_type in _ASSIGN_TYPES:
            # An assignment may take over the buffer of its value, which an earlier op allocated.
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


def _resident_bytes(ledger: Ledger, older: list[int]) -> int:
    """The value that most readings agree on, before any buffer is replaced."""
    kept = _kept_bytes(ledger)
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
    # The allocator gives under twice what is asked, so an old buffer is under twice the size of its successor.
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
    """The most of `indexes` whose values never rise. Older buffers only shrink, so the others were races."""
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
