"""Enters the steps of one `fit`, `evaluate` or `StepTracer` in the job log."""

from __future__ import annotations

import math
import threading

from profhooks.recording.function.profiler import Profile
from profhooks.recording.function.retraces import watch_retraces
from profhooks.recording.job.job import TRAINS, USES_MODEL, Job, Origin
from profhooks.recording.job.stacks import Caller
from profhooks.recording.job.stall_traces import explain_stall, is_stall_due
from profhooks.recording.job.stopwatch import Label
from profhooks.recording.job.timesheet import StepRun
from profhooks.trace import job_log
from profhooks.trace.job_log import COLD_RUNS, STEPS, Retrace
from profhooks.trace.trace import Trace


class FunctionTiming:
    def __init__(self, job: Job, interface: str, name: str, trains: bool, is_eager: bool) -> None:
        self.origin = Origin(interface, Caller())
        self.job = job
        self._name = name
        self._claim = TRAINS if trains else USES_MODEL
        self._is_eager = is_eager
        self._label: Label | None = None
        self._cold_label: Label | None = None  # Set while a step that traced a function is under way.
        self._outer: Label | None = None
        self._is_step = False
        self.ends_steps = True  # False if Keras has callbacks to run first.
        self._stop_watching = watch_retraces(self._note_tracing)

    def start_step(self) -> None:
        job = self.job
        self._cold_label = None
        if job.take_claim(self._claim):
            self._outer = job.enter(self._label or self._first_label())
        self._is_step = self._outer is not None

    @property
    def expects_stall(self) -> bool:
        return self._claim == self.job.claim and is_stall_due(self.job)

    def stop_step(self) -> None:
        self.job.leave(self._outer)
        self._outer = None

    def note_step(self, steps: int, first_step: int | None, profile: Profile | None) -> None:
        """After `stop_step`, for a step that succeeded."""
        job, label = self.job, self._label
        if not self._is_step or label is None:
            return
        if not job.sheet.steps:
            job.sheet.first_step = first_step or 0
            self._cold_label = job.label(COLD_RUNS, "first run", label.source)
        if profile is not None and self.expects_stall:
            with job.our_work():
                explain_stall(job, label, Trace.from_xplane(profile.data, None), lambda op: None)
        if self._cold_label is not None:
            job.watch.lap.move(math.inf, label, self._cold_label)
            job.watch.lap.samples.pop(label, None)
        job.note_step(self.origin, StepRun(self._cold_label or label, steps, profile and len(profile.data)))
        if self.ends_steps:
            job.end_step()

    def _note_tracing(self, retrace: Retrace) -> None:
        job = self.job
        if threading.get_ident() != job.thread_id or self._claim != job.claim or not job.sheet.steps:
            return
        is_again = retrace.change is not None or retrace.is_compile
        if is_again:
            job.note_retrace(retrace)
        self._cold_label = job.label(COLD_RUNS, retrace.function, retrace.source, job_log.RETRACING * is_again)

    def finish(self) -> bool:
        """Gives whether a step was still under way."""
        self._stop_watching()
        return self._outer is not None

    def _first_label(self) -> Label:
        caller = Caller()
        if self.origin.interface == "function":
            self.job.step_code = caller.code
        source = caller.line_with(r"run_(functions_)?eagerly") if self._is_eager else caller.source
        self._label = self.job.label(STEPS, self._name, source, job_log.OPS * self._is_eager)
        return self._label
