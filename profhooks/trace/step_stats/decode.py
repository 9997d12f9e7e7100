"""Step stats to a table. TensorFlow lists a kernel or a host op more than once; the table has it once."""

from __future__ import annotations

import re
from itertools import chain

import numpy as np

from profhooks.trace import labels
from profhooks.trace.devices import short_device
from profhooks.trace.rows import (
    COPY,
    OP,
    OTHER,
    UNCOUNTED_TYPES,
    UNKNOWN_SENDER,
    UNKNOWN_TYPE,
    Columns,
    Row,
    as_columns,
    as_rows,
    joined,
)
from profhooks.trace.step_stats.nodes import Nodes
from profhooks.trace.step_stats.tracer_rows import Node, gpu_rows, host_row, is_host, is_stream, repeats_op
from profhooks.trace.table import Table

_REMOTE_COPY = re.compile(r"(\S+) from (\S+) to (\S+)")
# TensorFlow stops collecting at about 2**20 op runs, and leaves no mark.
_CUT_ROWS = 2**20 - 2**10
_CUT_NOTE = (
    "The trace is cut short, since TensorFlow records only about a million op runs a step. Times cover the start of "
    "the step alone, and memory and FLOPs are unknown. Trace a step with shorter loops."
)


def decode(run_metadata: bytes) -> Table:
    nodes = Nodes(run_metadata)
    parts: list[Columns] = []
    streams: list[tuple[str, list[Node]]] = []
    hosts = []
    for device, keys in nodes.keys_by_device():
        if is_stream(device) and len(keys):
            streams.append((device, _nodes_at(nodes, keys)))
        elif is_host(device):
            hosts.append((device, keys))
        elif len(keys):
            parts.append(_op_columns(device, nodes, keys))

    is_cut = sum(len(part.name) for part in parts) >= _CUT_ROWS
    on_gpus = as_columns(gpu_rows(streams, joined(parts)) if streams else ())
    op_names = set(chain.from_iterable(part.name for part in parts)) if hosts else set()
    for device, keys in hosts:
        is_other = np.array([not repeats_op(name, op_names) for name in nodes.names(keys)], dtype=bool)
        parts.append(as_columns(host_row(device, node) for node in _nodes_at(nodes, keys[is_other])))
    notes = (_CUT_NOTE,) * is_cut
    rows = joined([*parts, on_gpus])
    return Table(rows, nodes, has_gpu_streams=bool(streams), notes=notes, memory_notes=notes, is_cut=is_cut)


def parse_label(label: str, name: str) -> tuple[str, tuple[str, ...]]:
    """The op type and the inputs in "[allocator sizes] name = Type(a, b)"."""
    _, found, call = label.partition(name + " = ")
    if not found:
        call = label.partition(" = ")[2]
    op_type, found, rest = call.partition("(")
    if not found or not op_type.isidentifier():
        op_type = labels.leading_type(call)
    listed = rest[:-1] if rest[-1:] == ")" else rest.partition(")")[0]
    return op_type, tuple(listed.split(", ")) if listed else ()


def _parse_labels(texts: list[str], names: list[str]) -> tuple[list[str], list[tuple[str, ...]]]:
    """`parse_label` for many, with a short cut for well-formed labels of a type already seen."""
    known: dict[str, str] = {}
    types: list[str] = []
    inputs: list[tuple[str, ...]] = []
    for label, name in zip(texts, names):
        head, _, tail = label.partition("(")
        op_type = known.get(head.rpartition(" = ")[2])
        if op_type and tail[-1:] == ")":
            inputs.append(tuple(tail[:-1].split(", ")) if tail != ")" else ())
        else:
            op_type, listed = parse_label(label, name)
            known[op_type] = op_type
            inputs.append(listed)
        types.append(op_type)
    return types, inputs


def _nodes_at(nodes: Nodes, keys: np.ndarray) -> list[Node]:
    times_us = nodes.starts_us[keys].tolist(), nodes.durations_us[keys].tolist()
    return list(map(Node, nodes.names(keys), nodes.labels(keys), *times_us, keys.tolist()))


def _op_columns(device: str, nodes: Nodes, keys: np.ndarray) -> Columns:
    # Sorting is cheap while there are only numbers, and a step on one device needs no more of it.
    keys, count = keys[np.argsort(nodes.starts_us[keys], kind="stable")], len(keys)
    names = nodes.names(keys)
    types, inputs = _parse_labels(nodes.labels(keys), names)
    kinds = [OP] * count
    if not UNCOUNTED_TYPES.isdisjoint(types):
        kinds = [OTHER if op_type in UNCOUNTED_TYPES else OP for op_type in types]
    times_us = nodes.starts_us[keys].tolist(), nodes.durations_us[keys].tolist()
    ops = Columns(kinds, names, types, inputs, [device] * count, *times_us, [""] * count, keys.tolist())
    return as_columns(map(_as_remote_copy, as_rows(ops), nodes.labels(keys))) if "RecvTensor" in names else ops


def _as_remote_copy(row: Row, label: str) -> Row:
    if row.name != "RecvTensor" or row.type != UNKNOWN_TYPE:
        return row
    match = _REMOTE_COPY.search(label[-2000:].rpartition("] ")[2])
    name = labels.edge_tensor(match.group(1)) or match.group(1) if match else row.name
    sender = short_device(match.group(2)) if match else UNKNOWN_SENDER
    return row._replace(kind=COPY, name=name, type="RecvTensor", inputs=(), stream=sender)
