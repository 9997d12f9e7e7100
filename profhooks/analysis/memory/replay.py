"""Replays an allocator's records into bytes in use over the step. docs/memory.md gives the method."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from profhooks.analysis.memory.older_buffers import older_buffers
from profhooks.trace.allocations import Ledger, read_ledgers
from profhooks.trace.clocks import CLOCK_GAP_US
from profhooks.trace.details import Output
from profhooks.trace.table import Table
from profhooks.trace.trace import Trace

# The owner of a free that has no record, because the buffer is older than the step.
OLDER_BUFFER = -1


class Replay(NamedTuple):
    """A ledger's records with the frees that it lacks put in. Each of these is an event."""

    ledger: Ledger
    times_us: np.ndarray
    deltas_bytes: np.ndarray
    owners: np.ndarray
    levels_bytes: np.ndarray  # Above the resident bytes, after each event.
    resident_bytes: int | None

    @property
    def peak_index(self) -> int:
        """The event at the peak; -1 if the step never rises above its start."""
        return int(self.levels_bytes.argmax()) if self.levels_bytes.max(initial=0) > 0 else -1


class Lifetime(NamedTuple):
    """One allocation, from when it was made to when it was freed."""

    owner: int  # The allocating op's row.
    bytes: int
    allocated: int  # Event indexes in the replay.
    freed: int | None


def replays(trace: Trace) -> list[Replay]:
    return trace.once(_replay_all)


def _replay_all(trace: Trace) -> list[Replay]:
    if trace.table.is_cut:  # The peak may lie in the part that is missing.
        return []
    return [_replay(trace.table, ledger) for ledger in read_ledgers(trace.table)]


def _replay(table: Table, ledger: Ledger) -> Replay:
    times_us, deltas, owners = ledger.times_us, ledger.deltas_bytes, ledger.owners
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
    # Events on another clock are moved to the nearer end of the step.
    stray = np.abs(times_us) > table.wall_us + CLOCK_GAP_US
    times_us = np.maximum(np.where(stray, np.clip(times_us, 0, table.wall_us), times_us), 0)
    return Replay(ledger, times_us, deltas, owners, np.cumsum(deltas), resident)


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


def match_outputs(alive: list[Lifetime], outputs: list[list[Output]], allocator: str) -> list[Output | None]:
    """The output tensor that each allocation became, if any."""
    matched: list[Output | None] = [None] * len(alive)
    taken = set()
    # Scratch space of an output's size is freed sooner than the output.
    for position in sorted(range(len(alive)), key=lambda at: -(alive[at].freed or 2**62)):
        owner, size = alive[position][:2]
        for output in outputs[owner]:
            fits = size in (output.allocated_bytes, output.requested_bytes) and output.allocator in (allocator, "")
            if fits and (owner, output.slot) not in taken:
                taken.add((owner, output.slot))
                matched[position] = output
                break
    return matched
