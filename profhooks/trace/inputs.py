"""Finds the op that an input's name refers to."""

from __future__ import annotations

import re
from typing import Container

# Partitioning renames a tensor that crosses devices to "x/_5", and one that crosses tasks to "x_S5".
_CROSSING = re.compile(r"(/_\d+|_S\d+)$")


def is_control(input_name: str) -> bool:
    return input_name.startswith("^")


def resolve_input(input_name: str, ops: Container[str]) -> tuple[str, int | None] | None:
    """The op among `ops` that an input comes from, and its output slot (None for a control edge)."""
    name, _, digits = input_name.strip().lstrip("^").partition(":")
    slot = None if is_control(input_name) else int(digits) if digits.isdecimal() and len(digits) < 9 else 0
    while name not in ops:
        name, renamed = _CROSSING.subn("", name)
        if not renamed:
            return None
    return name, slot
