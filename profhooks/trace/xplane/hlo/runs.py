"""Shares the host's events out between the runs of XLA clusters."""

from __future__ import annotations

import re
from collections import deque
from typing import NamedTuple

from profhooks.trace.devices import LOCAL_TASK
from profhooks.trace.entries import Entry
from profhooks.trace.rows import CLUSTER_TYPES, OP, XLA_DISPATCH_TYPE
from profhooks.trace.xplane.events import Event
from profhooks.trace.xplane.memory import ALLOCATION

# Only a compiled function runs as one op under its own name. Its numbers change each time that it is traced.
FUNCTION = re.compile(r"(__(?:inference|forward)_.*?)(?:_\d+)+")
CALL_TYPES = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
_UNMARKED_THREAD = "host_executor"  # On TensorFlow 2.15, HLO ops run here and have only a name.
_UNSIGNED = "(null)"


class Run(NamedTuple):
    """One run of what may be a cluster."""

    op: Entry
    events: list[Event]  # Of HLO ops on the CPU.
    allocations: list[Event]


def runs_of(ops: list[Entry], events: list[Event]) -> list[Run]:
    calls = (op for op in ops if op.type in CLUSTER_TYPES or op.type in CALL_TYPES or FUNCTION.fullmatch(op.name))
    runs = [Run(op, [], []) for op in sorted(calls, key=lambda op: op.start_ns)]
    to_come = deque(runs)
    under_way: list[Run] = []
    run_of: dict[object, Run] = {}  # By program: clusters can run side by side.
    unclaimed: list[Event] = []
    for event in events:
        is_allocation = event.name == ALLOCATION
        if not (is_allocation or _is_hlo_op(event)):
            continue
        while to_come and to_come[0].op.start_ns <= event.start_ns:
            under_way.append(to_come.popleft())
        under_way = [run for run in under_way if event.start_ns <= run.op.end_ns]
        if is_allocation:
            owners = [run for run in under_way if _allocated(run.op, event)]
            (owners[-1].allocations if owners else unclaimed).append(event)
            continue
        if not under_way:
            runs.append(_lost_run(event, events, unclaimed))
            under_way, unclaimed = runs[-1:], []
        program_id = event.stats.get("program_id")
        run = run_of.get(program_id) if program_id is not None else under_way[-1]
        if run is None or run.op.end_ns < event.start_ns:
            run = run_of[program_id] = ([each for each in under_way if not each.events] or under_way)[-1]
        run.events.append(event)
    return runs


def _lost_run(first: Event, events: list[Event], allocations: list[Event]) -> Run:
    """A cluster's own event is lost if the profiler stops before its thread has wound up."""
    end_ns = max(event.end_ns for event in events)
    op = Entry(OP, "(XLA cluster)", XLA_DISPATCH_TYPE, f"{LOCAL_TASK}/device:CPU:0", first.start_ns, end_ns)
    op.thread = first.line
    return Run(op, [], [event for event in allocations if event.stats.get("tf_op", _UNSIGNED) == _UNSIGNED])


def _allocated(op: Entry, event: Event) -> bool:
    name = event.stats.get("tf_op", _UNSIGNED)  # An asynchronous op does not sign its allocations.
    return name == op.name or (name == _UNSIGNED and event.line == op.thread)


def _is_hlo_op(event: Event) -> bool:
    is_unmarked = event.line.startswith(_UNMARKED_THREAD) and not event.stats and ":" not in event.name
    return is_unmarked or event.stats.get("hlo_op") == event.name  # A call to a GPU's driver may name one too.
