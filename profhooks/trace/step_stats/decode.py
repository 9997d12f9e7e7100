"""Step stats to a table. TensorFlow lists a kernel or a host op more than once; the table has it once."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import chain
from typing import NamedTuple

import numpy as np

from profhooks.trace import labels
from profhooks.trace.devices import short_device, split_device
from profhooks.trace.rows import (
    COPY,
    KERNEL,
    OP,
    OTHER,
    UNCOUNTED_TYPES,
    UNKNOWN_TYPE,
    Columns,
    Row,
    as_columns,
    as_rows,
    joined,
)
from profhooks.trace.step_stats.nodes import Nodes
from profhooks.trace.table import Table

_STREAM_DEVICE = re.compile(r"(?P<task>.*?)/(?:device:)?gpu:(?P<index>\d{1,9})(?: \(.*\))?/(?P<stream>.+)", re.I)
_COPY_LABEL = re.compile(r"\d+ bytes|MEMCPY|MEMSET|Mem(?:cpy|set)")
_REMOTE_COPY = re.compile(r"(\S+) from (\S+) to (\S+)")


class _Node(NamedTuple):
    name: str
    label: str
    start_us: int
    duration_us: int
    key: int


def decode(run_metadata: bytes) -> Table:
    nodes = Nodes(run_metadata)
    parts: list[Columns] = []
    gpus: dict[tuple[str, int], dict[str, list[_Node]]] = defaultdict(lambda: defaultdict(list))
    hosts = []
    for device, keys in nodes.keys_by_device():
        stream = _STREAM_DEVICE.fullmatch(device)
        if stream and len(keys):
            gpus[stream["task"], int(stream["index"])][stream["stream"]] += _nodes_at(nodes, keys)
        elif "/host:" in device:
            hosts.append((device, keys))
        elif len(keys):
            parts.append(_op_columns(device, nodes, keys))

    op_names = set(chain.from_iterable(part.name for part in parts)) if hosts else set()
    for device, keys in hosts:
        # Most of the host's nodes repeat an op as "name:Type".
        is_other = np.array([name.partition(":")[0] not in op_names for name in nodes.names(keys)], dtype=bool)
        parts.append(as_columns(_host_row(device, node) for node in _nodes_at(nodes, keys[is_other])))
    devices = {split_device(device): device for device in nodes.devices}
    for (task, index), streams in gpus.items():
        same = [name for parsed, name in devices.items() if parsed[1:] == ("GPU", index) and task in ("", parsed[0])]
        parts.append(as_columns(_gpu_rows(same[0] if same else f"{task}/device:GPU:{index}", streams)))
    return Table(joined(parts), nodes, has_gpu_streams=bool(gpus))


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


def _nodes_at(nodes: Nodes, keys: np.ndarray) -> list[_Node]:
    times_us = nodes.starts_us[keys].tolist(), nodes.durations_us[keys].tolist()
    return list(map(_Node, nodes.names(keys), nodes.labels(keys), *times_us, keys.tolist()))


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
    sender = short_device(match.group(2)) if match else "another task"
    return row._replace(kind=COPY, name=name, type="RecvTensor", inputs=(), stream=sender)


def _row(kind: str, name: str, op_type: str, device: str, stream: str, node: _Node) -> Row:
    return Row(kind, name, op_type, (), device, node.start_us, node.duration_us, stream, node.key)


def _gpu_rows(device: str, streams: dict[str, list[_Node]]) -> list[Row]:
    """Kernels and copies stand on their own stream, and again on "stream:all" or "memcpy"."""
    by_listing: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for stream, nodes in streams.items():
        listing = stream if stream in ("stream:all", "memcpy") else "own"
        for node in nodes:
            row = _stream_row(device, stream, node)
            by_listing[row.kind, listing].append(row)
    rows = []
    for kind in (KERNEL, COPY, OTHER):
        rows += by_listing[kind, "own"] or by_listing[kind, "memcpy"] or by_listing[kind, "stream:all"]
    return rows


def _stream_row(device: str, stream: str, node: _Node) -> Row:
    name, op_type = labels.parse_op(node.name)
    if op_type == UNKNOWN_TYPE and node.label.startswith(name + ":"):  # Old versions put the type in the label.
        op_type = labels.parse_op(node.label)[1]
    if stream == "sync":
        return _row(OTHER, name, op_type, device, stream, node)
    copy_type = labels.copy_type(node.name) or labels.copy_type(stream)
    if stream.endswith(":Kernel") or not (copy_type or stream == "memcpy" or _COPY_LABEL.match(node.label)):
        return _row(KERNEL, name, op_type, device, stream, node)
    return _row(COPY, labels.copied_tensor(node.name, node.label), copy_type or "Memcpy", device, stream, node)


def _host_row(device: str, node: _Node) -> Row:
    name, op_type = (node.name, node.name) if "::" in node.name else labels.parse_op(node.name)
    return _row(OTHER, name, node.name if op_type == UNKNOWN_TYPE else op_type, device, "", node)
