"""Each allocator's records and readings in a trace, as columns in time order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from profhooks.trace import labels
from profhooks.trace.decoded import Decoded, outputs_of
from profhooks.trace.runs import OP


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
    # Flat lists of numbers: tuples would wake the garbage collector, which is slow beside a big graph.
    columns: dict[tuple[str, str], tuple[list[int], list[int]]] = {}
    for index, run in enumerate(decoded.runs):
        if run.kind != OP:
            continue
        node = run.node
        for memory in node.memory[:]:
            key = (run.device, memory.allocator_name)
            records, readings = columns.get(key) or columns.setdefault(key, ([], []))
            shift_us = run.start_us - node.all_start_micros - decoded.start_us
            for record in memory.allocation_records[:]:
                records += (record.alloc_micros + shift_us, record.alloc_bytes, index)
            in_use_bytes = memory.allocator_bytes_in_use
            if in_use_bytes > 0:
                readings += (run.start_us - decoded.start_us + node.op_end_rel_micros, in_use_bytes, index)

    # A parameter server may allocate nothing in a step, and still hold all the weights.
    allocating = {device for device, _ in columns}
    for run in decoded.runs:
        if run.device not in allocating and run.type in ("VariableV2", "ReadVariableOp"):
            for output in outputs_of(run):
                if output.allocator:
                    columns[run.device, output.allocator] = ([], [])
                    allocating.add(run.device)

    devices: dict[tuple[str, str], list[str]] = {}
    for device, allocator in sorted(columns):
        devices.setdefault((labels.split_device(device)[0], allocator), []).append(device)
    ledgers = []
    for (task, allocator), shared in devices.items():
        recorded, read = (np.concatenate([_table(columns[d, allocator][part]) for d in shared]) for part in (0, 1))
        recorded = recorded[_replay_order(recorded)]
        read = read[np.argsort(read[:, 0], kind="stable")]
        ledgers.append(Ledger(task, allocator, tuple(shared), *recorded.T, *read.T))
    return ledgers


def _table(flat: list[int]) -> np.ndarray:
    try:
        return np.array(flat, dtype=np.int64).reshape(-1, 3)
    except OverflowError:  # A damaged timestamp.
        return _table([max(-(2**62), min(number, 2**62)) for number in flat])


def _replay_order(records: np.ndarray) -> np.ndarray:
    """Within a microsecond frees come first, except that an op's own records keep their order."""
    times_us, deltas_bytes, owners = records.T
    late = deltas_bytes > 0
    tied = np.flatnonzero((owners[1:] == owners[:-1]) & (times_us[1:] == times_us[:-1])) + 1
    for position in tied.tolist():
        late[position] |= late[position - 1]
    return np.lexsort((late, times_us))
