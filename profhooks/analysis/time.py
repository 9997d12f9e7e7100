"""`analyze_time`: where one step's time goes."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from profhooks.analysis import names
from profhooks.analysis.critical_path import CriticalPath, critical_path
from profhooks.analysis.findings import TINY_OP_US, Symptom, Symptoms, diagnose
from profhooks.analysis.flops import flops_of, has_flops
from profhooks.analysis.intervals import alone_us, covered_us
from profhooks.analysis.result import NOT_IN_JSON, Finding, Result
from profhooks.analysis.work import work_of
from profhooks.trace import labels
from profhooks.trace.runs import COPY, KERNEL, OP, Run, copied_bytes
from profhooks.trace.trace import Trace, require_trace

_BOOKKEEPING_TYPES = frozenset({"NoOp", "Const", "Identity", "_Arg", "_Retval", "VarHandleOp", "VariableV2"})


class OpTime(NamedTuple):
    name: str
    type: str
    device: str
    count: int  # type: ignore[assignment]
    total_us: int | None  # On a GPU, its kernels' time.
    dispatch_us: int | None  # On a GPU, the host's time to launch them.
    phase: str
    source: str | None
    flops: int | None
    flops_per_sec: float | None


class TimeTotal(NamedTuple):
    name: str
    total_us: int


class DeviceTime(NamedTuple):
    name: str
    busy_us: int | None
    busy_share: float | None
    idle_share: float | None


class Transfer(NamedTuple):
    name: str
    type: str
    device: str
    route: str
    count: int  # type: ignore[assignment]
    total_us: int
    bytes: int | None


@dataclass(frozen=True)
class TimeAnalysis(Result):
    step: int | None
    task: str | None
    fetches: tuple[str, ...]
    wall_us: int  # From the first op's start to the last one's end.
    run_wall_us: int | None
    untraced_step_us: int | None
    examples_per_sec: float | None
    uncovered_us: int  # No op, kernel or copy was under way.
    input_wait_us: int  # Only input ops were under way.
    transfer_wait_us: int  # Only copies were under way.
    gpu_kernels: int | None
    gpu_kernel_us: int | None
    devices: tuple[DeviceTime, ...]
    ops: tuple[OpTime, ...] = field(repr=False)  # Slowest first.
    by_type: tuple[TimeTotal, ...] = field(repr=False)
    by_scope: tuple[TimeTotal, ...] = field(repr=False)
    by_phase: tuple[TimeTotal, ...]
    transfers: tuple[Transfer, ...] = field(repr=False)
    critical_path: CriticalPath
    parameters: int | None
    flops: int | None
    flops_per_sec: float | None
    warnings: tuple[str, ...]
    symptoms: Symptoms = field(repr=False, metadata=NOT_IN_JSON)
    findings: tuple[Finding, ...] = field(default=(), metadata=NOT_IN_JSON)


def analyze_time(trace: Trace) -> TimeAnalysis:
    """Time by op, type, scope and device, the critical path, and findings. An unknown figure is None."""
    decoded, work = require_trace(trace).decoded, work_of(trace)
    runs, wall_us = decoded.runs, decoded.wall_us
    kernels = [run for run in runs if run.kind == KERNEL]
    copies = [run for run in runs if run.kind == COPY]
    ran_on_gpu = any(run.kind == OP and run.device in work.gpu_devices and run.name != "_SOURCE" for run in runs)
    kernels_known = decoded.has_stream_rows or not ran_on_gpu

    inputs, computing = [], []
    for run in runs:
        if run.kind == OP and names.waits_for_input(run.name, run.type):
            inputs.append(run)
        elif run.kind == KERNEL or (run.kind == OP and not (kernels_known and run.device in work.gpu_devices)):
            computing.append(run)
    # A copy between tasks is timed from its request, so it may be waiting for the input too.
    active = sorted(computing + inputs, key=lambda run: run.start_us)

    ops = _op_times(trace, kernels_known)
    timed = [(op, op.total_us) for op in ops if op.total_us is not None]
    by_type: dict[str, int] = defaultdict(int)
    by_phase: dict[str, int] = defaultdict(int)
    for op, total_us in timed:
        by_type[op.type] += total_us
        by_phase[op.phase] += total_us
    counted = [op.flops for op in ops if has_flops(op.type)]
    flops = sum(filter(None, counted)) if counted and None not in counted else None
    transfers = _transfers(copies)
    input_wait_us, transfer_wait_us = alone_us(inputs, computing), alone_us(copies, active)

    analysis = TimeAnalysis(
        step=trace.step,
        task=trace.task,
        fetches=trace.fetches,
        wall_us=wall_us,
        run_wall_us=trace.info.run_wall_us,
        untraced_step_us=trace.info.untraced_step_us,
        examples_per_sec=trace.info.examples_per_sec,
        uncovered_us=wall_us - covered_us(run for run in runs if run.kind in (OP, KERNEL, COPY)),
        input_wait_us=input_wait_us,
        transfer_wait_us=transfer_wait_us,
        gpu_kernels=len(kernels) if kernels_known else None,
        gpu_kernel_us=sum(kernel.duration_us for kernel in kernels) if kernels_known else None,
        devices=_devices(trace, computing, kernels_known),
        ops=ops,
        by_type=_totals(by_type),
        by_scope=_totals(names.totals_by_scope((op.name, total_us) for op, total_us in timed)),
        by_phase=_totals(by_phase),
        transfers=transfers,
        critical_path=critical_path(trace),
        parameters=_parameters(trace),
        flops=flops,
        flops_per_sec=_rate(flops, wall_us),
        warnings=_warnings(trace, ran_on_gpu, bool(kernels)),
        symptoms=Symptoms(
            step=trace.step,
            task=trace.task,
            wall_us=wall_us,
            input_wait=Symptom(input_wait_us, tuple(op.name for op in ops if op.phase == names.INPUT)[:3]),
            transfer_wait=Symptom(transfer_wait_us, tuple(transfer.name for transfer in transfers[:3])),
            transfer_bytes=sum(transfer.bytes or 0 for transfer in transfers),
            cpu_work=_cpu_work(ops, computing, kernels),
            tiny_runs=sum(1 for us in work.durations_us if us is not None and us < TINY_OP_US),
            large_work_us=covered_us(
                run for run in runs if run.kind in (OP, KERNEL, COPY) and run.duration_us >= TINY_OP_US
            ),
            slowest=next((Symptom(us, (op.name,)) for op, us in timed if op.phase != names.INPUT), Symptom(0, ())),
            op_time_us=sum(by_type.values()),
        ),
    )
    return dataclasses.replace(analysis, findings=tuple(diagnose([analysis.symptoms])))


def _totals(totals: dict[str, int]) -> tuple[TimeTotal, ...]:
    return tuple(TimeTotal(*item) for item in names.largest_first(totals))


def _rate(flops: int | None, duration_us: int | None) -> float | None:
    return flops * 1e6 / duration_us if flops is not None and duration_us else None


def _op_times(trace: Trace, kernels_known: bool) -> tuple[OpTime, ...]:
    runs, work, graph = trace.decoded.runs, work_of(trace), trace.graph_info
    grouped: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        if run.kind == OP or (run.kind == KERNEL and index not in work.dispatch_of):
            grouped[run.name, run.device].append(index)
    ops = []
    for (name, device), indexes in grouped.items():
        first = runs[indexes[0]]
        total_us: int | None = sum([runs[index].duration_us for index in indexes])
        dispatch_us = flops = None
        if device in work.gpu_devices and first.kind == OP:
            dispatch_us = total_us
            total_us = sum(work.durations_us[index] or 0 for index in indexes) if kernels_known else None
        if has_flops(first.type):
            counts = [flops_of(trace, index) for index in indexes]
            flops = None if None in counts else sum(filter(None, counts))
        source = names.source_of(name, graph.sources) if graph else None
        phase = names.phase_of(name, first.type)
        rate = _rate(flops, total_us)
        ops.append(OpTime(name, first.type, device, len(indexes), total_us, dispatch_us, phase, source, flops, rate))
    ops.sort(key=lambda op: (op.total_us is None, -(op.total_us or 0), -(op.dispatch_us or 0)))
    return tuple(ops)


def _devices(trace: Trace, computing: list[Run], kernels_known: bool) -> tuple[DeviceTime, ...]:
    wall_us = trace.decoded.wall_us
    devices = []
    for device in sorted({run.device for run in trace.decoded.runs if run.kind in (OP, KERNEL)}):
        is_known = kernels_known or not labels.is_gpu(device)
        busy_us = covered_us(run for run in computing if run.device == device) if is_known else None
        share = busy_us / wall_us if busy_us is not None and wall_us else None
        devices.append(DeviceTime(device, busy_us, share, None if share is None else 1 - share))
    return tuple(devices)


def _transfers(copies: list[Run]) -> tuple[Transfer, ...]:
    grouped: dict[tuple[str, str, str, str], list[Run]] = defaultdict(list)
    for copy in copies:
        if copy.type != "Memset":
            device = labels.short_device(copy.device)
            direction = copy.type[len("Memcpy") :] or "copy"
            route = f"{copy.stream[5:]} to {device}" if copy.type == "RecvTensor" else f"{direction} on {device}"
            grouped[copy.name, copy.type, copy.device, route].append(copy)
    transfers = []
    for key, same in grouped.items():
        sizes = [copied_bytes(copy) for copy in same]
        total_bytes = None if None in sizes else sum(filter(None, sizes))
        transfers.append(Transfer(*key, len(same), sum(copy.duration_us for copy in same), total_bytes))
    return tuple(sorted(transfers, key=lambda transfer: -transfer.total_us))


def _cpu_work(ops: tuple[OpTime, ...], computing: list[Run], kernels: list[Run]) -> Symptom:
    """The time in which CPU ops run and their own task's GPUs stand idle."""
    tasks = {labels.split_device(device)[0] for device in {kernel.device for kernel in kernels}}
    if not tasks:
        return Symptom(0, ())
    devices = {device: labels.split_device(device) for device in {op.device for op in ops}}
    cpus = {device for device, (task, kind, _) in devices.items() if kind == "CPU" and task in tasks}
    on_cpu = [run for run in computing if run.device in cpus and run.type not in _BOOKKEEPING_TYPES]
    ran = {run.name for run in on_cpu}
    return Symptom(alone_us(on_cpu, kernels), tuple(op.name for op in ops if op.name in ran)[:3])


def _parameters(trace: Trace) -> int | None:
    variables = trace.graph_info.variables if trace.graph_info else None
    if variables is None or any(variable.trainable is None for variable in variables):
        return None
    counts = [variable.elements for variable in variables if variable.trainable]
    return None if None in counts else sum(filter(None, counts))


def _warnings(trace: Trace, ran_on_gpu: bool, has_kernels: bool) -> tuple[str, ...]:
    warnings = trace.decoded.warnings + [note for note in trace.info.notes if "memory" not in note]
    if ran_on_gpu and not trace.decoded.has_stream_rows:
        warnings.append(
            "Ops ran on a GPU, but the trace has no kernel rows, so their time is unknown. "
            "CUPTI was missing or the level was below FULL_TRACE; put libcupti on LD_LIBRARY_PATH."
        )
    elif ran_on_gpu and not has_kernels:
        warnings.append(
            "The GPU's streams show copies but no kernel rows: its ops launched none, or CUPTI missed them."
        )
    return tuple(warnings)
