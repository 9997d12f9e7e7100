"""Which ops feed which, through the tuples, loops and calls that stand between them."""

from __future__ import annotations

from typing import Container, Iterator, Tuple

from profhooks.trace.xplane.hlo.program import CONTROL_OPCODES, Program

_Value = Tuple[int, Tuple[int, ...]]  # An instruction, and the path to a part of its result. No path is all of it.


def producers(program: Program, key: int, ran: Container[int]) -> list[int]:
    """The nearest instructions among those that `ran` whose results instruction `key` reads."""
    pending: list[_Value] = [(operand, ()) for operand in program.instructions[key].operand_ids]
    seen, found = set(pending), []
    while pending:
        value = pending.pop()
        if value[0] in ran:
            found.append(value[0])
        elif value[0] in program.instructions:
            further = [source for source in _sources(program, *value) if source not in seen]
            seen.update(further)
            pending += further
    return sorted(set(found))


def _sources(program: Program, key: int, path: tuple[int, ...]) -> Iterator[_Value]:
    instruction = program.instructions[key]
    opcode, operands = instruction.opcode, instruction.operand_ids
    if opcode == "get-tuple-element":
        yield operands[0], (instruction.tuple_index, *path)
    elif opcode == "tuple" and path:
        yield operands[path[0]], path[1:]
    elif opcode == "while":  # What went in, or what its body gave last.
        yield operands[0], path
        yield program.computations[instruction.called_ids[0]].root_id, path
    elif opcode in CONTROL_OPCODES:
        yield from ((program.computations[called].root_id, path) for called in instruction.called_ids)
    elif key in program.callers:
        caller, branch = program.callers[key]
        if caller.opcode == "while":
            yield caller.id, path
        else:
            yield caller.operand_ids[instruction.parameter_number if caller.opcode == "call" else 1 + branch], path
    else:
        yield from ((operand, ()) for operand in operands)
