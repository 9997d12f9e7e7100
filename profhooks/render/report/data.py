"""The report's data: figures for every trace, and compressed detail for as many as fit."""

from __future__ import annotations

import base64
import gzip
import itertools
import json
from typing import Any, Iterable, Sequence

from profhooks.analysis.findings.finding import View
from profhooks.analysis.job.account import job_label
from profhooks.analysis.memory.analysis import AllocatorMemory, analyze_memory
from profhooks.analysis.memory.peaks import main_peak
from profhooks.analysis.names import NO_SCOPE
from profhooks.analysis.overview import Overview
from profhooks.analysis.time.analysis import StepTime
from profhooks.analysis.time.intervals import take_lanes
from profhooks.analysis.time.work import work_of
from profhooks.render.chrome import track_name
from profhooks.render.json_output.common import finding_json
from profhooks.render.json_output.memory import byte_total_json, peak_json
from profhooks.render.json_output.summary import device_json, spread_json, typical_time_json
from profhooks.render.text.job_view import account_line
from profhooks.render.text.memory_view import tensor_text
from profhooks.trace.devices import short_device
from profhooks.trace.rows import OP, SET_ASIDE
from profhooks.trace.trace import Trace
from profhooks.units import format_bytes, plural

_DETAIL_BUDGET_BYTES = 8_000_000
_MOST_DETAILED_TRACES = 24
_MOST_POINTS = 2000
_MOST_ROWS = 120_000  # For each of one trace's timeline, op table and tensor table.
_MOST_LANES = 16
_SECTION_IDS = {View.ONE_STEP: "step", View.ALL_STEPS: "history", View.JOB: "account"}  # In assets/report.html.


def report_data(traces: Sequence[Trace], overview: Overview, unsampled_traces: int) -> dict[str, Any]:
    mains = [main_peak(peaks) for peaks in overview.peaks]
    fullest = max(range(len(traces)), key=lambda index: getattr(mains[index], "peak_bytes", 0))
    group_of = {index: number for number, group in enumerate(overview.groups) for index in group.members}
    main_group = max(overview.groups, key=lambda group: sum(overview.traces[index].wall_us for index in group.members))
    evidence = [found.trace_index for found in overview.diagnoses if found.trace_index is not None]
    slowest = max(range(len(traces)), key=lambda index: overview.traces[index].wall_us)
    wanted = [main_group.typical, fullest, *evidence, *(group.typical for group in overview.groups), slowest]

    details: dict[int, str] = {}
    for index in list(dict.fromkeys(wanted + _evenly_spaced(len(traces), _MOST_DETAILED_TRACES)))[
        :_MOST_DETAILED_TRACES
    ]:
        detail = _compressed(_detail(traces[index], overview.traces[index]))
        if len(traces) > 1:
            traces[index].compact()
        if details and sum(map(len, details.values())) + len(detail) > _DETAIL_BUDGET_BYTES:
            break
        details[index] = detail

    shown = sorted({*details, *_evenly_spaced(len(traces), _MOST_POINTS)})
    omissions = []
    if unsampled_traces:
        omissions.append(
            f"The job took {len(traces) + unsampled_traces:,} traces; this page is made from {len(traces)} of them."
        )
    if len(shown) < len(traces):
        omissions.append(f"The charts show {len(shown):,} of {len(traces):,} traces.")
    if len(details) < len(traces):
        omissions.append(
            f"To keep the page small, the detail of {plural(len(traces) - len(details), 'trace')} is left out "
            "(the hollow points). Run profhooks report on such a trace's own file to see it."
        )
    peak = mains[fullest]
    return {
        "accounts": [
            (f"{job_label(job)}. " if len(overview.jobs) > 1 else "") + account_line(job) for job in overview.jobs
        ],
        "trace_count": len(traces),
        "groups": [
            {
                "label": group.label,
                "traces": len(group.members),
                "wall_us": spread_json(group.wall_us),
                "slowest": typical_time_json(group.ops[0]) if group.ops else None,
                "untraced_step_us": group.untraced_step_us,
                "examples_per_sec": group.examples_per_sec,
            }
            for group in overview.groups
        ],
        "main_group": group_of[main_group.typical],
        "first_trace": main_group.typical,
        "peak": peak and {**peak_json(peak), "label": peak.label, "trace": fullest},
        "findings": [
            {**finding_json(found.finding), "trace": found.trace_index, "section": _SECTION_IDS[found.view]}
            for found in overview.diagnoses
        ],
        "points": [
            {
                "trace": index,
                "group": group_of[index],
                "step": overview.traces[index].step,
                "wall_us": overview.traces[index].wall_us,
                "peak_bytes": getattr(mains[index], "peak_bytes", None),
            }
            for index in shown
        ],
        "details": details,
        "omissions": omissions,
    }


def _evenly_spaced(count: int, most: int) -> list[int]:
    return list(range(count)) if count <= most else [(count - 1) * place // (most - 1) for place in range(most)]


def _compressed(value: Any) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value, separators=(",", ":")).encode(), compresslevel=4)).decode()


class _Strings:
    """Each text is stored once, and referred to by number."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def __call__(self, text: str | None) -> int:
        return self.numbers.setdefault(text or "", len(self.numbers))


def _columns(names: str, rows: Iterable[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    # Slicing one flat list beats zip(*rows), whose tuple and iterator for each row keep the garbage collector busy.
    cells, keys = list(itertools.chain.from_iterable(rows)), names.split()
    return {key: cells[place :: len(keys)] for place, key in enumerate(keys)}


def _detail(trace: Trace, time: StepTime) -> dict[str, Any]:
    text = _Strings()
    memory = analyze_memory(trace)
    tracks, slices = _slices(trace, time, text)
    warnings = [*time.warnings, *memory.warnings]
    if max([trace.table.count, *(len(allocator.allocations) for allocator in memory.allocators)]) > _MOST_ROWS:
        warnings.append(f"Only the {_MOST_ROWS:,} longest runs and largest tensors are shown. Totals count them all.")
    ops = (
        (
            text(op.name),
            text(op.type),
            text(short_device(op.device)),
            op.count,
            op.total_us,
            op.dispatch_us,
            text(op.source),
            op.flops_per_sec and round(op.flops_per_sec),
        )
        for op in time.ops[:_MOST_ROWS]
    )
    path = time.critical_path
    return {
        "wall_us": time.wall_us,
        "uncovered_us": time.uncovered_us,
        "critical_path_us": path.total_us,
        "critical_path_unknown": path.unknown_because,
        "devices": [{**device_json(device), "name": short_device(device.name)} for device in time.devices],
        "tracks": tracks,
        "slices": slices,
        "ops": _columns("name type device count total_us dispatch_us source flops_per_sec", ops),
        "scopes": _scopes(time.by_scope, text),
        "allocators": [_allocator(allocator, text) for allocator in memory.allocators],
        "warnings": warnings,
        "strings": list(text.numbers),
    }


def _scopes(totals: Sequence[tuple[str, int]], text: _Strings) -> dict[str, Sequence[Any]]:
    return _columns("name total", ((text(name), total) for name, total in totals[:_MOST_ROWS] if name != NO_SCOPE))


def _slices(trace: Trace, time: StepTime, text: _Strings) -> tuple[list[dict[str, Any]], dict[str, Sequence[Any]]]:
    table, dispatch_of = trace.table, work_of(trace).dispatch_of
    rows = table.rows
    indexes = [index for index, row in enumerate(rows) if row.kind != SET_ASIDE]
    if len(indexes) > _MOST_ROWS:
        indexes = sorted(sorted(indexes, key=lambda index: -rows[index].duration_us)[:_MOST_ROWS])
    keys = {(rows[index].kind, rows[index].device, rows[index].stream) for index in indexes}
    places = {key: (key[1], track_name(*key)) for key in keys}
    numbers = {place: number for number, place in enumerate(sorted(set(places.values())))}
    lane_ends: list[list[int]] = [[] for _ in numbers]
    critical = set(time.critical_path.row_indexes)
    ops = {op.name: op for op in time.ops}
    slices = []
    for index in indexes:
        row = rows[index]
        track = numbers[places[row.kind, row.device, row.stream]]
        lane = min(_MOST_LANES - 1, take_lanes(lane_ends[track], [row.start_us], [row.duration_us])[0])
        owner = rows[dispatch_of.get(index, index)]
        if owner.kind == OP:
            shapes = ", ".join(
                [tensor_text(out.dtype, out.shape) for out in table.outputs(dispatch_of.get(index, index))[:4]]
            )
        else:
            size = table.copied_bytes(index)
            shapes = "" if size is None else format_bytes(size)
        op = ops.get(owner.name) if owner.kind == OP else None
        slices.append(
            (
                text(row.name),
                text(owner.type),
                text(op.phase if op else row.kind),
                track,
                lane,
                table.offset_us(index),
                row.duration_us,
                int(dispatch_of.get(index, index) in critical),
                text(shapes),
                text(op and op.source),
            )
        )
    tracks = [
        {"device": short_device(device), "name": name, "lanes": min(_MOST_LANES, len(lane_ends[number]))}
        for (device, name), number in numbers.items()
    ]
    return tracks, _columns("name type phase track lane start_us duration_us critical shapes source", slices)


def _allocator(allocator: AllocatorMemory, text: _Strings) -> dict[str, Any]:
    allocations = sorted(allocator.allocations, key=lambda allocation: -allocation.bytes)[:_MOST_ROWS]
    tensors = (
        (
            text(a.op),
            a.bytes,
            text(tensor_text(a.dtype, a.shape)),
            text(a.role),
            text(a.source),
            a.allocated_event,
            a.freed_event,
        )
        for a in allocations
    )
    return {
        "label": allocator.label,
        "peak_bytes": allocator.peak_bytes,
        "peak_us": allocator.peak_us,
        "peak_event": allocator.peak_event,
        "resident_bytes": allocator.resident_bytes,
        "floor_bytes": allocator.floor_bytes,
        "notes": allocator.notes,
        "roles": [byte_total_json(role) for role in allocator.by_role],
        "scopes": _scopes(allocator.by_scope, text),
        "events": _columns("time_us step_bytes", ((event.time_us, event.step_bytes) for event in allocator.timeline)),
        "tensors": _columns("op bytes tensor role source allocated freed", tensors),
    }
