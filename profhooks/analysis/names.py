"""What an op's name and type say about its part in the model."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from typing import Iterable

from profhooks.trace.gradients import in_gradient_scope
from profhooks.trace.graph import GraphInfo

FORWARD, BACKWARD, UPDATE, INPUT = "forward", "backward", "update", "input"
NO_SCOPE = "(no scope)"

_INPUT_TYPE = re.compile(
    r"IteratorGetNext|MultiDeviceIteratorGetNext|QueueDequeue|ReaderRead|Unstage|(Ordered)?MapUnstage|BarrierTakeMany"
)
_UPDATE_TYPE = re.compile(r"(Resource)?(Sparse)?Apply")
_SUMMARY_TYPE = re.compile(r".*Summary(V\d)?")


@functools.lru_cache(maxsize=4096)
def is_input_type(op_type: str) -> bool:
    return _INPUT_TYPE.match(op_type) is not None


@functools.lru_cache(maxsize=4096)
def is_update_type(op_type: str) -> bool:
    return _UPDATE_TYPE.match(op_type) is not None


@functools.lru_cache(maxsize=4096)
def is_summary_type(op_type: str) -> bool:
    return _SUMMARY_TYPE.fullmatch(op_type) is not None


def waits_for_input(name: str, op_type: str) -> bool:
    # SyncReplicasOptimizer waits for the other workers on a queue of its own.
    return is_input_type(op_type) and "sync_token_q" not in name


def phase_of(name: str, op_type: str) -> str:
    if waits_for_input(name, op_type) or name.startswith("tf.data/"):
        return INPUT
    if is_update_type(op_type) or "/update_" in name:
        return UPDATE
    return BACKWARD if in_gradient_scope(name) else FORWARD


def totals_by_scope(amounts: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Each name scope's total, those inside it included."""
    direct: dict[str, int] = defaultdict(int)
    for name, amount in amounts:
        direct[name.rpartition("/")[0]] += amount
    totals: dict[str, int] = defaultdict(int)
    for scope, amount in direct.items():
        if not scope:
            totals[NO_SCOPE] += amount
        while scope:
            totals[scope] += amount
            scope = scope.rpartition("/")[0]
    return totals


def largest_first(totals: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(totals.items(), key=lambda item: (-item[1], item[0]))


def sources_of(ops: Iterable[str], graph: GraphInfo | None) -> dict[str, str | None]:
    return {op: graph.source_of(op) for op in ops} if graph else {}
