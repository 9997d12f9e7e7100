"""The text that TensorFlow puts in a trace: labels and input names."""

from __future__ import annotations

import re
from typing import Container

UNKNOWN_TYPE = "unknown"

_TYPE = re.compile(r"[A-Za-z_][\w>]*")
# Partitioning renames a tensor that crosses devices to "x/_5", and one that crosses tasks to "x_S5".
_CROSSING = re.compile(r"(/_\d+|_S\d+)$")
_BYTES = re.compile(r"(?:num_bytes: ?|size: ?)(\d{1,19})|(?<!\d)(\d{1,19}) bytes")


def parse_label(label: str, name: str) -> tuple[str, str]:
    """The op type and the input list from "[allocator sizes] name = Type(a, b)"."""
    _, found, call = label.partition(name + " = ")
    if not found:
        call = label.partition(" = ")[2]
    op_type, found, inputs = call.partition("(")
    if not found or not op_type.isidentifier():
        match = _TYPE.match(call)
        op_type = match.group() if match else UNKNOWN_TYPE
    return op_type, inputs[:-1] if inputs[-1:] == ")" else inputs.partition(")")[0]


def parse_labels(labels: list[str], names: list[str]) -> tuple[list[str], list[str]]:
    """`parse_label` for many, with a short cut for well-formed labels of a type already seen."""
    known: dict[str, str] = {}
    types, inputs = [], []
    for label, name in zip(labels, names):
        head, _, tail = label.partition("(")
        op_type = known.get(head.rpartition(" = ")[2])
        if op_type and tail[-1:] == ")":
            inputs.append(tail[:-1])
        else:
            op_type, listed = parse_label(label, name)
            known[op_type] = op_type
            inputs.append(listed)
        types.append(op_type)
    return types, inputs


def parse_kernel(name: str, label: str) -> tuple[str, str]:
    """The op's name and type from a stream or host row: "name:Type#details#::kernel"."""
    op_name, _, rest = name.partition("#")[0].partition(":")
    if not rest and label.startswith(op_name + ":"):
        rest = label[len(op_name) + 1 :]
    match = _TYPE.match(rest)
    return op_name or name, match.group() if match else UNKNOWN_TYPE


def parse_copy_bytes(label: str) -> int | None:
    match = _BYTES.search(label)
    return int(match.group(1) or match.group(2)) if match else None


def resolve_input(text: str, names: Container[str]) -> tuple[str, int | None] | None:
    """The op among `names` that an input comes from, and its output slot (None for a control edge)."""
    name, _, slot_text = text.strip().lstrip("^").partition(":")
    slot = None if text.startswith("^") else int(slot_text) if slot_text.isdecimal() and len(slot_text) < 9 else 0
    while name not in names:
        name, renamed = _CROSSING.subn("", name)
        if not renamed:
            return None
    return name, slot
