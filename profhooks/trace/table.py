"""One trace, table: its rows in time order on one clock, and the edges between them."""

from __future__ import annotations

import bisect
import functools
import itertools
from typing import Any, Iterable, NamedTuple

import numpy as np
from tensorboard.compat.proto import types_pb2

from profhooks.trace import clocks, labels
from profhooks.trace.rows import OP, Row, as_rows, decode_rows
from profhooks.trace.step_stats.nodes import Nodes

_DTYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16"}


class Output(NamedTuple):
    slot: int
    dtype: str | None
    shape: tuple[int, ...] | None
    requested_bytes: int
    allocated_bytes: int
    allocator: str
    address: int


@functools.lru_cache(maxsize=256)
def dtype_name(number: int) -> str | None:
    value = types_pb2.DataType.DESCRIPTOR.values_by_number.get(number % 100)  # Above 100 are references.
    if value is None or not value.number:
        return None
    name = value.name[3:].lower()
    return _DTYPE_ALIASES.get(name, name)


def _output(output: Any) -> Output:
    tensor = output.tensor_description
    memory = tensor.allocation_description
    shape = tuple([dim.size for dim in tensor.shape.dim[:]]) if tensor.HasField("shape") else None
    sizes = memory.requested_bytes, memory.allocated_bytes
    return Output(output.slot, dtype_name(tensor.dtype), shape, *sizes, memory.allocator_name, memory.ptr)


def _where(flags: Iterable[bool]) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(bytes(flags), dtype=bool))


class Table:
    def __init__(self, run_metadata: bytes) -> None:
        self.nodes = Nodes(run_metadata)
        rows, self.has_stream_rows = decode_rows(self.nodes)
        rows, self.warnings = clocks.repair(rows)
        starts_us = np.array(rows.start_us, dtype=np.int64)
        if (np.diff(starts_us) < 0).any():
            order = np.argsort(starts_us, kind="stable")
            rows, starts_us = rows.take(order.tolist()), starts_us[order]
        self.columns = rows
        self.count = len(starts_us)
        self.start_us = rows.start_us[0] if self.count else 0
        self.offsets_us = starts_us - self.start_us
        self.wall_us = int((self.offsets_us + np.array(rows.duration_us, dtype=np.int64)).max(initial=0))
        self._rows: list[Row] | None = None
        self._outputs: dict[int, list[Output]] = {}
        is_op = list(map(OP.__eq__, rows.kind))
        self.op_indexes = _where(is_op)
        ops, names = self.op_indexes.tolist(), list(itertools.compress(rows.name, is_op))
        # An op's rows, as indexes in time order. Only ops in loops have more than one.
        self._first: dict[str, int] = dict(zip(reversed(names), reversed(ops)))
        self._repeats: dict[str, list[int]] = {}
        for name, index in zip(names, ops) if len(self._first) < len(ops) else ():
            if self._first[name] != index:
                self._repeats.setdefault(name, [self._first[name]]).append(index)

    @property
    def rows(self) -> list[Row]:
        if self._rows is None:
            self._rows = as_rows(self.columns)
        return self._rows

    def outputs(self, index: int) -> list[Output]:
        if index not in self._outputs:
            node = self.nodes.whole(self.columns.record[index])
            self._outputs[index] = list(map(_output, node.output[:]))
        return self._outputs[index]

    def offset_us(self, index: int) -> int:
        """When a row started, counted from the step's start."""
        return int(self.offsets_us[index])

    def compute_end_us(self, index: int) -> int:
        """When an op had computed its outputs and still held its inputs, counted from the step's start."""
        return self.offset_us(index) + int(self.nodes.computes_us[self.columns.record[index]])

    def copied_bytes(self, index: int) -> int | None:
        outputs = self.outputs(index)
        if outputs:
            return outputs[0].requested_bytes
        return labels.parse_copy_bytes(self.nodes.whole(self.columns.record[index]).timeline_label)

    def rows_named(self, name: str) -> list[int]:
        return self._repeats.get(name) or ([self._first[name]] if name in self._first else [])

    def producer(self, index: int, text: str) -> tuple[int, int | None] | None:
        """The row that made input `text` of row `index`, and its slot (None for a control edge)."""
        resolved = labels.resolve_input(text, self._first)
        if resolved is None:
            return None
        name, slot = resolved
        made = self._repeats.get(name)
        if made is None:
            first = self._first[name]
            in_order = first != index and self.offset_us(first) <= self.offset_us(index)
            return (first, slot) if in_order else None
        earlier = bisect.bisect_left(made, index)
        used = self._repeats.get(self.columns.name[index], ())
        if len(used) == len(made):
            # Iterations overlap, so the latest row of the producer may belong to a later one.
            earlier = min(earlier, bisect.bisect_left(used, index) + 1)
        return (made[earlier - 1], slot) if earlier else None

    def edges(self, control: bool) -> tuple[list[int], list[int]]:
        """Each edge's producer and consumer, in the consumers' time order."""
        inputs = self.columns.inputs
        listed = list(filter(None, inputs))
        if not listed:
            return [], []
        texts = ", ".join(listed).split(", ")
        counts = np.fromiter(map(str.count, listed, itertools.repeat(", ")), dtype=np.int64) + 1
        targets = np.repeat(_where(map(bool, inputs)), counts)
        # Most inputs are the plain name of an op that ran once. Only the rest need a closer look.
        once = (
            {name: index for name, index in self._first.items() if name not in self._repeats}
            if self._repeats
            else self._first
        )
        sources = np.fromiter(map(once.get, texts, itertools.repeat(len(inputs))), dtype=np.int64)
        unusual = np.flatnonzero(sources >= targets)
        sources[unusual] = -1
        for edge, target in zip(unusual.tolist(), targets[unusual].tolist()):
            found = (control or texts[edge][:1] != "^") and self.producer(target, texts[edge])
            if found:
                sources[edge] = found[0]
        return sources[sources >= 0].tolist(), targets[sources >= 0].tolist()

    def input_tensors(self, index: int) -> list[Output | None]:
        """What the trace says of each data input of row `index`."""
        tensors = []
        for text in self.columns.inputs[index].split(", "):
            if text and not text.startswith("^"):
                found = self.producer(index, text)
                outputs = [out for out in self.outputs(found[0]) if out.slot == found[1]] if found else []
                tensors.append(outputs[0] if outputs else None)
        return tensors
