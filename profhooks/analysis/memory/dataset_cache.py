"""Tells whether a dataset's `cache()` may be taking memory during a step."""

from __future__ import annotations

import re
from typing import NamedTuple

from profhooks.trace.graph import GraphInfo
from profhooks.trace.iterator_calls import calls_in_trace
from profhooks.trace.trace import Trace

# A cache that is full no longer asks the stages before it.
_FILLING = re.compile(r"MemoryCache(Impl)?::(?!MemoryCache)")
# A cache may hold its elements in a narrower type, or before they are cropped.
_BATCH_FACTOR = 5


class Cache(NamedTuple):
    source: str | None
    batch_bytes: int | None  # None if it was seen to fill. Otherwise the size of a batch is the only evidence.

    def may_explain(self, bytes_per_step: float) -> bool:
        batch_bytes = self.batch_bytes
        return batch_bytes is None or batch_bytes / _BATCH_FACTOR <= bytes_per_step <= batch_bytes * _BATCH_FACTOR


def filling_cache(trace: Trace) -> Cache | None:
    if trace.xplane and b"MemoryCache" not in trace.xplane.data:  # This spares most jobs a second reading.
        return None
    graph, table = trace.graph_info, trace.table
    lines = graph.once(_cache_lines) if graph and not graph.functions else []
    stages = trace.input_pipeline.stages if trace.input_pipeline else ()
    known = set(lines) or {stage.source for stage in stages if stage.iterator.startswith("MemoryCache")}
    source = known.pop() if len(known) == 1 else None
    calls = calls_in_trace(trace)
    if calls:
        return Cache(source, None) if any(_FILLING.search(call.path) for call in calls) else None
    if not lines:
        return None
    # A session's traces on TensorFlow 2 show nothing of the pipeline.
    batches = (output for index in table.rows_of_type("IteratorGetNext") for output in table.outputs(index))
    return Cache(source, sum(output.requested_bytes for output in batches))


def _cache_lines(graph: GraphInfo) -> list[str | None]:
    """One for each cache that has no file."""
    nodes = graph.nodes
    caches = (node for node in nodes.values() if node.op.startswith("CacheDataset") and len(node.input) > 1)
    return [
        graph.source_of(cache.name)
        for cache in caches
        for file in [nodes.get(cache.input[1])]
        if file is not None and file.op == "Const" and not any(file.attr["value"].tensor.string_val)
    ]
