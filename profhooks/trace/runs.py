"""Turns a trace's raw device rows into runs, each counted once."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, NamedTuple

from profhooks.trace import labels

OP = "op"  # An op on its device. On a GPU this is only the dispatch.
KERNEL = "kernel"
COPY = "copy"
OTHER = "other"  # Shown on timelines and never counted: waits, tf.data internals.
SET_ASIDE = "set aside"  # Its clock is beyond repair.

_STREAM_ROW = re.compile(r"(?P<task>.*?)/(?:device:)?gpu:(?P<index>\d+)(?: \(.*\))?/(?P<stream>.+)", re.I)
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
    node: Any  # The NodeExecStats it came from.


class Rows(NamedTuple):
    runs: list[Run]
    has_stream_rows: bool


def decode_rows(step_stats: Any) -> Rows:
    runs: list[Run] = []
    gpus: dict[tuple[str, int], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    hosts = []
    for row in step_stats.dev_stats:
        nodes = row.node_stats[:]
        stream_row = _STREAM_ROW.fullmatch(row.device)
        if stream_row and nodes:
            gpus[stream_row["task"], int(stream_row["index"])][stream_row["stream"]] += nodes
        elif "/host:" in row.device:
            hosts.append((row.device, nodes))
        else:
            _add_ops(runs, row.device, nodes)

    devices = {labels.split_device(row.device): row.device for row in step_stats.dev_stats}
    for (task, index), streams in gpus.items():
        same = [name for key, name in devices.items() if key[1:] == ("GPU", index) and task in ("", key[0])]
        runs += _gpu_runs(same[0] if same else f"{task}/device:GPU:{index}", streams)
    if hosts:
        op_names = {run.name for run in runs if run.kind == OP}
        for device, nodes in hosts:
            runs += _host_runs(device, nodes, op_names)
    return Rows(runs, bool(gpus))


def _add_ops(runs: list[Run], device: str, nodes: list[Any]) -> None:
    # Every op of every trace passes here, so skip the named tuple's slow constructor.
    new, parse_label, append = tuple.__new__, labels.parse_label, runs.append
    for node in nodes:
        name = node.node_name
        op_type, inputs = parse_label(node.timeline_label, name)
        if name == "RecvTensor" and op_type == labels.UNKNOWN_TYPE:
            append(_remote_copy(device, node))
            continue
        kind = OTHER if op_type in _WAITS else OP
        append(
            new(Run, (kind, name, op_type, inputs, device, node.all_start_micros, node.all_end_rel_micros, "", node))
        )


def _run(kind: str, name: str, op_type: str, device: str, stream: str, node: Any) -> Run:
    return Run(kind, name, op_type, "", device, node.all_start_micros, node.all_end_rel_micros, stream, node)


def _remote_copy(device: str, node: Any) -> Run:
    match = _REMOTE_COPY.search(node.timeline_label[-2000:].rpartition("] ")[2])
    if not match:
        return _run(COPY, node.node_name, "RecvTensor", device, "from another task", node)
    edge = _EDGE.match(match.group(1))
    source = f"from {labels.short_device(match.group(2))}"
    return _run(COPY, edge.group(1) if edge else match.group(1), "RecvTensor", device, source, node)


def _gpu_runs(device: str, streams: dict[str, list[Any]]) -> list[Run]:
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


def _stream_run(device: str, stream: str, node: Any) -> Run:
    name, label = node.node_name, node.timeline_label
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


def _host_runs(device: str, nodes: list[Any], op_names: set[str]) -> list[Run]:
    """What the host rows hold besides repeats of the ops."""
    runs = []
    for node in nodes:
        name = node.node_name
        if name.partition(":")[0] not in op_names:
            op_name, op_type = (name, name) if "::" in name else labels.parse_kernel(name, "")
            runs.append(_run(OTHER, op_name, name if op_type == labels.UNKNOWN_TYPE else op_type, device, "", node))
    return runs


def copied_bytes(run: Run) -> int | None:
    for output in run.node.output:
        return output.tensor_description.allocation_description.requested_bytes
    return labels.parse_copy_bytes(run.node.timeline_label)
