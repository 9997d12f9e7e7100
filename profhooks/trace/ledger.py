"""Each allocator's records and readings in a trace, as columns in time order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from profhooks.trace import columns, labels
from profhooks.trace.decoded import Decoded
from profhooks.trace.runs import OP, take


class Ledger(NamedTuple):
    task: str
    allocator: str
    devices: tuple[str, ...]
    # One entry for each allocation or free. Times count from the step's start.
    times_us: np.ndarray
    deltas_bytes: np.ndarray
    owners: np.ndarray  # The allocating op's index among the runs.
    # What the allocator said was in use as an op finished computing.
    reading_times_us: np.ndarray
    readings_bytes: np.ndarray
    reading_owners: np.ndarray


def read_ledgers(decoded: Decoded) -> list[Ledger]:
    """One ledger for each task and allocator. Devices that share an allocator share a ledger."""
    nodes, runs = decoded.nodes, decoded.columns
    run_of_row = np.full(len(nodes.names), -1)
    run_of_row[list(runs.row)] = np.arange(decoded.count)
    # Each of these is one op's use of one allocator.
    uses = columns.read_memories(nodes.memories)
    rows, owners = nodes.memory_owners.tolist(), run_of_row[nodes.memory_owners]
    indexes = owners.tolist() if decoded.count else []
    keys = list(zip(take(runs.kind, indexes), take(runs.device, indexes), uses.allocators))
    used = {(device, allocator) for kind, device, allocator in set(keys) if kind == OP}
    devices: dict[tuple[str, str], list[str]] = {}
    for device, allocator in sorted(used | _holding_variables(decoded, {device for device, _ in used})):
        devices.setdefault((labels.split_device(device)[0], allocator), []).append(device)
    if not devices:
        return []

    # Records are on their op's clock, which may have been repaired.
    starts_us = np.array(take(runs.start_us, indexes), dtype=np.int64) - decoded.start_us
    shifts_us = starts_us - np.array(take(nodes.starts_us, rows), dtype=np.int64)
    ends_us = starts_us + np.array(take(nodes.computes_us, rows), dtype=np.int64)
    records = np.stack(
        [uses.record_times_us + shifts_us[uses.record_owners], uses.record_bytes, owners[uses.record_owners]]
    )
    readings = np.stack([ends_us, uses.in_use_bytes, owners])
    ledgers = []
    for (task, allocator), shared in devices.items():
        own_keys = {(OP, device, allocator) for device in shared}
        is_own = np.array(list(map(own_keys.__contains__, keys)), dtype=bool) & (owners >= 0)
        recorded, read = records[:, is_own[uses.record_owners]], readings[:, is_own & (uses.in_use_bytes > 0)]
        recorded, read = recorded[:, _replay_order(*recorded)], read[:, np.argsort(read[0], kind="stable")]
        ledgers.append(Ledger(task, allocator, tuple(shared), *recorded, *read))
    return ledgers


def _holding_variables(decoded: Decoded, allocating: set[str]) -> set[tuple[str, str]]:
    """A parameter server may allocate nothing in a step, and still hold all the weights."""
    found = set()
    idle = set(decoded.columns.device) - allocating - {"/host:CPU"}
    for index, (device, op_type) in enumerate(zip(decoded.columns.device, decoded.columns.type) if idle else ()):
        if device in idle and op_type in ("VariableV2", "ReadVariableOp"):
            for output in decoded.outputs(index)[:1]:
                if output.allocator:
                    found.add((device, output.allocator))
                    idle.remove(device)
    return found


def _replay_order(times_us: np.ndarray, deltas_bytes: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Within a microsecond frees come first, except that an op's own records keep their order."""
    late = deltas_bytes > 0
    tied = np.flatnonzero((owners[1:] == owners[:-1]) & (times_us[1:] == times_us[:-1])) + 1
    for position in tied.tolist():
        late[position] |= late[position - 1]
    return np.lexsort((late, times_us))
