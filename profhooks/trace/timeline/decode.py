"""One step's slices to a table."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict

from tensorboard.compat.proto import types_pb2

from profhooks.trace import labels
from profhooks.trace.details import Output
from profhooks.trace.devices import is_gpu
from profhooks.trace.entries import Entries, Entry
from profhooks.trace.rows import COPY, KERNEL, OP, OTHER, UNCOUNTED_TYPES, UNKNOWN_SENDER, UNKNOWN_TYPE, Row, as_columns
from profhooks.trace.step_stats.tracer_rows import Node, gpu_rows, host_row, is_host, is_stream, repeats_op
from profhooks.trace.table import Table
from profhooks.trace.timeline.slices import TENSOR, Slice
from profhooks.units import format_bytes

_NO_SHAPES = "This timeline holds no shapes, so FLOPs are unknown."
_NO_COPY_SIZES = "This timeline does not give the sizes of copies."
_NO_MEMORY = (
    "A timeline holds no allocation records, so the peak and what holds it are unknown. "
    "Give the RunMetadata or the event file that was saved with it, or record with profhooks.TraceHook."
)
_TENSOR_NAME = re.compile(r"(.*?)(?::(\d{1,9}))?", re.S)
_TENSOR_FIELD = re.compile(r"(\w+): +(\S+)")
_DIMENSION = re.compile(r"dim \{\s*(?:size: +(-?\d{1,18}))?")
_DTYPES = dict(types_pb2.DataType.items())


def decode(slices: list[Slice], is_own: bool, missed_gpu: bool, counter_tops_bytes: dict[str, int]) -> Table:
    entries = [_entry(row, slices[row.key].description) for row in (_own_rows if is_own else _tensorflow_rows)(slices)]
    tensors = [piece for piece in slices if piece.kind == TENSOR]
    _add_outputs(entries, tensors)
    lacks_sizes = any(entry.kind == COPY and entry.copied_bytes is None for entry in entries)
    details = Entries(entries)
    return Table(
        details.columns(),
        details,
        has_gpu_streams=any(e.kind in (KERNEL, COPY) and e.type != "RecvTensor" and is_gpu(e.device) for e in entries),
        missed_gpu=missed_gpu,
        notes=(_NO_SHAPES,) * (not tensors) + (_NO_COPY_SIZES,) * lacks_sizes,
        memory_notes=(_NO_MEMORY, *_counter_notes(counter_tops_bytes, is_own)),
    )


def _entry(row: Row, description: str) -> Entry:
    times_ns = row.start_us * 1000, (row.start_us + row.duration_us) * 1000
    entry = Entry(row.kind, row.name, row.type, row.device, *times_ns, stream=row.stream, inputs=row.inputs)
    entry.description, entry.copied_bytes = description, labels.parse_copy_bytes(description)
    return entry


def _row(piece: Slice, key: int, kind: str, stream: str = "") -> Row:
    times_us = piece.start_us, piece.duration_us
    return Row(kind, piece.name, piece.type, tuple(piece.inputs), piece.device, *times_us, stream, key)


def _own_rows(slices: list[Slice]) -> list[Row]:
    """Ours are the table's rows already, less the stream of a copy."""
    rows = []
    for key, piece in enumerate(slices):
        copy_stream = UNKNOWN_SENDER if piece.type == "RecvTensor" else "memcpy"
        if piece.kind != TENSOR:
            rows.append(_row(piece, key, piece.kind, copy_stream if piece.kind == COPY else piece.stream))
    return rows


def _tensorflow_rows(slices: list[Slice]) -> list[Row]:
    """`Timeline` draws every node of the step stats, so it repeats kernels and ops as they do."""
    by_device: dict[str, list[tuple[int, Slice]]] = defaultdict(list)
    for key, piece in enumerate(slices):
        if piece.kind != TENSOR:
            by_device[piece.device].append((key, piece))
    ops, streams, hosts = [], [], []
    for device, own in by_device.items():
        if is_stream(device):
            streams.append((device, [_node(*pair) for pair in own]))
        elif is_host(device):
            hosts += [(device, _node(*pair)) for pair in own]
        else:
            ops += [_op_row(*pair) for pair in own]
    types = {op.name: op.type for op in ops}
    others = [host_row(device, node) for device, node in hosts if not repeats_op(node.name, types)]
    on_gpus = [
        row._replace(type=types.get(row.name, row.type)) if row.kind == KERNEL and row.type == UNKNOWN_TYPE else row
        for row in gpu_rows(streams, as_columns(ops))
    ]
    return ops + others + on_gpus


def _op_row(key: int, piece: Slice) -> Row:
    if piece.name == piece.type == "RecvTensor":
        return _row(piece, key, COPY, UNKNOWN_SENDER)
    return _row(piece, key, OTHER if piece.type in UNCOUNTED_TYPES else OP)


def _node(key: int, piece: Slice) -> Node:
    """Joins the "name:Type" that `Timeline` took apart."""
    name = piece.name if piece.type == UNKNOWN_TYPE else f"{piece.name}:{piece.type}"
    return Node(name, "", piece.start_us, piece.duration_us, key)


def _add_outputs(entries: list[Entry], tensors: list[Slice]) -> None:
    runs: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for index, entry in enumerate(entries if tensors else ()):
        if entry.kind in (OP, OTHER):
            runs[entry.device, entry.name].append((entry.end_ns // 1000, index))
    for ends in runs.values():
        ends.sort()
    for tensor in tensors:
        name = _TENSOR_NAME.fullmatch(tensor.name)
        made = name and runs.get((tensor.device, name[1]))
        if name and made:
            # A tensor is described 1 us before its op ends, which tells a loop's iterations apart.
            _, index = made[min(bisect.bisect(made, (tensor.start_us + 1, -1)), len(made) - 1)]
            entries[index].outputs.append(_output(int(name[2] or 0), tensor.description))


def _output(slot: int, description: str) -> Output:
    """`Timeline` strips the quotes from this text proto, so protobuf cannot parse it."""
    fields = dict(_TENSOR_FIELD.findall(description))
    has_shape = "shape {" in description and "unknown_rank" not in fields
    shape = tuple(int(size or 0) for size in _DIMENSION.findall(description)) if has_shape else None
    requested, allocated, address = (
        int(text) if text.isdecimal() and len(text) < 19 else 0
        for text in (fields.get(name, "") for name in ("requested_bytes", "allocated_bytes", "ptr"))
    )
    dtype = _DTYPES.get(fields.get("dtype", ""), types_pb2.DT_INVALID)
    return Output(slot, dtype, shape, requested, allocated, fields.get("allocator_name", ""), address)


def _counter_notes(tops_bytes: dict[str, int], is_own: bool) -> list[str]:
    tops = ", ".join(
        f"{format_bytes(top)} on {allocator}" for allocator, top in tops_bytes.items() if allocator and top
    )
    caveat = "" if is_own else " They add up output tensors, and can be far above or below the true peak."
    return [f"Its memory counters reach {tops}.{caveat}"] if tops else []
