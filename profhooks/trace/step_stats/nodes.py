"""The fields of a RunMetadata that are needed for every node, as columns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from tensorboard.compat.proto import config_pb2
from tensorboard.compat.proto.step_stats_pb2 import (
    AllocationRecord,
    AllocatorMemoryUsed,
    DeviceStepStats,
    NodeExecStats,
    StepStats,
)

from profhooks.trace.step_stats.wire import Messages

_STEP_STATS = config_pb2.RunMetadata.STEP_STATS_FIELD_NUMBER
_NODES = DeviceStepStats.NODE_STATS_FIELD_NUMBER
_LABEL = NodeExecStats.TIMELINE_LABEL_FIELD_NUMBER
_RECORDS = AllocatorMemoryUsed.ALLOCATION_RECORDS_FIELD_NUMBER
_RECORD_BYTES = AllocationRecord.ALLOC_BYTES_FIELD_NUMBER


class Uses(NamedTuple):
    """Each is one node's use of one allocator."""

    rows: np.ndarray
    allocators: list[str]
    in_use_bytes: np.ndarray
    record_owners: np.ndarray  # For each record, its use's index.
    record_times_us: np.ndarray
    record_bytes: np.ndarray


class Nodes:
    """The `NodeExecStats` of all devices. A row is an index among them."""

    def __init__(self, run_metadata: bytes) -> None:
        _, step_stats = Messages.of(run_metadata, _STEP_STATS).nested(_STEP_STATS, StepStats.DEV_STATS_FIELD_NUMBER)
        _, devices = step_stats.nested(StepStats.DEV_STATS_FIELD_NUMBER, _NODES)
        self.devices = devices.texts(DeviceStepStats.DEVICE_FIELD_NUMBER)
        self.device_indexes, self._nodes = devices.nested(_NODES, _LABEL)
        self.starts_us = self._nodes.numbers(NodeExecStats.ALL_START_MICROS_FIELD_NUMBER)
        self.durations_us = self._nodes.numbers(NodeExecStats.ALL_END_REL_MICROS_FIELD_NUMBER)
        self.computes_us = self._nodes.numbers(NodeExecStats.OP_END_REL_MICROS_FIELD_NUMBER)

    def rows_by_device(self) -> list[tuple[str, np.ndarray]]:
        edges = np.searchsorted(self.device_indexes, np.arange(len(self.devices) + 1))
        return list(zip(self.devices, map(np.arange, edges, edges[1:])))

    def names(self, rows: np.ndarray) -> list[str]:
        return self._nodes.texts(NodeExecStats.NODE_NAME_FIELD_NUMBER, rows)

    def labels(self, rows: np.ndarray) -> list[str]:
        return self._nodes.texts(_LABEL, rows)

    def whole(self, row: int) -> Any:
        return NodeExecStats.FromString(self._nodes.serialized(row))

    def allocator_uses(self) -> Uses:
        rows, uses = self._nodes.nested(NodeExecStats.MEMORY_FIELD_NUMBER, _RECORDS)
        record_owners, records = uses.nested(_RECORDS, _RECORD_BYTES)
        return Uses(
            rows,
            uses.texts(AllocatorMemoryUsed.ALLOCATOR_NAME_FIELD_NUMBER),
            uses.numbers(AllocatorMemoryUsed.ALLOCATOR_BYTES_IN_USE_FIELD_NUMBER),
            record_owners,
            records.numbers(AllocationRecord.ALLOC_MICROS_FIELD_NUMBER),
            records.numbers(_RECORD_BYTES),
        )
