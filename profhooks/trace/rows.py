"""Turns a trace's raw device rows into rows, each counted once."""

from __future__ import annotations

import operator
import re
from collections import defaultdict
from itertools import chain, repeat
from typing import Iterable, NamedTuple, Sequence, TypeVar

import numpy as np

from profhooks.trace import labels
from profhooks.trace.devices import short_device, split_device
from profhooks.trace.step_stats.nodes import Nodes

T = TypeVar("T")

OP = "op"  # An op on its device. On a GPU this is only the dispatch.
KERNEL = "kernel"
COPY = "copy"
OTHER = "other"  # Shown on timelines and never counted: waits, tf.data internals.
SET_ASIDE = "set aside"  # Its clock is beyond repair.

_STREAM_ROW = re.compile(r"(?P<task>.*?)/(?:device:)?gpu:(?P<index>\d{1,9})(?: \(.*\))?/(?P<stream>.+)", re.I)
_COPY_NAME = re.compile(r"(?:^|:)(?:MEMCPY|Memcpy)_?([HDP](?:to|2)[HDP])?|(?:^|:)(?:MEMSET|Memset)")
_COPY_LABEL = re.compile(r"\d+ bytes|MEMCPY|MEMSET|Mem(?:cpy|set)")
_REMOTE_COPY = re.compile(r"(\S+) from (\S+) to (\S+)")
_EDGE = re.compile(r"edge_\d+_([^:#]+)")
_WAITS = frozenset({"_Recv", "_HostRecv", "_Send", "_HostSend"})


class Row(NamedTuple):
    kind: str
    name: str  # For a kernel, its op's; for a copy, the copied tensor's.
    type: str
    inputs: str  # As in the label: "a, b:1, ^c".
    device: str
    start_us: int
    duration_us: int
    stream: str  # The GPU stream, or for a copy between tasks "from <device>".
    record: int  # Its index among the trace's nodes.


class Columns(NamedTuple):
    """Runs field by field. What is done for every trace of a running job works on these, for speed."""

    kind: Sequence[str]
    name: Sequence[str]
    type: Sequence[str]
    inputs: Sequence[str]
    device: Sequence[str]
    start_us: Sequence[int]
    duration_us: Sequence[int]
    stream: Sequence[str]
    record: Sequence[int]

    def take(self, indexes: Sequence[int]) -> Columns:
        return Columns._make(take(column, indexes) for column in self)


def take(column: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    return operator.itemgetter(*indexes)(column) if len(indexes) > 1 else [column[index] for index in indexes]


def as_columns(rows: Iterable[Row]) -> Columns:
    return Columns._make(list(zip(*rows)) or [()] * len(Row._fields))


def as_rows(columns: Columns) -> list[Row]:
    return list(map(tuple.__new__, repeat(Row), zip(*columns)))  # The named tuple's own constructor is slow.


class _Node(NamedTuple):
    name: str
    label: str
    start_us: int
    duration_us: int
    record: int


def decode_rows(nodes: Nodes) -> tuple[Columns, bool]:
    """The rows, and whether the trace has any GPU stream row."""
    parts: list[Columns] = []
    gpus: dict[tuple[str, int], dict[str, list[_Node]]] = defaultdict(lambda: defaultdict(list))
    hosts = []
    for device, records in nodes.rows_by_device():
        stream_row = _STREAM_ROW.fullmatch(device)
        if stream_row and len(records):
            gpus[stream_row["task"], int(stream_row["index"])][stream_row["stream"]] += _nodes_in(nodes, records)
        elif "/host:" in device:
            hosts.append((device, records))
        elif len(records):
            parts.append(_op_columns(device, nodes, records))

    op_names = set(chain.from_iterable(part.name for part in parts)) if hosts else set()
    for device, records in hosts:
        # Most host rows repeat an op as "name:Type".
        is_other = np.array([name.partition(":")[0] not in op_names for name in nodes.names(records)], dtype=bool)
        parts.append(as_columns(_host_row(device, node) for node in _nodes_in(nodes, records[is_other])))
    devices = {split_device(device): device for device in nodes.devices}
    for (task, index), streams in gpus.items():
        same = [name for key, name in devices.items() if key[1:] == ("GPU", index) and task in ("", key[0])]
        parts.append(as_columns(_gpu_rows(same[0] if same else f"{task}/device:GPU:{index}", streams)))
    parts = [part for part in parts if part.kind]
    joined = (list(chain.from_iterable(column)) for column in zip(as_columns([]), *parts))
    return parts[0] if len(parts) == 1 else Columns._make(joined), bool(gpus)


def _nodes_in(nodes: Nodes, records: np.ndarray) -> list[_Node]:
    numbers = nodes.starts_us[records].tolist(), nodes.durations_us[records].tolist(), records.tolist()
    return list(map(_Node, nodes.names(records), nodes.labels(records), *numbers))


def _op_columns(device: str, nodes: Nodes, records: np.ndarray) -> Columns:
    # Sorting is cheap while the rows are only numbers, and a step on one device needs no more of it.
    records, count = records[np.argsort(nodes.starts_us[records], kind="stable")], len(records)
    names = nodes.names(records)
    types, inputs = labels.parse_labels(nodes.labels(records), names)
    kinds = [OP] * count if _WAITS.isdisjoint(types) else [OTHER if op_type in _WAITS else OP for op_type in types]
    times_us = nodes.starts_us[records].tolist(), nodes.durations_us[records].tolist()
    ops = Columns(kinds, names, types, inputs, [device] * count, *times_us, [""] * count, records.tolist())
    return as_columns(map(_as_remote_copy, as_rows(ops), _nodes_in(nodes, records))) if "RecvTensor" in names else ops


def _row(kind: str, name: str, op_type: str, device: str, stream: str, node: _Node) -> Row:
    return Row(kind, name, op_type, "", device, node.start_us, node.duration_us, stream, node.record)


def _as_remote_copy(row: Row, node: _Node) -> Row:
    if row.name != "RecvTensor" or row.type != labels.UNKNOWN_TYPE:
        return row
    match = _REMOTE_COPY.search(node.label[-2000:].rpartition("] ")[2])
    if not match:
        return _row(COPY, row.name, "RecvTensor", row.device, "from another task", node)
    edge = _EDGE.match(match.group(1))
    source = f"from {short_device(match.group(2))}"
    return _row(COPY, edge.group(1) if edge else match.group(1), "RecvTensor", row.device, source, node)


def _gpu_rows(device: str, streams: dict[str, list[_Node]]) -> list[Row]:
    """Kernels and copies stand on their own stream, and again on "stream:all" or "memcpy"."""
    by_source: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for stream, nodes in streams.items():
        source = stream if stream in ("stream:all", "memcpy") else "own"
        for node in nodes:
            row = _stream_row(device, stream, node)
            by_source[row.kind, source].append(row)
    rows = []
    for kind in (KERNEL, COPY, OTHER):
        rows += by_source[kind, "own"] or by_source[kind, "memcpy"] or by_source[kind, "stream:all"]
    return rows


def _stream_row(device: str, stream: str, node: _Node) -> Row:
    name, label = node.name, node.label
    op_name, op_type = labels.parse_kernel(name, label)
    if stream == "sync":
        return _row(OTHER, op_name, op_type, device, stream, node)
    marked = _COPY_NAME.search(name) or _COPY_NAME.search(stream)
    if stream.endswith(":Kernel") or not (marked or stream == "memcpy" or _COPY_LABEL.match(label)):
        return _row(KERNEL, op_name, op_type, device, stream, node)
    edge = _EDGE.search(name) or _EDGE.search(label)
    if edge:
        op_name = edge.group(1)
    elif _COPY_NAME.match(name) and ":" in label.partition(" ")[0]:
        op_name = label.partition(":")[0]
    is_memset = marked is not None and "set" in marked.group().lower()
    direction = (marked.group(1) or "").replace("2", "to") if marked else ""
    return _row(COPY, op_name, "Memset" if is_memset else "Memcpy" + direction, device, stream, node)


def _host_row(device: str, node: _Node) -> Row:
    name, op_type = (node.name, node.name) if "::" in node.name else labels.parse_kernel(node.name, "")
    return _row(OTHER, name, node.name if op_type == labels.UNKNOWN_TYPE else op_type, device, "", node)
