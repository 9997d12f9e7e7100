"""The rows that the device tracer adds to step stats, and so to timelines: GPU streams and the host's threads."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Container, NamedTuple

from profhooks.trace import labels
from profhooks.trace.devices import is_gpu, match_gpus
from profhooks.trace.rows import COPY, KERNEL, OTHER, UNKNOWN_TYPE, Columns, Row

_STREAM_DEVICE = re.compile(r"(?P<task>.*?)/(?:device:)?gpu:(?P<index>\d{1,9})(?: \(.*\))?/(?P<stream>.+)", re.I)
_COPY_LABEL = re.compile(r"\d+ bytes|MEMCPY|MEMSET|Mem(?:cpy|set)")
_SUMMARY_STREAMS = ("memcpy", "stream:all")


class Node(NamedTuple):
    name: str
    label: str
    start_us: int
    duration_us: int
    key: int


def is_stream(device: str) -> bool:
    return _STREAM_DEVICE.fullmatch(device) is not None


def is_host(device: str) -> bool:
    return "/host:" in device


def repeats_op(host_name: str, op_names: Container[str]) -> bool:
    """Most of the host's nodes repeat an op as "name:Type"."""
    return host_name.partition(":")[0] in op_names


def gpu_rows(streams: list[tuple[str, list[Node]]], ops: Columns) -> list[Row]:
    """Each kernel and copy once, on the device that its GPU's ops name."""
    gpus: dict[tuple[str, int], dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for device, nodes in streams:
        stream = _STREAM_DEVICE.fullmatch(device)
        if stream:
            gpus[stream["task"], int(stream["index"])][stream["stream"]] += nodes
    rows = {gpu: _listed_once(own) for gpu, own in gpus.items()}
    placed: dict[str, set[str]] = {device: set() for device in dict.fromkeys(ops.device) if is_gpu(device)}
    for device, name in zip(ops.device, ops.name):
        if device in placed:
            placed[device].add(name)
    devices = match_gpus({gpu: {row.name for row in own if row.kind == KERNEL} for gpu, own in rows.items()}, placed)
    return [row._replace(device=devices[gpu]) for gpu, own in rows.items() for row in own]


def _listed_once(streams: dict[str, list[Node]]) -> list[Row]:
    """Kernels and copies stand on their own stream, and again on "stream:all" or "memcpy"."""
    own = [row for name in streams if name not in _SUMMARY_STREAMS for row in _stream_rows(name, streams)]
    # A timeline drops the labels that tell a copy from a kernel, but its other listing at the same time still does.
    copies = {(row.name, row.start_us, row.duration_us): row for row in _stream_rows("memcpy", streams)}
    for at, row in enumerate(own if copies else ()):
        copy = copies.get((row.name, row.start_us, row.duration_us))
        if copy and row.kind == KERNEL:
            own[at] = copy._replace(stream=row.stream, key=row.key)
    for summary in _SUMMARY_STREAMS:
        kinds, spans = {row.kind for row in own}, {(row.start_us, row.duration_us) for row in own}
        listed = _stream_rows(summary, streams)
        own += [row for row in listed if row.kind not in kinds and (row.start_us, row.duration_us) not in spans]
    return sorted(own, key=lambda row: (KERNEL, COPY, OTHER).index(row.kind))


def _stream_rows(stream: str, streams: dict[str, list[Node]]) -> list[Row]:
    return [_stream_row(stream, node) for node in streams.get(stream, ())]


def _stream_row(stream: str, node: Node) -> Row:
    name, op_type = labels.parse_op(node.name)
    if op_type == UNKNOWN_TYPE and node.label.startswith(name + ":"):  # Old versions put the type in the label.
        op_type = labels.parse_op(node.label)[1]
    if stream == "sync":
        return _row(OTHER, name, op_type, "", stream, node)
    copy_type = labels.copy_type(node.name) or labels.copy_type(stream)
    if stream.endswith(":Kernel") or not (copy_type or stream == "memcpy" or _COPY_LABEL.match(node.label)):
        return _row(KERNEL, name, op_type, "", stream, node)
    return _row(COPY, labels.copied_tensor(node.name, node.label), copy_type or "Memcpy", "", stream, node)


def host_row(device: str, node: Node) -> Row:
    name, op_type = (node.name, node.name) if "::" in node.name else labels.parse_op(node.name)
    return _row(OTHER, name, node.name if op_type == UNKNOWN_TYPE else op_type, device, "", node)


def _row(kind: str, name: str, op_type: str, device: str, stream: str, node: Node) -> Row:
    return Row(kind, name, op_type, (), device, node.start_us, node.duration_us, stream, node.key)
