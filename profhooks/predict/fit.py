"""`fit_memory`: learns how each allocation grows with the batch, and replays the step at any size."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Mapping, NamedTuple

import numpy as np

from profhooks.analysis import names
from profhooks.analysis.memory.peaks import Holder, allocator_peaks, main_peak
from profhooks.analysis.memory.replay import OLDER_BUFFER, lifetimes, match_outputs, replays
from profhooks.analysis.result import Result
from profhooks.checks import InputError, whole_number
from profhooks.predict import size_laws
from profhooks.predict.size_laws import Law
from profhooks.trace.details import Output
from profhooks.trace.rows import OP, XLA_DISPATCH_TYPE
from profhooks.trace.trace import Trace, TraceError, require_trace
from profhooks.units import format_bytes, parse_bytes

# With a quarter, an attention model still ran out of memory: BFC had the bytes, but not in one piece.
DEFAULT_HEADROOM = 0.35
RESIDENT_NAME = "(resident: weights, optimiser state, input buffers)"
_LEAST_SHARED_OPS = 0.8
# BFC hands out chunks of up to twice the request. Over a step they come to about this much more.
_CHUNK_SLACK = 1.06
_CLASH_SHARE = 0.1
_LARGEST_BATCH = 2**31
_DATA_DEPENDENT_TYPE = re.compile(r"Unique|Where|DynamicPartition|NonMaxSuppression|ListDiff|SparseFillEmptyRows")


class _Order(NamedTuple):
    """One trace's events in order: each one's op, and its signed size as a polynomial in the batch size."""

    ops: tuple[str, ...]
    coefficients: np.ndarray

    def deltas(self, batch_size: int) -> np.ndarray:
        return self.coefficients @ float(batch_size) ** np.arange(self.coefficients.shape[1])

    def peak(self, batch_size: int) -> float:
        return float(np.cumsum(self.deltas(batch_size)).max(initial=0))


@dataclass(frozen=True)
class MemoryFit(Result):
    allocator: str
    measured_bytes: dict[int, int]  # The traces' own peaks, by batch size.
    warnings: tuple[str, ...]
    _floor: Law = field(repr=False)
    _orders: tuple[_Order, ...] = field(repr=False, compare=False)

    def _order_for(self, batch_size: int) -> _Order:
        """Threads order ops differently each time. The largest batch's order serves, unless it missed a clash."""
        usual, worst = self._orders[-1], max(self._orders, key=lambda order: order.peak(batch_size))
        total_bytes = usual.peak(batch_size) + self._floor.at(batch_size)
        return worst if worst.peak(batch_size) - usual.peak(batch_size) > _CLASH_SHARE * total_bytes else usual

    def peak_bytes(self, batch_size: int) -> int:
        """The predicted peak, comparable with a trace's `peak_bytes`."""
        batch_size = whole_number("batch_size", batch_size)
        return round(self._order_for(batch_size).peak(batch_size) + self._floor.at(batch_size))

    def at_peak(self, batch_size: int) -> list[Holder]:
        """What fills the predicted peak, largest first."""
        batch_size = whole_number("batch_size", batch_size)
        order = self._order_for(batch_size)
        deltas = order.deltas(batch_size)
        held: dict[str, float] = defaultdict(float, {RESIDENT_NAME: self._floor.at(batch_size)})
        for op, delta in zip(order.ops, deltas[: int(np.cumsum(deltas).argmax()) + 1].tolist()):
            held[op] += delta
        rounded = {op: round(size) for op, size in held.items() if size >= 1}
        return [Holder(*item) for item in names.largest_first(rounded)]

    def max_batch_size(self, budget_bytes: int | str, headroom: float = DEFAULT_HEADROOM) -> int:
        """The largest batch whose peak leaves `headroom`, a share of the budget, for fragmentation."""
        budget = whole_number(
            "budget_bytes", parse_bytes(budget_bytes) if isinstance(budget_bytes, str) else int(budget_bytes)
        )
        if not 0 <= headroom < 1:
            raise InputError(f"headroom is a share of the budget from 0 up to 1, such as 0.1, not {headroom!r}")
        usable_bytes = budget * (1 - headroom)
        if self.peak_bytes(1) > usable_bytes:
            raise TraceError(
                f"no batch fits a budget of {format_bytes(budget)} with {headroom:.0%} headroom: "
                f"the weights and optimiser state take {format_bytes(self._floor.at(1))}, "
                f"and a batch of 1 peaks at {format_bytes(self.peak_bytes(1))}"
            )
        fits, too_large = 1, _LARGEST_BATCH
        while too_large - fits > 1:
            middle = (fits + too_large) // 2
            fits, too_large = (middle, too_large) if self.peak_bytes(middle) <= usable_bytes else (fits, middle)
        return fits


class _RowKey(NamedTuple):
    name: str
    occurrence: int


class _Sample:
    """One trace, indexed so that its allocations can be found in the others."""

    def __init__(self, batch_size: int, trace: Trace, allocator: str) -> None:
        self.batch_size = batch_size
        self.trace = trace
        found = [pair for pair in zip(allocator_peaks(trace), replays(trace)) if pair[0].label == allocator]
        if not found or not len(found[0][1].owners):
            raise TraceError(
                f"the trace for batch {batch_size} has no allocation records for {allocator}; trace it again"
            )
        self.peak, self.replay = found[0]
        seen: Counter[str] = Counter()
        self.keys: dict[int, _RowKey] = {}
        for index, row in enumerate(trace.table.rows):
            if row.kind == OP:
                self.keys[index] = _RowKey(row.name, seen[row.name])
                seen[row.name] += 1
        self.indexes = {key: index for index, key in self.keys.items()}
        self.outputs = [trace.table.outputs(index) for index in range(trace.table.count)]
        self.alive = lifetimes(self.replay)
        self.matched = match_outputs(self.alive, self.outputs, self.peak.name)
        self.scratch: dict[int, list[int]] = defaultdict(list)
        for lifetime, output in zip(self.alive, self.matched):
            if output is None:
                self.scratch[lifetime.owner].append(lifetime.bytes)

    def row_like(self, key: _RowKey) -> int | None:
        return self.indexes.get(key, self.indexes.get(key._replace(occurrence=0)))

    def output(self, key: _RowKey, slot: int) -> Output | None:
        index = self.row_like(key)
        return None if index is None else next((out for out in self.outputs[index] if out.slot == slot), None)

    def variable_shapes(self) -> dict[str, object]:
        rows = self.trace.table.rows
        reads = (index for index in self.keys if rows[index].type in ("VariableV2", "ReadVariableOp"))
        return {rows[index].name: output.shape for index in reads for output in self.outputs[index]}


def fit_memory(traces: Mapping[int, Trace]) -> MemoryFit:
    """Fits peak memory to traces of one model at two or more batch sizes, as in `{2: trace_a, 4: trace_b}`."""
    if not isinstance(traces, Mapping):
        raise TypeError(f"fit_memory takes {{batch_size: trace, ...}}, not {type(traces).__name__}")
    by_batch = {whole_number("a batch size", batch): require_trace(trace) for batch, trace in traces.items()}
    if len(by_batch) < 2:
        raise TraceError(f"fitting needs traces at two or more batch sizes, not {sorted(by_batch)}; add, say, 2 and 4")
    for trace in by_batch.values():
        _require_no_xla_plan(trace)
    peak = main_peak(allocator_peaks(by_batch[max(by_batch)]))
    if peak is None:
        raise TraceError("the traces hold no allocation records; record them with FULL_TRACE")
    samples = [_Sample(batch, by_batch[batch], peak.label) for batch in sorted(by_batch)]
    for sample in samples[:-1]:
        _require_one_model(sample, samples[-1])

    laws = [_allocation_laws(samples, sample) for sample in samples]
    if all(len(law.coefficients) == 1 for law in laws[-1]):
        raise TraceError("no allocation grows between the traces; check that they were run at different batch sizes")
    return MemoryFit(
        allocator=peak.label,
        measured_bytes={sample.batch_size: sample.peak.peak_bytes or 0 for sample in samples},
        warnings=_warnings(samples, laws[-1]),
        _floor=_floor_law(samples),
        _orders=tuple(map(_order, samples, laws)),
    )


def _order(sample: _Sample, laws: list[Law]) -> _Order:
    names, replay = sample.trace.table.columns.name, sample.replay
    slack = _CHUNK_SLACK if "bfc" in sample.peak.name else 1
    coefficients = np.zeros((len(replay.owners), max((len(law.coefficients) for law in laws), default=1)))
    coefficients[:, 0] = replay.deltas_bytes  # Frees of older buffers stay as they are.
    for lifetime, law in zip(sample.alive, laws):
        coefficients[lifetime.allocated, : len(law.coefficients)] = np.array(law.coefficients) * slack
        if lifetime.freed is not None:
            coefficients[lifetime.freed] = -coefficients[lifetime.allocated]
    ops = tuple(RESIDENT_NAME if owner == OLDER_BUFFER else names[owner] for owner in replay.owners.tolist())
    return _Order(ops, coefficients)


def _require_no_xla_plan(trace: Trace) -> None:
    """A session's clusters are let through: they are often small, and the ops between them follow the usual laws."""
    if trace.table.rows_of_type(XLA_DISPATCH_TYPE) or trace.table.rows_of_type("XlaLaunch"):
        raise TraceError(
            "the step is compiled, and XLA plans its fusions and memory anew for each batch size, so small batches "
            "do not foretell large ones; trace the batch size that you want and read its peak, "
            "or fit traces taken with jit_compile=False for a rough figure"
        )


def _require_one_model(a: _Sample, b: _Sample) -> None:
    a_ops, b_ops = ({key.name for key in sample.indexes} for sample in (a, b))
    a_shapes, b_shapes = a.variable_shapes(), b.variable_shapes()
    reshaped = [name for name in a_shapes if b_shapes.get(name, a_shapes[name]) != a_shapes[name]]
    updates = [{row.name for row in sample.trace.table.rows if names.is_update_type(row.type)} for sample in (a, b)]
    if reshaped:
        cause = f"{reshaped[0]} has shape {a_shapes[reshaped[0]]} in one and {b_shapes[reshaped[0]]} in the other"
    elif updates[0] != updates[1] or len(a_ops & b_ops) < _LEAST_SHARED_OPS * max(len(a_ops), len(b_ops)):
        cause = f"{min(updates[0] ^ updates[1] or a_ops ^ b_ops)} is in only one of them"
    else:
        return
    raise TraceError(
        f"the traces for batches {a.batch_size} and {b.batch_size} are of different models ({cause}); "
        "trace the same train op, changing only the batch size"
    )


def _tensor_law(samples: list[_Sample], key: _RowKey, slot: int) -> Law | None:
    tensors = [sample.output(key, slot) for sample in samples]
    known = [tensor for tensor in tensors if tensor is not None and tensor.requested_bytes]
    return size_laws.of_tensor([sample.batch_size for sample in samples], known) if len(known) == len(samples) else None


def _allocation_laws(samples: list[_Sample], own: _Sample) -> list[Law]:
    """One for each allocation of `own`."""
    batches = [sample.batch_size for sample in samples]
    scratch_seen: Counter[int] = Counter()
    laws = []
    for lifetime, output in zip(own.alive, own.matched):
        key = own.keys[lifetime.owner]
        if output is None:
            law = _scratch_law(samples, own, lifetime.owner, scratch_seen[lifetime.owner])
            scratch_seen[lifetime.owner] += 1
        else:
            law = _tensor_law(samples, key, output.slot)
        law = law or Law((0, lifetime.bytes / own.batch_size), is_guess=True)
        if key.occurrence and key not in samples[0].indexes:
            # A loop over the batch: these iterations stand for all that a larger batch adds.
            extra = np.array([-batches[0], 1]) / (own.batch_size - batches[0])
            law = Law(tuple(np.convolve(law.coefficients, extra).tolist()), is_guess=True)
        laws.append(law)
    return laws


def _scratch_law(samples: list[_Sample], own: _Sample, owner: int, position: int) -> Law | None:
    batches = [sample.batch_size for sample in samples]
    key = own.keys[owner]
    sizes = []
    for sample in samples:
        index = sample.row_like(key)
        sizes += [] if index is None else sample.scratch[index][position : position + 1]
    if len(sizes) == len(samples) and own.peak.name == "cpu":  # This allocator does not round sizes up.
        return size_laws.of_series(batches, sizes)
    table = own.trace.table
    producers = filter(None, (table.producer(owner, name) for name in table.rows[owner].inputs))
    tensors = [(key, out.slot) for out in own.outputs[owner]] + [(own.keys[at], slot) for at, slot in producers]
    neighbours = list(
        filter(None, (_tensor_law(samples, made_by, slot) for made_by, slot in tensors if slot is not None))
    )
    if len(sizes) < len(samples):
        return size_laws.of_chunks([own.batch_size], own.scratch[owner][position : position + 1], neighbours)._replace(
            is_guess=True
        )
    return size_laws.of_chunks(batches, sizes, neighbours)


def _floor_law(samples: list[_Sample]) -> Law:
    """The resident bytes. Prefetched input is part of them, and grows with the batch."""
    last = samples[-1]
    slope = 0.0
    for index, key in last.keys.items() if last.peak.resident_bytes is not None else ():
        if names.is_input_type(last.trace.table.rows[index].type) and index not in last.replay.owners:
            for output in last.outputs[index]:
                law = _tensor_law(samples, key, output.slot) if output.allocator == last.peak.name else None
                slope += law.at(last.batch_size + 1) - law.at(last.batch_size) if law else 0
    return Law((last.peak.floor_bytes - slope * last.batch_size, slope))


def _warnings(samples: list[_Sample], laws: list[Law]) -> tuple[str, ...]:
    last = samples[-1]
    rows = last.trace.table.rows
    largest_bytes = max(law.at(16 * last.batch_size) for law in laws)

    def listed(ops: list[str]) -> str:
        unique = list(dict.fromkeys(ops))
        return ", ".join(unique[:3]) + (f" and {len(unique) - 3} more" if len(unique) > 3 else "")

    owned = [(rows[lifetime.owner].name, law) for lifetime, law in zip(last.alive, laws)]
    by_data = [row.name for row in rows if row.kind == OP and _DATA_DEPENDENT_TYPE.match(row.type)]
    curved = [name for name, law in owned if law.is_superlinear]
    guessed = [name for name, law in owned if law.is_guess and law.at(16 * last.batch_size) > largest_bytes / 100]
    warnings = []
    if by_data:
        warnings.append(
            f"Sizes after {listed(by_data)} depend on the data, as in sparse updates, and may differ at other batches."
        )
    if curved:
        warnings.append(f"{listed(curved)}: grows faster than linearly with the batch, and is fitted as a curve.")
    if guessed:
        warnings.append(f"{listed(guessed)}: follows no simple law, so its size is a guess. Trace a third batch size.")
    if last.peak.resident_bytes is None:
        counted = "only the graph's variables are counted" if last.peak.variable_bytes else "the weights are left out"
        warnings.append(f"{last.peak.name} does not report resident bytes, so {counted}.")
    return tuple(warnings)
