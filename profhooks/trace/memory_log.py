"""Reads the `__LOG_MEMORY__` lines that TensorFlow logs at high verbosity."""

from __future__ import annotations

import re
from typing import NamedTuple

MARK = "__LOG_MEMORY__"
_KIND = re.compile(r"MemoryLog(?:Tensor|Raw)(Allocation|Deallocation|Output)\b")
_FIELD = re.compile(r'\b([a-z_]{1,20}): (?:"((?:[^"\\]|\\.)*)"|(-?[0-9]{1,20})\b)')


class LoggedEvent(NamedTuple):
    line: int
    op: str
    bytes: int  # Negative for a free.
    allocator: str
    allocation_id: int


def format_event(op: str, delta_bytes: int, allocator: str, allocation_id: int) -> str:
    """One line in TensorFlow's form."""
    op, allocator = (text.encode("unicode_escape").decode().replace('"', '\\"') for text in (op, allocator))
    where = f'allocation_id: {allocation_id} allocator_name: "{allocator}"'
    if delta_bytes < 0:
        return f"{MARK} MemoryLogRawDeallocation {{ {where} }}"
    return f'{MARK} MemoryLogRawAllocation {{ operation: "{op}" num_bytes: {delta_bytes} {where} }}'


def parse_log(text: str) -> tuple[list[LoggedEvent], int]:
    """The allocations and frees, and how many allocations had no id to pair them by."""
    events: list[LoggedEvent] = []
    alive: dict[tuple[str, int], int] = {}  # To an index among the events.
    unpaired = 0
    for number, line in enumerate(line for line in text.splitlines() if MARK in line):
        kind = _KIND.search(line)
        if not kind:
            continue
        fields = {name: quoted or digits for name, quoted, digits in _FIELD.findall(line)}
        key = (fields.get("allocator_name", ""), _number(fields, "allocation_id"))
        op = fields.get("kernel_name") or fields.get("operation") or "unknown"
        size = _number(fields, "allocated_bytes") or _number(fields, "num_bytes") or _number(fields, "requested_bytes")
        if kind.group(1) == "Allocation" and size > 0:
            # The default CPU allocators give every buffer the same id, or none.
            if key in alive and size != events[alive[key]].bytes or not key[1]:
                unpaired += 1
            elif key not in alive:
                alive[key] = len(events)
                events.append(LoggedEvent(number, op, size, *key))
        elif kind.group(1) == "Deallocation" and key in alive:
            made = events[alive.pop(key)]
            events.append(made._replace(line=number, bytes=-made.bytes))
        elif kind.group(1) == "Output" and key in alive and events[alive[key]].op.lower().startswith("unknown"):
            events[alive[key]] = events[alive[key]]._replace(op=op)
    return events, unpaired


def _number(fields: dict[str, str], name: str) -> int:
    text = fields.get(name, "")
    return int(text) if re.fullmatch(r"-?[0-9]{1,20}", text) else 0
