"""Tells apart the models, and the jobs, whose traces share a folder."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from typing import Any, Hashable, Iterable, Sequence

from profhooks.trace.graph import VARIABLE_TYPES, GraphInfo
from profhooks.trace.job_log import JobLog
from profhooks.trace.trace import Trace


class Models:
    """Numbers the models of one train op from 0, as their graphs come. One that is unknown counts as the first."""

    def __init__(self, fetches: tuple[str, ...]) -> None:
        self._fetches = fetches
        self._by_graph: dict[GraphInfo, int] = {}
        self._by_shape: dict[bytes, int] = {}

    def number_of(self, graph: GraphInfo | None) -> int:
        if graph is None:
            return 0
        if not self._by_graph:  # Most jobs have one graph, which then need not be read.
            self._by_graph[graph] = 0
        if graph not in self._by_graph:
            shapes = self._by_shape
            for each in [graph] if shapes else [*self._by_graph, graph]:
                self._by_graph[each] = shapes.setdefault(_shape_of(each, self._fetches), len(shapes))
        return self._by_graph[graph]


def _shape_of(graph: GraphInfo, fetches: tuple[str, ...]) -> bytes:
    """Ignores names, which change when a model is built again, and ops that the fetches do not need."""
    nodes = graph.read_nodes()
    kinds: Counter[Hashable] = Counter()
    for node in _needed(nodes, fetches):
        # A function is traced again for each shape of its input, and is the same model.
        attribute = "shape" if node.op in VARIABLE_TYPES else "" if graph.functions else "_output_shapes"
        kinds[node.op, node.attr[attribute].SerializeToString() if attribute in node.attr else b""] += 1
    return hashlib.sha256(repr(sorted(map(repr, kinds.items()))).encode()).digest()


def _needed(nodes: dict[str, Any], fetches: Iterable[str]) -> list[Any]:
    waiting = [name for name in (fetch.partition(":")[0] for fetch in fetches) if name in nodes] or list(nodes)
    seen = set(waiting)
    while waiting:
        for text in nodes[waiting.pop()].input:
            name = text.lstrip("^").partition(":")[0]
            if name in nodes and name not in seen:
                seen.add(name)
                waiting.append(name)
    return [nodes[name] for name in seen]


def latest_traces(traces: Sequence[Trace], logs: Sequence[JobLog]) -> list[Trace]:
    """Those of each task's latest job, and of each train op's latest model."""
    starts_secs = {log.task: log.unix_time_secs for log in sorted(logs, key=lambda log: log.unix_time_secs)}
    kept = {id(trace) for trace in traces if trace.info.unix_time_secs is None}
    by_train_op: dict[Hashable, list[Trace]] = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: trace.info.unix_time_secs or 0):
        if id(trace) not in kept and (trace.info.unix_time_secs or 0) >= starts_secs.get(trace.task, 0):
            own = by_train_op[trace.fetches, trace.task]
            # With no log, a new job shows by going back to an earlier step.
            if own and trace.task not in starts_secs and trace.step is not None and trace.step <= (own[-1].step or -1):
                own.clear()
            own.append(trace)
    for own in by_train_op.values():
        numbers = list(map(Models(own[0].fetches).number_of, (trace.graph_info for trace in own)))
        kept.update(id(trace) for trace, number in zip(own, numbers) if number == numbers[-1])
    return [trace for trace in traces if id(trace) in kept]
