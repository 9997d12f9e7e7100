"""Puts each weight together with the optimiser's state for it."""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple

from profhooks.analysis import names
from profhooks.analysis.structure import Structure, structure_of
from profhooks.trace.graph import GraphInfo, Variable

_REPLICA = re.compile(r"/replica_\d+$")


class VariableMemory(NamedTuple):
    name: str
    bytes: int | None
    state_bytes: int | None  # What the optimiser keeps for it, moving averages included.


def by_variable(variables: Iterable[Variable], graph: GraphInfo) -> tuple[VariableMemory, ...]:
    """Largest first. A variable that is no weight's state, such as a counter, has a row of its own."""
    owners = graph.once(_weight_of_each_state)
    sizes: dict[str, tuple[list[int | None], list[int | None]]] = {}
    for variable in variables:
        weight = owners.get(variable.name)
        own, state = sizes.setdefault(weight or variable.name, ([], []))
        (state if weight else own).append(variable.bytes)
    rows = (VariableMemory(name, _total(own), _total(state)) for name, (own, state) in sizes.items())
    return tuple(sorted(rows, key=lambda row: (-(row.bytes or 0) - (row.state_bytes or 0), row.name)))


def _total(sizes: list[int | None]) -> int | None:
    return None if None in sizes else sum(filter(None, sizes))


def _weight_of_each_state(graph: GraphInfo) -> dict[str, str]:
    structure = structure_of(graph)
    trainable = {variable.name: variable.trainable for variable in graph.variables}
    # A bare GraphDef does not say what is trainable. There, a weight is what the model reads.
    read = {
        structure.variable_behind(each)
        for name in structure.model
        if not structure.variable_behind(name)
        for each in structure.inputs[name]
    }
    weights = {
        name for name in trainable if trainable.get(_REPLICA.sub("", name)) or (not trainable[name] and name in read)
    }
    may_be_state = {each.name for each in graph.variables if each.name not in weights and each.elements != 1}

    writes = sorted((structure.variable_behind(structure.inputs[name][0]) or "", name) for name in structure.updates)
    owners: dict[str, str] = {}
    seen: set[str] = set()
    for written, write in writes:
        if written in weights:
            for state in may_be_state.intersection(_variables_used(write, structure, graph, seen)):
                owners.setdefault(state, written)
    for written, write in writes:
        if written in may_be_state and written not in owners:  # A moving average is computed from its weight.
            for weight in sorted(weights.intersection(_variables_used(write, structure, graph, set())))[:1]:
                owners[written] = weight
    for state in may_be_state - owners.keys():  # TensorFlow's optimisers name their slots after the weight.
        scope = state.rpartition("/")[0]
        if scope in weights:
            owners[state] = scope
    return owners


def _variables_used(write: str, structure: Structure, graph: GraphInfo, seen: set[str]) -> set[str]:
    """Those that the update computes a write from. What all weights share, such as a norm, passes through scalars."""
    found, pending = set(), [write]
    while pending:
        for name in structure.inputs[pending.pop()]:
            variable = structure.variable_behind(name)
            if variable:
                found.add(variable)
            elif name not in seen and structure.phases.get(name) != names.BACKWARD and name not in structure.model:
                seen.add(name)
                if graph.static_shape(name, 0) != ():
                    pending.append(name)
    return found
