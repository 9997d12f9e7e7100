"""The few figures that findings rest on. Cheap enough to compute inside a running job."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable, NamedTuple

from profhooks.analysis import names
from profhooks.analysis.time.intervals import alone_us, covered_us
from profhooks.analysis.time.work import work_of
from profhooks.trace.devices import split_device
from profhooks.trace.rows import COPY, KERNEL, OP, Row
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
    """A step's rows by what they do, each in order of start."""

    computing: list[Row]
    inputs: list[Row]
    kernels: list[Row]
    copies: list[Row]
    ran_on_gpu: bool
    kernels_known: bool


def activity_of(trace: Trace) -> Activity:
    return trace.once(_activity)


def _activity(trace: Trace) -> Activity:
    rows, gpus = trace.table.rows, work_of(trace).gpu_devices
    ran_on_gpu = bool(gpus) and any(row.kind == OP and row.device in gpus and row.name != "_SOURCE" for row in rows)
    kernels_known = trace.table.has_gpu_streams or not ran_on_gpu
    dispatchers = gpus if kernels_known else ()
    input_types = set(filter(names.is_input_type, set(trace.table.columns.type)))
    computing, inputs, kernels, copies = [], [], [], []
    for row in rows:
        if row.kind == OP:
            if row.type in input_types and names.waits_for_input(row.name, row.type):
                inputs.append(row)
            elif row.device not in dispatchers:
                computing.append(row)
        elif row.kind == KERNEL:
            computing.append(row)
            kernels.append(row)
        elif row.kind == COPY:
            copies.append(row)
    return Activity(computing, inputs, kernels, copies, ran_on_gpu, kernels_known)


def symptoms_of(trace: Trace) -> Symptoms:
    table, activity = trace.table, activity_of(trace)
    gpus = work_of(trace).gpu_devices
    timed = (
        activity.computing if activity.kernels_known else [row for row in activity.computing if row.device not in gpus]
    )
    # A copy between tasks is timed from its request, so it may be waiting for the input too.
    transfer_wait_us = alone_us(activity.copies, activity.computing + activity.inputs)
    copies = (index for index, row in enumerate(table.rows if activity.copies else ()) if row.kind == COPY)
    return Symptoms(
        step=trace.step,
        task=trace.task,
        wall_us=table.wall_us,
        input_wait=_symptom(alone_us(activity.inputs, activity.computing), activity.inputs),
        transfer_wait=_symptom(transfer_wait_us, activity.copies),
        transfer_bytes=sum(table.copied_bytes(index) or 0 for index in copies),
        cpu_work=_cpu_work(activity),
        tiny_runs=sum(1 for us in work_of(trace).durations_us if us is not None and us < TINY_OP_US),
        large_work_us=covered_us(
            row for row in table.rows if row.duration_us >= TINY_OP_US and row.kind in (OP, KERNEL, COPY)
        ),
        slowest=_slowest(timed),
        op_time_us=sum([row.duration_us for row in timed + activity.inputs]),
    )


def _slowest(rows: Iterable[Row]) -> tuple[tuple[str, int], ...]:
    totals: dict[str, int] = defaultdict(int)
    for row in rows:
        totals[row.name] += row.duration_us
    return tuple((name, totals[name]) for name in sorted(totals, key=totals.__getitem__, reverse=True)[:3])


def _symptom(duration_us: int, rows: list[Row]) -> Symptom:
    return Symptom(duration_us, tuple(name for name, _ in _slowest(rows)))


def _cpu_work(activity: Activity) -> Symptom:
    if not activity.kernels:
        return Symptom(0, ())
    devices = {device: split_device(device) for device in {row.device for row in activity.computing}}
    tasks = {task for task, kind, _ in devices.values() if kind == "GPU"}
    cpus = {device for device, (task, kind, _) in devices.items() if kind == "CPU" and task in tasks}
    on_cpu = [row for row in activity.computing if row.device in cpus and row.type not in _BOOKKEEPING_TYPES]
    return _symptom(alone_us(on_cpu, activity.kernels), on_cpu)


def warnings_of(trace: Trace) -> tuple[str, ...]:
    activity = activity_of(trace)
    warnings = [*trace.table.clock_warnings, *trace.notes]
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
