"""A compiled program's ops, named after the user's ops that they came from."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Any, Container, Iterator, NamedTuple

# These run other computations, whose instructions are ops of their own.
CONTROL_OPCODES = frozenset({"while", "call", "conditional"})
# These do no work: they only hand tensors on.
IDLE_OPCODES = frozenset({"parameter", "constant", "tuple", "get-tuple-element", "bitcast"})

_COSTLY_OPCODES = ("convolution", "dot")
_NOT_THE_USERS = ("", "XLA_Args", "XLA_Retvals")
_SERIAL = re.compile(r"\.(\d+|clone)")


class HloOp(NamedTuple):
    name: str  # Such as "model/dense/MatMul/dot": the user's op, and what XLA made of it.
    type: str  # That of the user's op; XLA's own word for an op that it added, such as "copy".


def unexplained(hlo_name: str) -> HloOp:
    return HloOp(hlo_name, hlo_name.partition(".")[0])


class Program:
    """Instructions go by their ids. XLA lists each computation's in an order that has operands first."""

    def __init__(self, hlo: Any) -> None:
        self.assignment = hlo.assignment
        self.computations = {computation.id: computation for computation in hlo.module.computations}
        self.instructions: dict[int, Any] = {}  # Without those inside a fusion.
        self.callers: dict[int, tuple[Any, int]] = {}  # For a parameter: who calls its computation, and as which.
        self.ops: dict[int, HloOp] = {}
        self._namesakes: Counter[str] = Counter()
        if hlo.module.entry_computation_id in self.computations:
            self._add(hlo.module.entry_computation_id, None)
        self.ids = {instruction.name: key for key, instruction in self.instructions.items()}

    def op_named(self, hlo_name: str) -> HloOp:
        return self.ops[self.ids[hlo_name]] if hlo_name in self.ids else unexplained(hlo_name)

    def runs_any(self, key: int, others: Container[int]) -> bool:
        """Whether one of `others` lies in what instruction `key` calls."""
        inner = (each for computation in self._called(self.instructions[key]) for each in computation.instructions)
        return any(
            each.id in others or (each.opcode in CONTROL_OPCODES and self.runs_any(each.id, others)) for each in inner
        )

    def _add(self, computation_id: int, called_by: tuple[Any, int] | None, outer_scope: str = "") -> None:
        instructions = [
            each for each in self.computations[computation_id].instructions if each.id not in self.instructions
        ]
        self.instructions.update((each.id, each) for each in instructions)
        origins = {each.id: self._origin(each) for each in instructions}
        scopes = _scopes(instructions, origins)
        for instruction in instructions:
            origin, opcode = origins[instruction.id], instruction.opcode
            scope = scopes.get(instruction.id, outer_scope)
            # XLA's own numbers shift with any change to the function, so ops are numbered within the user's op.
            kind = _SERIAL.sub("", instruction.name) if opcode in ("fusion", "custom-call") else opcode
            name = f"{scope}/{kind}".lstrip("/")
            earlier = self._namesakes[name]
            self._namesakes[name] += opcode not in IDLE_OPCODES
            op_type = origin.op_type if origin else ""
            self.ops[instruction.id] = HloOp(f"{name}.{earlier}" if earlier else name, op_type or opcode)
            if opcode == "parameter" and called_by:
                self.callers[instruction.id] = called_by
            for position, called in enumerate(self._called(instruction) if opcode in CONTROL_OPCODES else ()):
                self._add(called.id, (instruction, position), scope)

    def _called(self, instruction: Any) -> list[Any]:
        return [self.computations[key] for key in instruction.called_ids if key in self.computations]

    def _origin(self, instruction: Any) -> Any | None:
        """The user's op behind an instruction. A fusion has many: the costly one if any, or else the last."""
        is_wrapper = instruction.opcode in ("fusion", "call")
        parts = [*self._fused(instruction), instruction] if is_wrapper else [instruction]
        named = [part for part in parts if part.origin.op_name not in _NOT_THE_USERS and part.opcode != "constant"]
        costly = [part for part in named if part.opcode in _COSTLY_OPCODES]
        return (costly or named)[-1].origin if named else None

    def _fused(self, instruction: Any) -> Iterator[Any]:
        for computation in self._called(instruction):
            for part in computation.instructions:
                if part.opcode == "fusion":
                    yield from self._fused(part)
                yield part


def _scopes(instructions: list[Any], origins: dict[int, Any]) -> dict[int, str]:
    """The user's op for each instruction. One that XLA added goes with the op that it feeds, or else that feeds it."""
    scopes = {key: origin.op_name for key, origin in origins.items() if origin}
    users = defaultdict(list)
    for instruction in instructions:
        for operand in instruction.operand_ids:
            users[operand].append(instruction.id)
    backwards = [(each.id, users[each.id]) for each in reversed(instructions)]
    for key, neighbours in backwards + [(each.id, each.operand_ids) for each in instructions]:
        known = next((scopes[neighbour] for neighbour in neighbours if neighbour in scopes), None)
        if known and key not in scopes:
            scopes[key] = known
    return scopes
