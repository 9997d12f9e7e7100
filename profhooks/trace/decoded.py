"""One trace, decoded: its runs in time order on one clock, and the edges between them."""

from __future__ import annotations

import bisect
from operator import attrgetter
from typing import Any, Iterator, NamedTuple

from tensorboard.compat.proto import types_pb2

from profhooks.trace import clocks, labels
from profhooks.trace.runs import OP, Run, decode_rows

_DTYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16"}


class Output(NamedTuple):
    slot: int
    dtype: str | None
    shape: tuple[int, ...] | None
    requested_bytes: int
    allocated_bytes: int
    allocator: str
    address: int


def dtype_name(number: int) -> str | None:
    value = types_pb2.DataType.DESCRIPTOR.values_by_number.get(number % 100)  # Above 100 are references.
    if value is None or not value.number:
        return None
    name = value.name[3:].lower()
    return _DTYPE_ALIASES.get(name, name)


def outputs_of(run: Run) -> list[Output]:
    outputs = []
    for output in run.node.output[:]:
        tensor = output.tensor_description
        memory = tensor.allocation_description
        shape = tuple([dim.size for dim in tensor.shape.dim[:]]) if tensor.HasField("shape") else None
        outputs.append(
            Output(
                output.slot,
                dtype_name(tensor.dtype),
                shape,
                memory.requested_bytes,
                memory.allocated_bytes,
                memory.allocator_name,
                memory.ptr,
            )
        )
    return outputs


class Decoded:
    def __init__(self, step_stats: Any) -> None:
        self.runs, self.has_stream_rows = decode_rows(step_stats)
        self.warnings = clocks.repair(self.runs)
        self.runs.sort(key=attrgetter("start_us"))
        self.start_us = self.runs[0].start_us if self.runs else 0
        end_us = max([run.start_us + run.duration_us for run in self.runs], default=0)
        self.wall_us = end_us - self.start_us
        # An op's runs, as indexes in time order. Only ops in loops have more than one.
        self._first: dict[str, int] = {}
        self._repeats: dict[str, list[int]] = {}
        for index, run in enumerate(self.runs):
            if run.kind == OP:
                first = self._first.setdefault(run.name, index)
                if first != index:
                    self._repeats.setdefault(run.name, [first]).append(index)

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
            in_order = first != index and self.runs[first].start_us <= self.runs[index].start_us
            return (first, slot) if in_order else None
        earlier = bisect.bisect_left(made, index)
        used = self._repeats.get(self.runs[index].name, ())
        if len(used) == len(made):
            # Iterations overlap, so the latest run of the producer may belong to a later one.
            earlier = min(earlier, bisect.bisect_left(used, index) + 1)
        return (made[earlier - 1], slot) if earlier else None

    def edges(self, control: bool) -> Iterator[tuple[int, int]]:
        """Pairs of producer and consumer, in the consumers' time order."""
        first, repeats = self._first, self._repeats
        for index, run in enumerate(self.runs):
            if not run.inputs:
                continue
            for text in run.inputs.split(", "):
                source = first.get(text, index)
                if source < index and text not in repeats:
                    yield source, index
                elif control or text[:1] != "^":
                    found = self.producer(index, text)
                    if found:
                        yield found[0], index

    def input_tensors(self, index: int) -> list[Output | None]:
        """What the trace says of each data input of run `index`."""
        tensors = []
        for text in self.runs[index].inputs.split(", "):
            if text and not text.startswith("^"):
                found = self.producer(index, text)
                outputs = [out for out in outputs_of(self.runs[found[0]]) if out.slot == found[1]] if found else []
                tensors.append(outputs[0] if outputs else None)
        return tensors
