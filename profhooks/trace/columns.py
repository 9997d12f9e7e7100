"""Reads a serialised RunMetadata as columns, several times faster than visiting each node's fields.

Protobuf parses concatenated messages as one, and appends to repeated fields. So all nodes are joined
and parsed with a schema whose every field is repeated. A marker between them tells whose value is whose.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_INT, _TEXT, _BYTES = _Field.TYPE_INT64, _Field.TYPE_STRING, _Field.TYPE_BYTES
# The parts of step_stats.proto that are needed for every node, with nested messages left as bytes.
_SCHEMAS = {
    "Outer": {"parts": (1, _BYTES)},
    "Device": {"name": (1, _TEXT), "nodes": (2, _BYTES)},
    "Node": {
        "name": (1, _TEXT),
        "start_us": (2, _INT),
        "compute_us": (4, _INT),
        "duration_us": (5, _INT),
        "memory": (6, _BYTES),
        "label": (8, _TEXT),
    },
    "Memory": {"allocator": (1, _TEXT), "in_use_bytes": (5, _INT), "records": (6, _BYTES)},
    "Record": {"time_us": (1, _INT), "bytes": (2, _INT)},
}


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="profhooks_columns.proto", syntax="proto3")
    for message, fields in _SCHEMAS.items():
        described = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            described.field.add(name=name, number=number, type=kind, label=_Field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    class_of = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    return {message: class_of(pool.FindMessageTypeByName(message)) for message in _SCHEMAS}


_CLASSES = _message_classes()


class _Joined:
    """Messages of one type. Each gives a column one value, or none where it holds the default.

    `sparse` names the fields that are often absent or repeated, with their defaults.
    """

    def __init__(self, schema: str, messages: list[bytes], **sparse: Any) -> None:
        self._class = _CLASSES[schema]
        self._messages = messages
        self._sparse = sparse
        self._merged = self._merge(sparse)

    def _merge(self, markers: dict[str, Any]) -> Any:
        # A default is never written, so an explicit one can only be a marker.
        separator = self._class(**{name: [marker] for name, marker in markers.items()}).SerializeToString()
        return self._class.FromString(separator.join([b"", *self._messages]))

    def column(self, name: str, default: Any) -> list[Any]:
        values = getattr(self._merged, name)[:]
        if name not in self._sparse:
            if len(values) == len(self._messages):
                return values
            values = getattr(self._merge({name: default}), name)[:] if values else []
        column = np.full(len(self._messages), default, dtype=object)
        owners, present = _split(values)
        column[owners] = np.array(present, dtype=object)
        return column.tolist()

    def nested(self, name: str) -> tuple[np.ndarray, list[bytes]]:
        """The index of each nested message's owner, and those messages."""
        return _split(getattr(self._merged, name)[:])


def _split(marked: list[Any]) -> tuple[np.ndarray, list[Any]]:
    positions = np.flatnonzero(np.frombuffer(bytes(map(bool, marked)), dtype=np.uint8))
    return positions - np.arange(1, len(positions) + 1), list(filter(None, marked))


class DeviceRows(NamedTuple):
    device: str
    nodes: list[bytes]  # Each a serialised NodeExecStats.


class Nodes(NamedTuple):
    names: list[str]
    labels: list[str]
    starts_us: list[int]
    durations_us: list[int]
    computes_us: list[int]
    memory_owners: np.ndarray  # For each of `memories`, its node's index.
    memories: list[bytes]


class Memories(NamedTuple):
    allocators: list[str]
    in_use_bytes: np.ndarray
    record_owners: np.ndarray  # For each record, its memory's index.
    record_times_us: np.ndarray
    record_bytes: np.ndarray


def device_rows(run_metadata: bytes) -> list[DeviceRows]:
    outer = _CLASSES["Outer"]
    step_stats = b"".join(outer.FromString(run_metadata).parts)
    rows = map(_CLASSES["Device"].FromString, outer.FromString(step_stats).parts)
    return [DeviceRows("".join(row.name), row.nodes[:]) for row in rows]


def without_step_stats(run_metadata: bytes) -> bytes:
    outer = _CLASSES["Outer"].FromString(run_metadata)
    outer.ClearField("parts")
    return outer.SerializeToString()


def read_nodes(nodes: list[bytes]) -> Nodes:
    joined = _Joined("Node", nodes, memory=b"", compute_us=0)
    texts = (joined.column(name, "") for name in ("name", "label"))
    numbers = (joined.column(name, 0) for name in ("start_us", "duration_us", "compute_us"))
    return Nodes._make((*texts, *numbers, *joined.nested("memory")))


def read_memories(memories: list[bytes]) -> Memories:
    joined = _Joined("Memory", memories, records=b"")
    owners, records = joined.nested("records")
    recorded = _Joined("Record", records)
    numbers = (joined.column("in_use_bytes", 0), owners, recorded.column("time_us", 0), recorded.column("bytes", 0))
    return Memories(joined.column("allocator", ""), *(np.array(column, dtype=np.int64) for column in numbers))
