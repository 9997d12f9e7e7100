"""One trace, decoded: its runs in time order on one clock, and the edges between them."""

from __future__ import annotations

import bisect
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from tensorboard.compat.proto import step_stats_pb2, types_pb2

from profhooks.trace import clocks, columns, labels
from profhooks.trace.runs import OP, Run, as_runs, decode_rows, take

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


class Decoded:
    def __init__(self, run_metadata: bytes) -> None:
        rows = columns.device_rows(run_metadata)
        self._raw_nodes = list(itertools.chain.from_iterable(row.nodes for row in rows))
        self.nodes = columns.read_nodes(self._raw_nodes)
        unordered, self.has_stream_rows = decode_rows(rows, self.nodes)
        unordered, self.warnings = clocks.repair(unordered)
        starts_us = np.array(unordered.start_us, dtype=np.int64)
        self.columns = unordered.take(np.argsort(starts_us, kind="stable").tolist())
        self.count = len(starts_us)
        self.start_us = self.columns.start_us[0] if self.count else 0
        self.wall_us = int((starts_us - self.start_us + unordered.duration_us).max(initial=0))
        self._runs: list[Run] | None = None
        self._outputs: dict[int, list[Output]] = {}
        # An op's runs, as indexes in time order. Only ops in loops have more than one.
        ops = [index for index, kind in enumerate(self.columns.kind) if kind == OP]
        names = take(self.columns.name, ops)
        self._first: dict[str, int] = dict(zip(reversed(names), reversed(ops)))
        self._repeats: dict[str, list[int]] = {}
        for name, index in zip(names, ops) if len(self._first) < len(ops) else ():
            if self._first[name] != index:
                self._repeats.setdefault(name, [self._first[name]]).append(index)

    @property
    def runs(self) -> list[Run]:
        if self._runs is None:
            self._runs = as_runs(self.columns)
        return self._runs

    def outputs(self, index: int) -> list[Output]:
        if index not in self._outputs:
            node = step_stats_pb2.NodeExecStats.FromString(self._raw_nodes[self.columns.row[index]])
            self._outputs[index] = list(map(_output, node.output[:]))
        return self._outputs[index]

    def offset_us(self, index: int) -> int:
        """When a run started, counted from the step's start."""
        return self.columns.start_us[index] - self.start_us

    def compute_end_us(self, index: int) -> int:
        """When an op had computed its outputs and still held its inputs, counted from the step's start."""
        return self.offset_us(index) + self.nodes.computes_us[self.columns.row[index]]

    def copied_bytes(self, index: int) -> int | None:
        outputs, label = self.outputs(index), self.nodes.labels[self.columns.row[index]]
        return outputs[0].requested_bytes if outputs else labels.parse_copy_bytes(label)

    def runs_named(self, name: str) -> list[int]:
        return self._repeats.get(name) or ([self._first[name]] if name in self._first else [])

    def producer(self, index: int, text: str) -> tuple[int, int | None] | None:
        """The run that made input `text` of run `index`, and its slot (None for a control edge)."""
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
            # Iterations overlap, so the latest run of the producer may belong to a later one.
            earlier = min(earlier, bisect.bisect_left(used, index) + 1)
        return (made[earlier - 1], slot) if earlier else None

    def edges(self, control: bool) -> tuple[list[int], list[int]]:
        """Each edge's producer and consumer, in the consumers' time order."""
        inputs = self.columns.inputs
        consumers = list(itertools.compress(itertools.count(), inputs))
        if not consumers:
            return [], []
        listed = list(filter(None, inputs))
        texts = ", ".join(listed).split(", ")
        targets = np.repeat(consumers, np.array(list(map(str.count, listed, itertools.repeat(", ")))) + 1)
        # Most inputs are the plain name of an op that ran once. Only the rest need a closer look.
        once = (
            {name: index for name, index in self._first.items() if name not in self._repeats}
            if self._repeats
            else self._first
        )
        sources = np.array(list(map(once.get, texts, itertools.repeat(len(inputs)))))
        for edge in np.flatnonzero(sources >= targets).tolist():
            found = self.producer(int(targets[edge]), texts[edge]) if control or texts[edge][:1] != "^" else None
            sources[edge] = found[0] if found else -1
        return sources[sources >= 0].tolist(), targets[sources >= 0].tolist()

    def input_tensors(self, index: int) -> list[Output | None]:
        """What the trace says of each data input of run `index`."""
        tensors = []
        for text in self.columns.inputs[index].split(", "):
            if text and not text.startswith("^"):
                found = self.producer(index, text)
                outputs = [out for out in self.outputs(found[0]) if out.slot == found[1]] if found else []
                tensors.append(outputs[0] if outputs else None)
        return tensors
