"""Chrome trace JSON, for Perfetto and chrome://tracing."""

from __future__ import annotations

from json.encoder import encode_basestring_ascii as quote
from typing import Iterable

import numpy as np

from profhooks.analysis.intervals import take_lane
from profhooks.analysis.replay import replays
from profhooks.analysis.result import run_label
from profhooks.trace import labels
from profhooks.trace.runs import COPY, KERNEL, OP, SET_ASIDE, Run, copied_bytes
from profhooks.trace.trace import Trace, require_trace

# Steps may be hours apart, so the idle time between merged traces is cut to this.
_GAP_US = 1000
# Perfetto takes a thread whose id equals a process's for its main thread.
_FIRST_THREAD_ID = 100


def chrome_trace(trace: Trace, *, show_dataflow: bool = True, show_memory: bool = True) -> str:
    """The trace as Chrome trace JSON: a process per device, dataflow arrows and memory counters."""
    timeline = _Timeline(show_dataflow, show_memory)
    timeline.add(require_trace(trace), 0, worker=None)
    return timeline.to_json()


def merged_chrome_trace(traces: Iterable[Trace]) -> str:
    """One timeline. Traces that overlap in time, as workers' do, keep their positions."""
    timeline = _Timeline(show_dataflow=True, show_memory=True)
    cut_us = end_us = None
    for trace in sorted(traces, key=lambda trace: trace.decoded.start_us):
        start_us = trace.decoded.start_us
        if cut_us is None or end_us is None:
            cut_us, end_us = start_us, start_us
        cut_us += max(0, start_us - end_us - _GAP_US)
        end_us = max(end_us, start_us + trace.decoded.wall_us)
        timeline.mark_step(trace, start_us - cut_us)
        timeline.add(trace, start_us - cut_us, trace.task)
    return timeline.to_json()


def track_name(run: Run) -> str:
    """The group of lanes, within its device, that a run is drawn on."""
    if run.kind == OP:
        return "dispatch" if labels.is_gpu(run.device) else "ops"
    if run.kind == KERNEL:
        return "kernels " + run.stream.rpartition("/")[2]
    return "copies" if run.kind == COPY else "other"


class _Track:
    """Lanes on which no two slices overlap, since Perfetto drops those that overlap without nesting."""

    def __init__(self, process_id: int, name: str) -> None:
        self.process_id = process_id
        self.name = name
        self.lane_ends_us: list[int] = []
        self.places: list[str] = []


class _Timeline:
    # Events are written as text, several times faster than building dictionaries for json.dumps.

    def __init__(self, show_dataflow: bool, show_memory: bool) -> None:
        self._show_dataflow = show_dataflow
        self._show_memory = show_memory
        self._events: list[str] = []
        self._process_ids: dict[tuple[str | None, str], int] = {}
        self._tracks: dict[tuple[int, str], _Track] = {}
        self._threads = 0
        self._arrows = 0

    def to_json(self) -> str:
        return '{"traceEvents":[\n' + ",\n".join(self._events) + "\n]}\n"

    def mark_step(self, trace: Trace, at_us: int) -> None:
        if trace.step is not None:
            name = quote(f"step {trace.step}: {run_label(trace.fetches, trace.task)}")
            self._events.append(f'{{"ph":"i","s":"g","name":{name},"ts":{at_us}}}')

    def add(self, trace: Trace, at_us: int, worker: str | None) -> None:
        anchors = self._add_slices(trace, at_us, worker)
        if self._show_dataflow:
            # Both ends stand at their slice's start, the one moment that no neighbour shares.
            edges = [*trace.decoded.edges(control=False)]
            self._events += [
                f'{{"ph":"s","id":{number},"cat":"f","name":"f",{anchors[source]}}},\n'
                f'{{"ph":"f","id":{number},"cat":"f","name":"f","bp":"e",{anchors[target]}}}'
                for number, (source, target) in enumerate(edges, self._arrows + 1)
                if anchors[target]
            ]
            self._arrows += len(edges)
        if self._show_memory:
            self._add_memory(trace, at_us, worker)

    def _add_slices(self, trace: Trace, at_us: int, worker: str | None) -> list[str]:
        """Returns each run's process, thread and time, as JSON members."""
        shift_us = at_us - trace.decoded.start_us
        tracks: dict[tuple[str, str, str], _Track] = {}
        anchors, append = [], self._events.append
        for run in trace.decoded.runs:
            kind, name, op_type, inputs, device, start_us, duration_us, stream, _ = run
            if kind == SET_ASIDE:
                anchors.append("")
                continue
            track = tracks.get((device, kind, stream))
            if track is None:
                track = tracks[device, kind, stream] = self._track(self._process(worker, device), track_name(run))
            start_us += shift_us
            lane = take_lane(track.lane_ends_us, start_us, duration_us)
            if lane == len(track.places):
                self._add_lane(track)
            anchor = f'{track.places[lane]},"ts":{start_us}'
            anchors.append(anchor)
            if inputs:
                more = ',"inputs":' + quote(inputs)
            else:
                size = copied_bytes(run) if kind == COPY else None
                more = "" if size is None else f',"bytes":{size}'
            op_type = quote(op_type)
            append(
                f'{{"ph":"X","cat":"{"Op" if kind == OP else kind}","name":{op_type},{anchor},"dur":{duration_us},'
                f'"args":{{"name":{quote(name)},"op":{op_type}{more}}}}}'
            )
        return anchors

    def _add_memory(self, trace: Trace, at_us: int, worker: str | None) -> None:
        for replay in replays(trace):
            if not len(replay.times_us):
                continue
            ledger, resident = replay.ledger, replay.resident_bytes
            process_id = self._process(worker, ledger.devices[0])
            series = "step_bytes" if resident is None else "bytes"
            head = f'{{"ph":"C","name":{quote(ledger.allocator)},"pid":{process_id},"args":{{"{series}":'
            times_us = np.concatenate(([0], replay.times_us)) + at_us
            levels = np.concatenate(([0], replay.levels_bytes)) + (resident or 0)
            self._events += [
                f'{head}{level}}},"ts":{time_us}}}' for time_us, level in zip(times_us.tolist(), levels.tolist())
            ]

    def _process(self, worker: str | None, device: str) -> int:
        if (worker, device) not in self._process_ids:
            process_id = self._process_ids[worker, device] = len(self._process_ids) + 1
            name = quote(f"{worker}: {device}" if worker else device)
            self._events.append(f'{{"ph":"M","name":"process_name","pid":{process_id},"args":{{"name":{name}}}}}')
        return self._process_ids[worker, device]

    def _track(self, process_id: int, name: str) -> _Track:
        return self._tracks.setdefault((process_id, name), _Track(process_id, name))

    def _add_lane(self, track: _Track) -> None:
        self._threads += 1
        thread_id = max(_FIRST_THREAD_ID, 2 * track.process_id) + self._threads
        place = f'"pid":{track.process_id},"tid":{thread_id}'
        track.places.append(place)
        name = quote(f"{track.name} #{len(track.places)}")
        self._events.append(f'{{"ph":"M","name":"thread_name",{place},"args":{{"name":{name}}}}}')
