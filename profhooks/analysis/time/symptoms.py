"""The few figures that findings rest on. Cheap enough to compute inside a running job."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable, NamedTuple

from profhooks.analysis import names
from profhooks.analysis.time.intervals import alone_us, covered_us
from profhooks.analysis.time.work import work_of
from profhooks.trace import labels
from profhooks.trace.runs import COPY, KERNEL, OP, Run
from profhooks.trace.trace import Trace

TINY_OP_US = 50
_BOOKKEEPING_TYPES = frozenset({"NoOp", "Const", "Identity", "_Arg", "_Retval", "VarHandleOp", "VariableV2"})


class Symptom(NamedTuple):
    duration_us: int
    ops: tuple[str, ...]  # The chief culprits.


class Symptoms(NamedTuple):
    step: int | None
    task: str | None
    wall_us: int
    input_wait: Symptom  # Only input ops were under way.
    transfer_wait: Symptom  # Only copies were under way.
    transfer_bytes: int
    cpu_work: Symptom  # CPU ops ran, and their task's GPUs stood idle.
    tiny_runs: int
    large_work_us: int  # The time that anything but a tiny op covers.
    slowest: tuple[tuple[str, int], ...]  # A few ops with their times, input ops aside.
    op_time_us: int


class Activity(NamedTuple):
    """A step's runs by what they do, each in order of start."""

    computing: list[Run]
    inputs: list[Run]
    kernels: list[Run]
    copies: list[Run]
    ran_on_gpu: bool
    kernels_known: bool


def activity_of(trace: Trace) -> Activity:
    return trace.once(_activity)


def _activity(trace: Trace) -> Activity:
    runs, gpus = trace.decoded.runs, work_of(trace).gpu_devices
    ran_on_gpu = bool(gpus) and any(run.kind == OP and run.device in gpus and run.name != "_SOURCE" for run in runs)
    kernels_known = trace.decoded.has_stream_rows or not ran_on_gpu
    dispatchers = gpus if kernels_known else ()
    input_types = set(filter(names.is_input_type, set(trace.decoded.columns.type)))
    computing, inputs, kernels, copies = [], [], [], []
    for run in runs:
        if run.kind == OP:
            if run.type in input_types and names.waits_for_input(run.name, run.type):
                inputs.append(run)
            elif run.device not in dispatchers:
                computing.append(run)
        elif run.kind == KERNEL:
            computing.append(run)
            kernels.append(run)
        elif run.kind == COPY:
            copies.append(run)
    return Activity(computing, inputs, kernels, copies, ran_on_gpu, kernels_known)


def symptoms_of(trace: Trace) -> Symptoms:
    decoded, activity = trace.decoded, activity_of(trace)
    gpus = work_of(trace).gpu_devices
    timed = (
        activity.computing if activity.kernels_known else [run for run in activity.computing if run.device not in gpus]
    )
    # A copy between tasks is timed from its request, so it may be waiting for the input too.
    transfer_wait_us = alone_us(activity.copies, activity.computing + activity.inputs)
    copies = (index for index, run in enumerate(decoded.runs if activity.copies else ()) if run.kind == COPY)
    return Symptoms(
        step=trace.step,
        task=trace.task,
        wall_us=decoded.wall_us,
        input_wait=_symptom(alone_us(activity.inputs, activity.computing), activity.inputs),
        transfer_wait=_symptom(transfer_wait_us, activity.copies),
        transfer_bytes=sum(decoded.copied_bytes(index) or 0 for index in copies),
        cpu_work=_cpu_work(activity),
        tiny_runs=sum(1 for us in work_of(trace).durations_us if us is not None and us < TINY_OP_US),
        large_work_us=covered_us(
            run for run in decoded.runs if run.duration_us >= TINY_OP_US and run.kind in (OP, KERNEL, COPY)
        ),
        slowest=_slowest(timed),
        op_time_us=sum([run.duration_us for run in timed + activity.inputs]),
    )


def _slowest(runs: Iterable[Run]) -> tuple[tuple[str, int], ...]:
    totals: dict[str, int] = defaultdict(int)
    for run in runs:
        totals[run.name] += run.duration_us
    return tuple((name, totals[name]) for name in sorted(totals, key=totals.__getitem__, reverse=True)[:3])


def _symptom(duration_us: int, runs: list[Run]) -> Symptom:
    return Symptom(duration_us, tuple(name for name, _ in _slowest(runs)))


def _cpu_work(activity: Activity) -> Symptom:
    if not activity.kernels:
        return Symptom(0, ())
    devices = {device: labels.split_device(device) for device in {run.device for run in activity.computing}}
    tasks = {task for task, kind, _ in devices.values() if kind == "GPU"}
    cpus = {device for device, (task, kind, _) in devices.items() if kind == "CPU" and task in tasks}
    on_cpu = [run for run in activity.computing if run.device in cpus and run.type not in _BOOKKEEPING_TYPES]
    return _symptom(alone_us(on_cpu, activity.kernels), on_cpu)


def warnings_of(trace: Trace) -> tuple[str, ...]:
    activity = activity_of(trace)
    warnings = [*trace.decoded.warnings, *trace.info.notes]
    if not activity.kernels_known:
        warnings.append(
            "Ops ran on a GPU, but the trace has no kernel rows, so their time is unknown. "
            "CUPTI was missing or the level was below FULL_TRACE; put libcupti on LD_LIBRARY_PATH."
        )
    elif activity.ran_on_gpu and not activity.kernels:
        warnings.append(
            "The GPU's streams show copies but no kernel rows: its ops launched none, or CUPTI missed them."
        )
    return tuple(warnings)
