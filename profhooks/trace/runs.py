"""Turns a trace's raw device rows into runs, each counted once."""

from __future__ import annotations

import operator
import re
from collections import defaultdict
from itertools import chain, repeat
from typing import Iterable, NamedTuple, Sequence, TypeVar

import numpy as np

from profhooks.trace import labels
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


class Run(NamedTuple):
    kind: str
    name: str  # For a kernel, its op's; for a copy, the copied tensor's.
    type: str
    inputs: str  # As in the label: "a, b:1, ^c".
    device: str
    start_us: int
    duration_us: int
    stream: str  # The GPU stream, or for a copy between tasks "from <device>".
    row: int  # Its index among the trace's nodes.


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
    row: Sequence[int]

    def take(self, indexes: Sequence[int]) -> Columns:
        return Columns._make(take(column, indexes) for column in self)


def take(column: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    return operator.itemgetter(*indexes)(column) if len(indexes) > 1 else [column[index] for index in indexes]


def as_columns(runs: Iterable[Run]) -> Columns:
    return Columns._make(list(zip(*runs)) or [()] * len(Run._fields))


def as_runs(columns: Columns) -> list[Run]:
    return list(map(tuple.__new__, repeat(Run), zip(*columns)))  # The named tuple's own constructor is slow.


class _Node(NamedTuple):
    name: str
    label: str
    start_us: int
    duration_us: int
    row: int


def decode_rows(nodes: Nodes) -> tuple[Columns, bool]:
    """The runs, and whether the trace has any GPU stream row."""
    parts: list[Columns] = []
    gpus: dict[tuple[str, int], dict[str, list[_Node]]] = defaultdict(lambda: defaultdict(list))
    hosts = []
    for device, rows in nodes.rows_by_device():
        stream_row = _STREAM_ROW.fullmatch(device)
        if stream_row and len(rows):
            gpus[stream_row["task"], int(stream_row["index"])][stream_row["stream"]] += _nodes_in(nodes, rows)
        elif "/host:" in device:
            hosts.append((device, rows))
        elif len(rows):
            parts.append(_op_columns(device, nodes, rows))

    op_names = set(chain.from_iterable(part.name for part in parts)) if hosts else set()
    for device, rows in hosts:
        # Most host rows repeat an op as "name:Type".
        is_other = np.array([name.partition(":")[0] not in op_names for name in nodes.names(rows)], dtype=bool)
        parts.append(as_columns(_host_run(device, node) for node in _nodes_in(nodes, rows[is_other])))
    devices = {labels.split_device(device): device for device in nodes.devices}
    for (task, index), streams in gpus.items():
        same = [name for key, name in devices.items() if key[1:] == ("GPU", index) and task in ("", key[0])]
        parts.append(as_columns(_gpu_runs(same[0] if same else f"{task}/device:GPU:{index}", streams)))
    parts = [part for part in parts if part.kind]
    joined = (list(chain.from_iterable(column)) for column in zip(as_columns([]), *parts))
    return parts[0] if len(parts) == 1 else Columns._make(joined), bool(gpus)


def _nodes_in(nodes: Nodes, rows: np.ndarray) -> list[_Node]:
    numbers = nodes.starts_us[rows].tolist(), nodes.durations_us[rows].tolist(), rows.tolist()
    return list(map(_Node, nodes.names(rows), nodes.labels(rows), *numbers))


def _op_columns(device: str, nodes: Nodes, rows: np.ndarray) -> Columns:
    # Sorting is cheap while the rows are only numbers, and a step on one device needs no more of it.
    rows, count = rows[np.argsort(nodes.starts_us[rows], kind="stable")], len(rows)
    names = nodes.names(rows)
    types, inputs = labels.parse_labels(nodes.labels(rows), names)
    kinds = [OP] * count if _WAITS.isdisjoint(types) else [OTHER if op_type in _WAITS else OP for op_type in types]
    times_us = nodes.starts_us[rows].tolist(), nodes.durations_us[rows].tolist()
    ops = Columns(kinds, names, types, inputs, [device] * count, *times_us, [""] * count, rows.tolist())
    return as_columns(map(_as_remote_copy, as_runs(ops), _nodes_in(nodes, rows))) if "RecvTensor" in names else ops


def _run(kind: str, name: str, op_type: str, device: str, stream: str, node: _Node) -> Run:
    return Run(kind, name, op_type, "", device, node.start_us, node.duration_us, stream, node.row)


def _as_remote_copy(run: Run, node: _Node) -> Run:
    if run.name != "RecvTensor" or run.type != labels.UNKNOWN_TYPE:
        return run
    match = _REMOTE_COPY.search(node.label[-2000:].rpartition("] ")[2])
    if not match:
        return _run(COPY, run.name, "RecvTensor", run.device, "from another task", node)
    edge = _EDGE.match(match.group(1))
    source = f"from {labels.short_device(match.group(2))}"
    return _run(COPY, edge.group(1) if edge else match.group(1), "RecvTensor", run.device, source, node)


def _gpu_runs(device: str, streams: dict[str, list[_Node]]) -> list[Run]:
    """Kernels and copies stand on their own stream, and again on "stream:all" or "memcpy"."""
    by_source: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for stream, nodes in streams.items():
        source = stream if stream in ("stream:all", "memcpy") else "own"
        for node in nodes:
            run = _stream_run(device, stream, node)
            by_source[run.kind, source].append(run)
    runs = []
    for kind in (KERNEL, COPY, OTHER):
        runs += by_source[kind, "own"] or by_source[kind, "memcpy"] or by_source[kind, "stream:all"]
    return runs


def _stream_run(device: str, stream: str, node: _Node) -> Run:
    name, label = node.name, node.label
    op_name, op_type = labels.parse_kernel(name, label)
    if stream == "sync":
        return _run(OTHER, op_name, op_type, device, stream, node)
    marked = _COPY_NAME.search(name) or _COPY_NAME.search(stream)
    if stream.endswith(":Kernel") or not (marked or stream == "memcpy" or _COPY_LABEL.match(label)):
        return _run(KERNEL, op_name, op_type, device, stream, node)
    edge = _EDGE.search(name) or _EDGE.search(label)
    if edge:
        op_name = edge.group(1)
    elif _COPY_NAME.match(name) and ":" in label.partition(" ")[0]:
        op_name = label.partition(":")[0]
    is_memset = marked is not None and "set" in marked.group().lower()
    direction = (marked.group(1) or "").replace("2", "to") if marked else ""
    return _run(COPY, op_name, "Memset" if is_memset else "Memcpy" + direction, device, stream, node)


def _host_run(device: str, node: _Node) -> Run:
    name, op_type = (node.name, node.name) if "::" in node.name else labels.parse_kernel(node.name, "")
    return _run(OTHER, name, node.name if op_type == labels.UNKNOWN_TYPE else op_type, device, "", node)
