"""Tells which of the user's ops an instruction came from. XLA records that, except for those that it adds."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, Callable, Iterable, NamedTuple

_COSTLY_OPCODES = ("convolution", "dot")
_COSTLY_TYPE = re.compile(r"Conv\d[Dd]|MatMul|Einsum")
_NOT_THE_USERS = ("", "XLA_Args", "XLA_Retvals")
_GRADIENTS, _UNNAMED = "gradient_tape/", "(unnamed by XLA)"


class Origin(NamedTuple):
    op_name: str
    op_type: str


def origins_of(instructions: list[Any], parts_of: Callable[[Any], Iterable[Any]]) -> dict[int, Origin]:
    """By id, for one computation. An added instruction goes with the op that it feeds, or else that feeds it."""
    origins: dict[int, Origin] = {}
    costly_opcodes: dict[int, str] = {}
    after_gradients: set[int] = set()
    users = defaultdict(list)
    for instruction in instructions:
        key, parts = instruction.id, list(parts_of(instruction))
        costly = [part for part in parts if part.opcode in _COSTLY_OPCODES]
        # A fusion goes with its costly part if it has one, or else with its last.
        origin = _last_origin(costly) or _last_origin(parts)
        if origin:
            origins[key] = origin
        elif costly:
            costly_opcodes[key] = costly[-1].opcode
        if (origin and origin.op_name.startswith(_GRADIENTS)) or not after_gradients.isdisjoint(
            instruction.operand_ids
        ):
            after_gradients.add(key)
        for operand in instruction.operand_ids:
            users[operand].append(key)

    backwards = [(each.id, users[each.id]) for each in reversed(instructions)]
    for key, neighbours in backwards + [(each.id, each.operand_ids) for each in instructions]:
        if key not in origins:
            origin = next((origins[neighbour] for neighbour in neighbours if neighbour in origins), None)
            # XLA drops the names of some convolutions. The optimiser that they feed must not get their time.
            if key in costly_opcodes and not (origin and _COSTLY_TYPE.search(origin.op_type)):
                origin = Origin(_GRADIENTS * (key in after_gradients) + _UNNAMED, costly_opcodes[key])
            if origin:
                origins[key] = origin
    return origins


def _last_origin(parts: list[Any]) -> Origin | None:
    named = (part for part in reversed(parts) if part.origin.op_name not in _NOT_THE_USERS)
    return next((Origin(each.origin.op_name, each.origin.op_type) for each in named if each.opcode != "constant"), None)
