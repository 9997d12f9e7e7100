"""Converts the XPlane that TensorFlow 2's profiler writes into a RunMetadata."""

from __future__ import annotations

import bisect
import importlib
import re
from collections import defaultdict
from typing import Any, Iterator, NamedTuple

from tensorboard.compat.proto import config_pb2

from profhooks.trace.trace import RunInfo, Trace, TraceError, row_count

NO_EDGES = "TensorFlow 2's profiler records no graph edges, so the critical path and FLOPs are unknown."
_NO_MEMORY = (
    "The allocator sent TensorFlow 2's profiler no events, so memory is unknown. "
    "On a CPU, set TF_CPU_ALLOCATOR_USE_BFC=true."
)
_XLA = "Ops inside an XLA cluster are unknown: each cluster shows as one op."

_TASK = "/job:localhost/replica:0/task:0"
_START = re.compile(
    rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f](\x08[\x80-\xff]{0,9}[\x00-\x7f])?\x12.(/host:|/device:|Task Env)", re.S
)
_OP_EVENT = re.compile(r"([^: ]+):([A-Za-z_][\w<>]*)")
_EAGER_EVENT = re.compile(r"EagerLocalExecute: ([A-Za-z]\w*)")
_WAIT_EVENT = "IteratorGetNextOp::DoCompute"
_ASYNC_START, _ASYNC_DONE = "ExecutorState::ProcessAsync::Start", "ExecutorState::ProcessAsync::Done"
_PROTO_MODULES = ("tensorflow.tsl.profiler.protobuf", "tensorflow.core.profiler.protobuf", "tsl.profiler.protobuf")


class _Event(NamedTuple):
    start_ns: int
    duration_ns: int
    name: str
    stats: dict[str, Any]
    device: str  # Empty on the host.
    thread: str


class _Span(NamedTuple):
    name: str
    type: str
    start_ns: int
    end_ns: int


def is_xplane(head: bytes) -> bool:
    return _START.match(head) is not None


def read_traces(data: bytes) -> list[Trace]:
    """One trace for each step that the profile marks, or else one for all of it."""
    events = _read_events(data)
    starts_ns = [event.start_ns for event in events]
    spans: list[tuple[int | None, list[_Event]]] = []
    for mark in events:
        if isinstance(mark.stats.get("step_num"), int):
            first, last = (
                bisect.bisect_left(starts_ns, at) for at in (mark.start_ns, mark.start_ns + mark.duration_ns)
            )
            spans.append((mark.stats["step_num"], events[first:last]))
    for candidates in (spans, [(None, events)]):
        traces = [_to_trace(span, step) for step, span in candidates]
        traces = [trace for trace in traces if row_count(trace.run_metadata)]
        if traces:
            return traces
    raise TraceError("it is an XPlane in which no op ran; profile a step that runs TensorFlow ops")


def read_step(data: bytes, step: int | None) -> Trace:
    return _to_trace(_read_events(data), step)


def _xspace_class() -> Any:
    for package in _PROTO_MODULES:
        try:
            return importlib.import_module(package + ".xplane_pb2").XSpace
        except ImportError:
            continue
    raise TraceError("it is an XPlane file, and reading one needs TensorFlow 2's protos; install tensorflow")


def _read_events(data: bytes) -> list[_Event]:
    space = _xspace_class().FromString(data)
    epoch_ns = 0
    for plane in space.planes:
        names = {key: value.name for key, value in plane.stat_metadata.items()}
        epoch_ns = _stats(plane.stats, names).get("profile_start_time", epoch_ns)
    events = []
    for plane in space.planes:
        is_gpu = plane.name.startswith("/device:GPU:")
        names = {key: value.name for key, value in plane.stat_metadata.items()}
        event_names = {key: value.name for key, value in plane.event_metadata.items()}
        for line in plane.lines:
            if not (line.name.startswith("Stream") if is_gpu else plane.name.startswith("/host:")):
                continue
            base_ns = line.timestamp_ns + (epoch_ns if line.timestamp_ns < epoch_ns // 2 else 0)
            device = f"{plane.name}/stream:{line.id}" if is_gpu else ""
            for event in line.events:
                name = event_names.get(event.metadata_id, "")
                if not name.startswith("Threadpool"):
                    start_ns = base_ns + event.offset_ps // 1000
                    events.append(
                        _Event(start_ns, event.duration_ps // 1000, name, _stats(event.stats, names), device, line.name)
                    )
    return sorted(events, key=lambda event: event.start_ns)


def _stats(stats: Any, names: dict[int, str]) -> dict[str, Any]:
    values = {}
    for stat in stats:
        field = stat.WhichOneof("value")
        if field:
            value = getattr(stat, field)
            values[names.get(stat.metadata_id, "")] = names.get(value, "") if field == "ref_value" else value
    return values


class _Builder:
    """A RunMetadata under construction."""

    def __init__(self) -> None:
        self.run_metadata = config_pb2.RunMetadata()
        self._rows: dict[str, Any] = {}
        self._starts_ns: dict[str, list[int]] = defaultdict(list)
        self._ops: dict[str, list[Any]] = defaultdict(list)

    def add_row(self, device: str, name: str, label: str, start_ns: int, end_ns: int) -> Any:
        if device not in self._rows:
            self._rows[device] = self.run_metadata.step_stats.dev_stats.add(device=device)
        duration_us = end_ns // 1000 - start_ns // 1000
        return self._rows[device].node_stats.add(
            node_name=name,
            timeline_label=label,
            all_start_micros=start_ns // 1000,
            op_end_rel_micros=duration_us,
            all_end_rel_micros=duration_us,
        )

    def add_op(self, device: str, name: str, op_type: str, start_ns: int, end_ns: int) -> Any:
        node = self.add_row(f"{_TASK}{device}", name, f"{name} = {op_type}()", start_ns, end_ns)
        position = bisect.bisect(self._starts_ns[name], start_ns)
        self._starts_ns[name].insert(position, start_ns)
        self._ops[name].insert(position, node)
        return node

    def op_at(self, name: str, time_ns: int) -> Any:
        earlier = bisect.bisect(self._starts_ns[name], time_ns)
        return self._ops[name][earlier - 1] if earlier else None


def _to_trace(events: list[_Event], step: int | None) -> Trace:
    builder = _Builder()
    _add_host_ops(builder, events, _add_gpu_rows(builder, events))
    memory = [event for event in events if event.name in ("MemoryAllocation", "MemoryDeallocation")]
    if row_count(builder.run_metadata):
        for allocator in dict.fromkeys(event.stats.get("allocator_name", "") for event in memory):
            _add_memory(builder, allocator, [e for e in memory if e.stats.get("allocator_name", "") == allocator])
    uses_xla = any(_ran_xla(event) for event in events)
    trace = Trace(builder.run_metadata, step)
    trace.info = RunInfo(
        notes=(NO_EDGES, _XLA) if uses_xla else (NO_EDGES,), memory_notes=() if memory else (_NO_MEMORY,)
    )
    return trace


def _ran_xla(event: _Event) -> bool:
    is_compiled_call = str(event.stats.get("tf_function_call", "")).endswith("-xla")
    return is_compiled_call or "hlo_op" in event.stats or event.name.endswith((":_XlaRun", ":XlaLaunch"))


def _add_gpu_rows(builder: _Builder, events: list[_Event]) -> dict[str, str]:
    """Adds kernels and copies. Returns the GPU of each op that launched a kernel."""
    gpus = {}
    for event in events:
        if not event.device:
            continue
        end_ns = event.start_ns + event.duration_ns
        copy = event.stats.get("memcpy_details", event.stats.get("memset_details"))
        op = str(event.stats.get("tf_op", ""))
        if copy is not None:
            builder.add_row(event.device, f"{op}:{event.name}".lstrip(":"), str(copy), event.start_ns, end_ns)
        else:
            builder.add_row(event.device, op or event.name, event.name, event.start_ns, end_ns)
            gpus[op.partition(":")[0]] = event.device.rpartition("/")[0]
    return gpus


def _add_host_ops(builder: _Builder, events: list[_Event], gpus: dict[str, str]) -> None:
    spans = [*_executor_ops(builder, [event for event in events if not event.device]), *_asynchronous_ops(events)]
    starts_ns = sorted(span.start_ns for span in spans)
    # An eager op, and on some versions the wait for input, has no event of the usual kind.
    for event in events:
        eager = _EAGER_EVENT.fullmatch(event.name)
        op_type = eager.group(1) if eager else "IteratorGetNext" if event.name == _WAIT_EVENT else None
        if op_type and not (eager and event.thread.startswith("tf_")):
            end_ns = event.start_ns + event.duration_ns
            is_listed = bisect.bisect_left(starts_ns, event.start_ns) < bisect.bisect_right(starts_ns, end_ns)
            if op_type.startswith("IteratorGetNext"):
                waits = (span for span in spans if span.type.startswith("IteratorGetNext"))
                is_listed = any(span.start_ns <= end_ns and event.start_ns <= span.end_ns for span in waits)
            if not is_listed:
                spans.append(_Span(op_type, op_type, event.start_ns, end_ns))
    for span in spans:
        builder.add_op(gpus.get(span.name, "/device:CPU:0"), *span)


def _executor_ops(builder: _Builder, events: list[_Event]) -> Iterator[_Span]:
    """The model's ops. Those of the input pipeline run beside the step, and go on the host's row."""
    runs = (e for e in events if e.name in ("FunctionRun", "SessionRun") and not e.thread.startswith("tf_data"))
    own_steps = {event.stats.get("id") for event in runs}
    asynchronous = {event.stats.get("name") for event in events if event.name == _ASYNC_DONE}
    step_on: dict[str, Any] = {}
    for event in events:
        op = _OP_EVENT.fullmatch(event.name)
        if event.name == "ExecutorState::Process":
            step_on[event.thread] = event.stats.get("id")
        elif op and op.group(1) not in asynchronous:
            end_ns = event.start_ns + event.duration_ns
            step = step_on.get(event.thread) if own_steps and event.thread.startswith("tf_") else None
            if event.thread.startswith("tf_data") or (step is not None and step not in own_steps):
                builder.add_row("/host:CPU", f"tf.data/{event.name}", "", event.start_ns, end_ns)
            else:
                yield _Span(
                    op.group(1), op.group(2) if op.group(2).isidentifier() else "Function", event.start_ns, end_ns
                )


def _asynchronous_ops(events: list[_Event]) -> Iterator[_Span]:
    """These, such as waiting for input, have an event at each end and none between."""
    waiting_since_ns: dict[str, list[int]] = defaultdict(list)
    for event in events:
        name = str(event.stats.get("name", ""))
        if event.name == _ASYNC_START:
            waiting_since_ns[name].append(event.start_ns)
        elif event.name == _ASYNC_DONE and waiting_since_ns[name]:
            yield _Span(
                name, str(event.stats.get("kernel_type", "unknown")), waiting_since_ns[name].pop(0), event.start_ns
            )


def _add_memory(builder: _Builder, allocator: str, events: list[_Event]) -> None:
    """Gives each op its allocations. `_SOURCE` holds the starting level and what no op accounts for."""
    gpu = re.match(r"GPU_(\d+)_", allocator)
    device = f"/device:GPU:{gpu.group(1)}" if gpu else "/device:CPU:0"
    rows = builder.run_metadata.step_stats.dev_stats
    before_ns = (
        min(events[0].start_ns, min(node.all_start_micros for row in rows for node in row.node_stats) * 1000) - 1000
    )
    source = builder.add_op(device, "_SOURCE", "NoOp", before_ns, before_ns)
    unowned = source.memory.add(allocator_name=allocator)
    holders: dict[int, Any] = {}
    time_us, was_allocation = 0, False
    for event in events:
        stats = event.stats
        is_allocation = event.name == "MemoryAllocation"
        delta_bytes = stats.get("allocation_bytes", 0) * (1 if is_allocation else -1)
        if event is events[0]:
            unowned.allocator_bytes_in_use = stats.get("bytes_allocated", 0) - delta_bytes
        # Records hold microseconds and are replayed frees first, so a later free needs a later time.
        time_us = max(event.start_ns // 1000, time_us + (was_allocation and not is_allocation))
        was_allocation = is_allocation
        if is_allocation:
            node = builder.op_at(str(stats.get("tf_op", "")), event.start_ns)
            memory = unowned if node is None else _memory_of(node, allocator)
            holders[stats.get("addr", 0)] = memory
            if node is not None and stats.get("region_type") == "output":
                _describe_output(node, allocator, stats)
        else:
            memory = holders.pop(stats.get("addr", 0), unowned)
        memory.allocation_records.add(alloc_micros=time_us, alloc_bytes=delta_bytes)


def _memory_of(node: Any, allocator: str) -> Any:
    for memory in node.memory:
        if memory.allocator_name == allocator:
            return memory
    return node.memory.add(allocator_name=allocator)


def _describe_output(node: Any, allocator: str, stats: dict[str, Any]) -> None:
    tensor = node.output.add(slot=len(node.output)).tensor_description
    tensor.dtype = stats.get("data_type", 0)
    if "shape" in stats:
        tensor.shape.SetInParent()
        for size in re.findall(r"\d+", str(stats["shape"])):
            tensor.shape.dim.add(size=int(size))
    memory = tensor.allocation_description
    memory.allocator_name = allocator
    memory.requested_bytes = stats.get("requested_bytes", 0)
    memory.allocated_bytes = stats.get("allocation_bytes", 0)
