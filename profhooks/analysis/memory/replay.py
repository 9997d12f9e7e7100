"""Replays an allocator's records into bytes in use over the step. docs/memory.md gives the method."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from profhooks.analysis.memory.older_buffers import older_buffers
from profhooks.trace.allocations import Ledger, read_ledgers
from profhooks.trace.clocks import CLOCK_GAP_US
from profhooks.trace.table import Table
from profhooks.trace.trace import Trace

# The owner of a free that has no record, because the buffer is older than the step.
OLDER_BUFFER = -1


class Replay(NamedTuple):
    ledger: Ledger
    times_us: np.ndarray
    deltas_bytes: np.ndarray
    owners: np.ndarray
    levels_bytes: np.ndarray  # Above the resident bytes, after each event.
    resident_bytes: int | None
    reported_bytes: int | None  # The highest reading.

    @property
    def peak_index(self) -> int:
        """The event at the peak; -1 if the step never rises above its start."""
        return int(self.levels_bytes.argmax()) if self.levels_bytes.max(initial=0) > 0 else -1


class Lifetime(NamedTuple):
    owner: int
    bytes: int
    allocated: int  # Event indexes in the replay.
    freed: int | None


def replays(trace: Trace) -> list[Replay]:
    return trace.once(_replay_all)


def _replay_all(trace: Trace) -> list[Replay]:
    return [_replay(trace.table, ledger) for ledger in read_ledgers(trace.table)]


def _replay(table: Table, ledger: Ledger) -> Replay:
    times_us, deltas, owners = ledger.times_us, ledger.deltas_bytes, ledger.owners
    reported = int(ledger.readings_bytes.max()) if len(ledger.readings_bytes) else None
    resident = None
    frees: list[tuple[int, int]] = []
    if len(deltas):
        resident, frees = older_buffers(table, ledger)
    if frees:
        frees.sort()
        positions = np.searchsorted(times_us, [at for at, _ in frees], side="right")
        times_us = np.insert(times_us, positions, [at for at, _ in frees])
        deltas = np.insert(deltas, positions, [-size for _, size in frees])
        owners = np.insert(owners, positions, OLDER_BUFFER)
    stray = np.abs(times_us) > table.wall_us + CLOCK_GAP_US
    times_us = np.maximum(np.where(stray, np.clip(times_us, 0, table.wall_us), times_us), 0)
    return Replay(ledger, times_us, deltas, owners, np.cumsum(deltas), resident, reported)


def lifetimes(replay: Replay) -> list[Lifetime]:
    """Pairs each allocation with its free, in order of allocation."""
    found: list[list] = []
    waiting: dict[tuple[int, int], list[list]] = defaultdict(list)
    for index, (owner, delta) in enumerate(zip(replay.owners.tolist(), replay.deltas_bytes.tolist())):
        if delta > 0:
            found.append([owner, delta, index, None])
            waiting[owner, delta].append(found[-1])
        elif waiting.get((owner, -delta)):
            # Scratch space is allocated after the output, and freed before it.
            waiting[owner, -delta].pop()[3] = index
    return [Lifetime(*entry) for entry in found]
