"""`Timesheet`: the arithmetic of the job log, lap by lap. It is given the time, and reads no clock."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from profhooks.recording.job.history import History
from profhooks.recording.job.ledger import Ledger, evaluation_in, is_users_time
from profhooks.recording.job.stalls import StallLog, Usual
from profhooks.recording.job.stopwatch import BETWEEN, OUR_WORK, Label, Lap
from profhooks.trace.job_log import CHECKPOINT, EVALUATION, PROFILER, RESTART, SESSION_SETUP, STEPS

# A part of a lap is long if it takes this many usual laps, and a little more.
_LONG_FACTOR = 1.5
_LEAST_LONG_SECS = 0.002
# While our thread works, a run can wait this long for the GIL.
_MOST_DISTURBANCE_SECS = 0.1
# Tracing costs in proportion to what it records. What a traced run loses beyond this is a stall of its own.
_TRACE_SECS, _TRACE_SECS_PER_BYTE = 0.02, 3e-7


class StepRun(NamedTuple):
    """The run that makes a step."""

    label: Label
    steps: int = 1
    trace_bytes: int | None = None  # None if it was not traced.


class Timesheet:
    def __init__(self) -> None:
        self.steps = 0
        self.first_step = 0
        self.startup = Ledger()
        self.loop = Ledger()
        self.history = History()
        self.stalls = StallLog()
        self.usual_runs: dict[Label, Usual] = defaultdict(Usual)
        self._usual_lap = Usual()
        self._has_traced = False

    def add(self, lap: Lap, run: StepRun, setup: Label | None = None, is_disturbed: bool = False) -> None:
        """`setup` labels the time between runs, in a lap that began a session or a `fit`."""
        if setup is not None:
            lap = lap.relabelled(lambda label: _during_setup(label, setup))
        if self.steps:
            self._add_to_loop(lap, run, is_disturbed)
        else:
            self.startup.add(lap)
        self.steps += run.steps

    def _add_to_loop(self, lap: Lap, run: StepRun, is_disturbed: bool) -> None:
        history = self.history
        if run.label.kind == STEPS:
            self._judge_run(lap, run, is_disturbed)
        lap_secs = 0.0
        for label, secs in lap.secs.items():
            lap_secs += secs
            if label.kind == PROFILER:
                history.profiler_secs += secs
            elif label.kind == CHECKPOINT:
                history.checkpoint_secs += secs
            elif label.kind == EVALUATION:
                history.evaluation_secs += secs
        long_secs = _LONG_FACTOR * self._usual_lap.secs + _LEAST_LONG_SECS
        if lap.samples and lap.secs.get(BETWEEN, 0) > long_secs and evaluation_in(lap.samples.get(BETWEEN, {})):
            history.evaluation_secs += lap.secs[BETWEEN]
        self._usual_lap.add(lap_secs)
        self.loop.add(lap, long_secs, is_disturbed)
        history.add(run.steps, lap_secs)

    def _judge_run(self, lap: Lap, run: StepRun, is_disturbed: bool) -> None:
        usual, secs = self.usual_runs[run.label], lap.secs[run.label]
        if run.trace_bytes is None:
            usual.add(secs)
        elif secs > usual.secs:
            # The first trace also loads CUPTI.
            most_secs = usual.secs + _TRACE_SECS + _TRACE_SECS_PER_BYTE * run.trace_bytes if self._has_traced else secs
            our_secs = min(secs - usual.secs, most_secs)
            lap.move(our_secs, run.label, OUR_WORK)
            secs -= our_secs
        self._has_traced = self._has_traced or run.trace_bytes is not None
        stall_secs = usual.stall_secs(secs)
        if not stall_secs or (is_disturbed and stall_secs < _MOST_DISTURBANCE_SECS):
            return
        samples = lap.samples.get(run.label, {})
        if sum(secs for place, secs in samples.items() if is_users_time(place)) <= sum(samples.values()) / 2:
            self.stalls.add(self.steps, self.first_step + self.steps, stall_secs)
            self.history.stall_secs += stall_secs


def _during_setup(label: Label, setup: Label) -> Label:
    if label == BETWEEN or label.kind == SESSION_SETUP:
        return setup
    return label._replace(activity=RESTART) if label.kind == CHECKPOINT else label
