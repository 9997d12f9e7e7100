"""An XPlane's events to a table."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from typing import Iterator

from profhooks.trace import labels
from profhooks.trace.devices import LOCAL_TASK
from profhooks.trace.entries import Entries, Entry
from profhooks.trace.rows import COPY, KERNEL, OP, OTHER, UNKNOWN_TYPE, WAIT_TYPES
from profhooks.trace.table import Table
from profhooks.trace.xplane.events import Event
from profhooks.trace.xplane.memory import add_memory, events_by_allocator

_NO_EDGES = "TensorFlow 2's profiler records no graph edges, so the critical path and FLOPs are unknown."
_NO_MEMORY = (
    "The allocator sent TensorFlow 2's profiler no events, so memory is unknown. "
    "On a CPU, set TF_CPU_ALLOCATOR_USE_BFC=true."
)
_XLA = "Ops inside an XLA cluster are unknown: each cluster shows as one op."

_CPU, _HOST = f"{LOCAL_TASK}/device:CPU:0", "/host:CPU"
_OP_EVENT = re.compile(r"([^: ]+):([A-Za-z_][\w<>]*)")
_EAGER_EVENT = re.compile(r"EagerLocalExecute: ([A-Za-z]\w*)")
_WAIT_EVENT = "IteratorGetNextOp::DoCompute"
_ASYNC_START, _ASYNC_DONE = "ExecutorState::ProcessAsync::Start", "ExecutorState::ProcessAsync::Done"


def decode(events: list[Event]) -> Table:
    on_host = [event for event in events if not event.gpu]
    on_gpus = [_gpu_entry(event) for event in events if event.gpu]
    listed = [*_executor_entries(on_host), *_asynchronous_ops(on_host)]
    ops = [entry for entry in listed if entry.device != _HOST]
    ops += _unlisted_ops(on_host, ops)
    others = [entry for entry in listed if entry.device == _HOST] + on_gpus
    # The host's events do not say where an op was placed, but its kernels do.
    gpu_of = {entry.name: LOCAL_TASK + entry.device for entry in on_gpus if entry.kind == KERNEL}
    for op in ops:
        op.device = gpu_of.get(op.name, _CPU)

    memory = events_by_allocator(events)
    for allocator, own_events in memory.items() if ops or others else ():
        ops.append(add_memory(ops, allocator, own_events, min(entry.start_us for entry in ops + others)))
    op_devices = list(dict.fromkeys(op.device for op in ops))
    for entry in on_gpus:
        if LOCAL_TASK + entry.device in op_devices:
            entry.device = LOCAL_TASK + entry.device

    entries = Entries(sorted(ops, key=lambda op: op_devices.index(op.device)) + others)
    return Table(
        entries.columns(),
        entries,
        has_gpu_streams=bool(on_gpus),
        notes=(_NO_EDGES, _XLA) if any(map(_ran_xla, events)) else (_NO_EDGES,),
        memory_notes=() if memory else (_NO_MEMORY,),
    )


def _ran_xla(event: Event) -> bool:
    is_compiled_call = str(event.stats.get("tf_function_call", "")).endswith("-xla")
    return is_compiled_call or "hlo_op" in event.stats or event.name.endswith((":_XlaRun", ":XlaLaunch"))


def _gpu_entry(event: Event) -> Entry:
    op = str(event.stats.get("tf_op", "")) or event.name
    copy = event.stats.get("memcpy_details", event.stats.get("memset_details"))
    where = event.gpu, event.start_ns, event.end_ns, event.line
    copy_type = labels.copy_type(event.name)
    if copy is None and copy_type is None:
        name, op_type = labels.parse_op(op)
        return Entry(KERNEL, name, op_type, *where, description=event.name)
    text = str(copy or event.name)
    name, size = labels.copied_tensor(op, text), labels.parse_copy_bytes(text)
    return Entry(COPY, name, copy_type or "Memcpy", *where, description=text, copied_bytes=size)


def _op(name: str, op_type: str, start_ns: int, end_ns: int, thread: str) -> Entry:
    return Entry(OTHER if op_type in WAIT_TYPES else OP, name, op_type, _CPU, start_ns, end_ns, thread=thread)


def _executor_entries(events: list[Event]) -> Iterator[Entry]:
    """The model's ops. Those of the input pipeline work beside the step, and are put on the host."""
    runs = (e for e in events if e.name in ("FunctionRun", "SessionRun") and not e.line.startswith("tf_data"))
    own_run_ids = {event.stats.get("id") for event in runs}
    asynchronous = {event.stats.get("name") for event in events if event.name == _ASYNC_DONE}
    run_id_on: dict[str, object] = {}  # By thread.
    for event in events:
        match, thread = _OP_EVENT.fullmatch(event.name), event.line
        if event.name == "ExecutorState::Process":
            run_id_on[thread] = event.stats.get("id")
        elif match and match.group(1) not in asynchronous:
            (name, op_type), times_ns = match.groups(), (event.start_ns, event.end_ns)
            run_id = run_id_on.get(thread) if own_run_ids and thread.startswith("tf_") else None
            if thread.startswith("tf_data") or (run_id is not None and run_id not in own_run_ids):
                yield Entry(OTHER, f"tf.data/{name}", labels.leading_type(op_type), _HOST, *times_ns, thread=thread)
            else:
                yield _op(name, op_type if op_type.isidentifier() else "Function", *times_ns, thread)


def _asynchronous_ops(events: list[Event]) -> Iterator[Entry]:
    """These, such as waiting for input, have an event at each end and none between."""
    starts: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        name = str(event.stats.get("name", ""))
        if event.name == _ASYNC_START:
            starts[name].append(event)
        elif event.name == _ASYNC_DONE and starts[name]:
            start = starts[name].pop(0)
            yield _op(
                name, str(event.stats.get("kernel_type", UNKNOWN_TYPE)), start.start_ns, event.start_ns, start.line
            )


def _unlisted_ops(events: list[Event], listed: list[Entry]) -> list[Entry]:
    """An eager op, and on some versions the wait for input, has no event of the usual kind."""
    starts_ns = sorted(op.start_ns for op in listed)
    waits = [op for op in listed if op.type.startswith("IteratorGetNext")]
    found = []
    for event in events:
        eager = _EAGER_EVENT.fullmatch(event.name)
        op_type = eager.group(1) if eager else "IteratorGetNext" if event.name == _WAIT_EVENT else None
        if not op_type or (eager and event.line.startswith("tf_")):
            continue
        op = _op(op_type, op_type, event.start_ns, event.end_ns, event.line)
        if op_type.startswith("IteratorGetNext"):
            if not any(wait.start_ns <= op.end_ns and op.start_ns <= wait.end_ns for wait in waits):
                waits.append(op)
                found.append(op)
        elif bisect.bisect_left(starts_ns, op.start_ns) >= bisect.bisect_right(starts_ns, op.end_ns):
            found.append(op)
    return found
