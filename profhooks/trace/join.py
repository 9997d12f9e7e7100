"""Gives the rows of an XPlane, which has no edges, those of the graph that was run.

TensorFlow runs an optimised graph, in which nodes are fused, folded or dropped. An edge from a node that has no row
is followed back to the nodes that have.
"""

from __future__ import annotations

import copy
import itertools
import weakref
from typing import Any, Iterator, NamedTuple

from profhooks.trace.graph import CALL_OUTPUTS, GraphInfo
from profhooks.trace.inputs import is_control
from profhooks.trace.rows import take
from profhooks.trace.table import Table
from profhooks.trace.xplane.decode import NO_EDGES

_MOST_FUSED_NODES = 4
_EAGER = "eager"


class _Op(NamedTuple):
    inputs: tuple[str, ...]
    function: int | None  # Which of the step's functions it is in, unless several have an op of its name.
    is_root: bool  # It waits for no op that has a row.


# For each graph, the types of its latest trace's ops, and those ops joined. The next step most likely runs the same.
_latest: weakref.WeakKeyDictionary[GraphInfo, tuple[dict[str, str], dict[str, _Op]]] = weakref.WeakKeyDictionary()


def with_edges(table: Table, graph: GraphInfo) -> Table:
    rows, indexes = table.columns, table.op_indexes.tolist()
    types = dict(zip(take(rows.name, indexes), take(rows.type, indexes)))
    known_types, ops = _latest.get(graph, (None, {}))
    if known_types != types:
        ops = _Join(graph, types).ops()
        _latest[graph] = types, ops
    if not any(op.inputs for op in ops.values()):
        return table
    inputs = list(rows.inputs)
    earlier: list[int] = []
    for call in _calls(table, ops):
        # Python makes one call after another, so each waits for all of the one before.
        after = tuple(dict.fromkeys("^" + rows.name[index] for index in earlier))
        after_first = ("^" + rows.name[call[0]],) if earlier else ()
        for index in call:
            op = ops.get(rows.name[index])
            if op and not inputs[index]:
                inputs[index] = op.inputs + after_first if op.is_root and index != call[0] else op.inputs
        inputs[call[0]] += after
        earlier = call
    table = copy.copy(table)
    table.replace_inputs(inputs)
    table.notes = tuple(note for note in table.notes if note != NO_EDGES)
    return table


def _calls(table: Table, ops: dict[str, _Op]) -> Iterator[list[int]]:
    """The indexes of the ops, split into the calls that Python made: of a function, or of one eager op."""
    names, types = table.columns.name, table.columns.type
    call: list[int] = []
    called: object = None
    arguments: set[str] = set()
    for index in table.op_indexes.tolist():
        name, op = names[index], ops.get(names[index])
        callee = op.function if op else _EAGER if name == types[index] else None
        if None not in (called, callee) and (callee != called or callee is _EAGER or name in arguments):
            yield call
            call, arguments = [], set()
        called = called if callee is None else callee
        if op and types[index] == "_Arg":
            arguments.add(name)
        call.append(index)
    yield call


def _node_name(input_name: str) -> str:
    return input_name.lstrip("^").partition(":")[0]


class _Join:
    def __init__(self, graph: GraphInfo, types: dict[str, str]) -> None:
        self._nodes, self._functions = graph.nodes, graph.functions
        self._types = types
        self._nodes_of = {name: graph.nodes_run_as(name) for name in types}
        self._row_of = {node: name for name, nodes in self._nodes_of.items() for node in nodes}
        self._found: dict[str, tuple[str, ...]] = {}

    def ops(self) -> dict[str, _Op]:
        ops = {}
        for name, nodes in self._nodes_of.items():
            if nodes:
                inputs = self._inputs_of(name, nodes)
                is_root = not any(_node_name(each) in self._types for each in inputs)
                ops[name] = _Op(inputs, self._function_of(nodes), is_root)
        return ops

    def _function_of(self, nodes: list[str]) -> int | None:
        scopes = {node.partition("/")[0] for node in nodes}
        return 0 if len(self._functions) == 1 else self._functions.index(min(scopes)) if len(scopes) == 1 else None

    def _inputs_of(self, name: str, node_names: list[str]) -> tuple[str, ...]:
        """The op's operands keep their places. What else it waited for follows them."""
        nodes = [self._nodes[node_name] for node_name in node_names]
        operands = [
            self._operand(each) for each in self._core(nodes[0], self._types[name]).input if not is_control(each)
        ]
        seen = set(map(_node_name, operands))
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
        if edge in self._row_of:
            return self._row_of[edge]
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
        if edge in self._row_of:  # As most are.
            return (self._row_of[edge],)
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
