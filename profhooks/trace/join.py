"""Gives the rows of an XPlane, which has no edges, those of the graph that was run.

TensorFlow runs an optimised graph, in which nodes are fused, folded or dropped. An edge from a node that has no row
is followed back to the nodes that have.
"""

from __future__ import annotations

import copy
import itertools
import weakref
from typing import Any, Iterator

from profhooks.trace.graph import CALL_OUTPUTS, GraphInfo
from profhooks.trace.inputs import is_control
from profhooks.trace.rows import OP
from profhooks.trace.table import Table
from profhooks.trace.xplane.decode import NO_EDGES

_SEVERAL_FUNCTIONS = "The step calls {} functions. The critical path is the longest inside any one of them."
_MOST_FUSED_NODES = 4

# For each graph, the ops of its latest trace and their inputs. The next step most likely runs the same.
_latest: weakref.WeakKeyDictionary[GraphInfo, tuple[dict, dict]] = weakref.WeakKeyDictionary()


def with_edges(table: Table, graph: GraphInfo) -> Table:
    rows = table.columns
    is_op = list(map(OP.__eq__, rows.kind))
    types = dict(itertools.compress(zip(rows.name, rows.type), is_op))
    known_types, inputs = _latest.get(graph, (None, {}))
    if known_types != types:
        inputs = _Join(graph, types).inputs()
        _latest[graph] = types, inputs
    if not any(inputs.values()):
        return table
    joined = [own or (inputs.get(name, ()) if op else ()) for name, own, op in zip(rows.name, rows.inputs, is_op)]
    table = copy.copy(table)
    table.replace_inputs(joined)
    table.notes = tuple(note for note in table.notes if note != NO_EDGES)
    if len(graph.functions) > 1:
        table.notes += (_SEVERAL_FUNCTIONS.format(len(graph.functions)),)
    return table


def _node_name(input_name: str) -> str:
    return input_name.lstrip("^").partition(":")[0]


class _Join:
    def __init__(self, graph: GraphInfo, types: dict[str, str]) -> None:
        self._nodes = graph.nodes
        self._types = types
        self._nodes_of = {name: graph.nodes_run_as(name) for name in types}
        self._row_of = {node: name for name, nodes in self._nodes_of.items() for node in nodes}
        self._found: dict[str, tuple[str, ...]] = {}

    def inputs(self) -> dict[str, tuple[str, ...]]:
        return {name: self._inputs_of(name, nodes) for name, nodes in self._nodes_of.items() if nodes}

    def _inputs_of(self, name: str, node_names: list[str]) -> tuple[str, ...]:
        """The op's operands keep their places. What else it waited for follows them."""
        nodes = [self._nodes[node_name] for node_name in node_names]
        operands = [
            self._operand(each) for each in self._core(nodes[0], self._types[name]).input if not is_control(each)
        ]
        seen = {name, *map(_node_name, operands)}
        others = []
        for each in sorted(
            (found for node in nodes for edge in node.input for found in self._made_by(edge)), key=is_control
        ):
            if _node_name(each) not in seen:
                seen.add(_node_name(each))
                others.append(each)
        return (*operands, *others)

    def _core(self, node: Any, run_type: str) -> Any:
        """A fused op has the name of its last node, such as a Relu, and the operands of its first, such as a MatMul."""
        first = node
        for _ in range(_MOST_FUSED_NODES):
            if first.op in run_type:
                return first
            name = _node_name(first.input[0]) if first.input else ""
            if name in self._row_of or name not in self._nodes:
                break
            first = self._nodes[name]
        return node

    def _operand(self, edge: str) -> str:
        while _node_name(edge) not in self._row_of:
            node = self._nodes[_node_name(edge)]
            if node.op not in ("Identity", "IdentityN"):
                return edge
            edge = node.input[int(edge.partition(":")[2] or 0)]
        return self._as_run(edge)

    def _as_run(self, edge: str) -> str:
        name = _node_name(edge)
        return edge if self._row_of[name] == name else edge.replace(name, self._row_of[name], 1)

    def _made_by(self, edge: str) -> tuple[str, ...]:
        """The edges from rows that stand behind an edge. Chains of dropped nodes are too long for recursion."""
        found, pending, started = self._found, [edge], set()
        while pending:
            last = pending[-1]
            if last in found:
                pending.pop()
            elif _node_name(last) in self._row_of:
                found[last] = (self._as_run(last),)
            elif last not in started:
                started.add(last)
                pending += [each for each in self._behind(last) if each not in started]  # Loops make cycles.
            else:
                behind = (found.get(each, ()) for each in self._behind(last))
                found[last] = tuple(dict.fromkeys(itertools.chain.from_iterable(behind)))
        return found[edge]

    def _behind(self, edge: str) -> Iterator[str]:
        node = self._nodes[_node_name(edge)]
        if is_control(edge):
            yield from ("^" + _node_name(each) for each in node.input)
        elif node.op == "IdentityN":
            yield node.input[int(edge.partition(":")[2] or 0)]
            call = node.name[: -len(CALL_OUTPUTS)]
            if node.name.endswith(CALL_OUTPUTS) and call in self._row_of:  # It was not inlined.
                yield call
        else:
            yield from node.input
