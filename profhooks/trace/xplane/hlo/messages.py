"""The few messages of XLA's hlo.proto that are read here, and the place in an XPlane where they lie."""

from __future__ import annotations

import functools
from typing import Any

from profhooks.trace.xplane.messages import message_class

_SPACE_FIELDS = {
    "Space": [("planes", 1, "[Plane]")],
    "Plane": [("name", 2, "bytes"), ("event_metadata", 4, "[MetadataEntry]")],
    "MetadataEntry": [("value", 2, "Metadata")],
    "Metadata": [("name", 2, "bytes"), ("stats", 5, "[Blob]")],
    "Blob": [("data", 6, "bytes")],
}
_HLO_FIELDS = {
    "Hlo": [("module", 1, "Module"), ("assignment", 3, "Assignment")],
    "Module": [("computations", 3, "[Computation]"), ("entry_computation_id", 6, "int64")],
    "Computation": [("instructions", 2, "[Instruction]"), ("id", 5, "int64"), ("root_id", 6, "int64")],
    "Instruction": [
        ("name", 1, "string"),
        ("opcode", 2, "string"),
        ("shape", 3, "Shape"),
        ("origin", 7, "Origin"),
        ("parameter_number", 9, "int64"),
        ("tuple_index", 13, "int64"),
        ("id", 35, "int64"),
        ("operand_ids", 36, "[int64]"),
        ("called_ids", 38, "[int64]"),
    ],
    "Shape": [("element_type", 2, "int32"), ("dimensions", 3, "[int64]"), ("parts", 4, "[Shape]")],
    "Origin": [("op_type", 1, "string"), ("op_name", 2, "string")],
    "Assignment": [("buffers", 1, "[Buffer]"), ("blocks", 3, "[Block]"), ("heaps", 4, "[Heap]")],
    "Buffer": [("id", 1, "int64"), ("size", 2, "int64"), ("defined_at", 3, "Location")],
    "Location": [("instruction_name", 2, "string"), ("shape_index", 3, "[int64]"), ("instruction_id", 4, "int64")],
    "Block": [
        ("size", 2, "int64"),
        ("is_thread_local", 3, "bool"),
        ("is_parameter", 5, "bool"),
        ("is_result", 7, "bool"),
        ("places", 9, "[Place]"),
        ("is_constant", 12, "bool"),
    ],
    "Place": [("buffer_id", 1, "int64"), ("offset", 2, "int64"), ("size", 3, "int64")],
    "Heap": [("events", 1, "[HeapEvent]")],
    "HeapEvent": [("kind", 1, "int32"), ("buffer_id", 2, "int64")],
}


def serialized_programs(profile: bytes) -> dict[str, bytes]:
    """Each program that XLA had compiled, by its "name(id)"."""
    if b"Hlo Proto" not in profile:
        return {}
    planes = (plane for plane in _space_class().FromString(profile).planes if plane.name == b"/host:metadata")
    listed = (entry.value for plane in planes for entry in plane.event_metadata)
    return {each.name.decode(errors="replace"): stat.data for each in listed for stat in each.stats if stat.data}


def parse_program(data: bytes) -> Any:
    return _hlo_class().FromString(data)


@functools.lru_cache(maxsize=None)
def _space_class() -> Any:
    return message_class(_SPACE_FIELDS, "Space")


@functools.lru_cache(maxsize=None)
def _hlo_class() -> Any:
    return message_class(_HLO_FIELDS, "Hlo")
