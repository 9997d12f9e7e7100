"""What lies in the blocks of memory that a program asks the allocator for.

XLA takes one block for nearly all of a run's tensors, and plans where each lies and when. The allocator sees the block.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from tensorboard.compat.proto import types_pb2

from profhooks.trace.xplane.hlo.program import HloOp, Program

_FREE = 1
# By XLA's number for the element type.
_DTYPES = {
    **dict(enumerate(["BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"], start=1)),
    **{10: "HALF", 11: "FLOAT", 12: "DOUBLE", 15: "COMPLEX64", 16: "BFLOAT16", 18: "COMPLEX128"},
}


class Buffer(NamedTuple):
    op: HloOp
    bytes: int
    dtype_number: int  # In TensorFlow's `DataType`.
    shape: tuple[int, ...]


def requested_blocks(assignment: Any) -> list[Any]:
    """In the order in which a run asks for them."""
    return [
        block
        for block in assignment.blocks
        if block.size and not (block.is_parameter or block.is_constant or block.is_thread_local)
    ]


class Buffers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._buffers = {buffer.id: buffer for buffer in program.assignment.buffers}

    def within(self, block: Any) -> list[Buffer]:
        """What a block holds when it is fullest."""
        places = {place.buffer_id: place for place in block.places}
        heaps = (heap for heap in self._program.assignment.heaps if heap.events and heap.events[0].buffer_id in places)
        held = _at_peak([event for heap in heaps for event in heap.events], places)
        if not held and places:  # Its buffers take turns in it. A result is the last of them.
            held = [max(places.values(), key=lambda place: (place.size, place.buffer_id))]
        return list(filter(None, map(self._describe, held)))

    def _describe(self, place: Any) -> Buffer | None:
        program, buffer = self._program, self._buffers.get(place.buffer_id)
        if buffer is None:
            return None
        key = program.ids.get(buffer.defined_at.instruction_name, buffer.defined_at.instruction_id)
        if key not in program.instructions:
            return None
        shape = program.instructions[key].shape
        for index in buffer.defined_at.shape_index:
            shape = shape.parts[index]
        if shape.parts:  # Only a table of pointers.
            return None
        dtype_number = types_pb2.DataType.Value(f"DT_{_DTYPES.get(shape.element_type, 'INVALID')}")
        return Buffer(program.ops[key], place.size, dtype_number, tuple(shape.dimensions))


def _at_peak(events: list[Any], places: dict[int, Any]) -> list[Any]:
    """Buffers that are alive at one offset share their bytes, and the first of them stands for all."""
    events = [event for event in events if event.buffer_id in places and places[event.buffer_id].size]

    def replay(count: int) -> tuple[list[int], list[Any]]:
        alive: dict[int, dict[int, Any]] = defaultdict(dict)
        levels = [0]
        for event in events[:count]:
            place = places[event.buffer_id]
            sharing = alive[place.offset]
            before = max((each.size for each in sharing.values()), default=0)
            if event.kind == _FREE:
                sharing.pop(event.buffer_id, None)
            else:
                sharing[event.buffer_id] = place
            levels.append(levels[-1] - before + max((each.size for each in sharing.values()), default=0))
        return levels, [max(sharing.values(), key=lambda each: each.size) for sharing in alive.values() if sharing]

    levels, _ = replay(len(events))
    return replay(levels.index(max(levels)))[1]
