"""Keeps a trace back while the pipeline that its job waits for is measured, and then sends the two on together."""

from __future__ import annotations

import contextlib
import threading
from typing import Callable, Iterator

import tensorflow as tf

from profhooks import tf_internals
from profhooks.analysis.input.stages import measure_pipeline
from profhooks.log import WarnOnce
from profhooks.recording.input.datasets import written_pipelines
from profhooks.recording.input.profilers import start_profiler
from profhooks.recording.input.waiting import may_wait_for_gil, waits_between_steps, waits_in_step
from profhooks.recording.input.window import Window
from profhooks.recording.job.job import Job
from profhooks.recording.process import clock
from profhooks.trace.input_pipeline import Dataset, InputPipeline
from profhooks.trace.iterator_calls import calls_in_trace
from profhooks.trace.trace import Trace

_WINDOW_STEPS = 6
_LEAST_WINDOW_SECS = 0.15
_LEAST_LIMIT_SECS = 2
_MOST_KEPT_TRACES = 4
# A measurement serves later traces too, until it has aged this many times what it cost.
_REST_FACTOR = 100


class InputWatcher:
    """Serves one loop. An error of its own switches it off, and no trace is lost."""

    def __init__(self, job: Job, send: Callable[[Trace, int], None], warn_once: WarnOnce) -> None:
        self._job, self._send, self._warn_once = job, send, warn_once
        self._lock = threading.RLock()
        self._is_on = True
        self._has_measured = False
        self._window: Window | None = None
        self._kept: list[tuple[Trace, int]] = []
        self._train_op: object = None
        self._steps = 0
        self._until_secs = 0.0  # Steps are quick until the buffers that filled during the trace have drained.
        self._written: list[Dataset] = []
        self._cost_secs = 0.0
        self._latest: dict[int, tuple[InputPipeline, float]] = {}  # By train op, with the time until which it serves.

    @property
    def is_measuring(self) -> bool:
        return self._window is not None and self._window.is_running

    def submit(self, train_op: object, trace: Trace, run_secs: float, size_bytes: int) -> None:
        with self._lock:
            if self._window is not None and not (self.is_measuring and len(self._kept) < _MOST_KEPT_TRACES):
                self.finish()
            self._kept.append((trace, size_bytes))
            if self._window is None:
                with self._our_work():
                    self._consider(train_op, trace, run_secs)
            if self._window is None:
                self._send_kept()

    def note_step(self, train_op: object) -> None:
        """After each untraced run."""
        if self._window is not None:
            self._steps += train_op is self._train_op
            if (self._steps >= _WINDOW_STEPS and clock() >= self._until_secs) or not self.is_measuring:
                self.finish()

    def finish(self) -> None:
        with self._lock:
            window, self._window = self._window, None
            if window is not None:
                with self._our_work():
                    self._measure(window)
            self._send_kept()

    def _consider(self, train_op: object, trace: Trace, run_secs: float) -> None:
        pipeline, until_secs = self._latest.get(id(train_op), (None, 0))
        start_secs = clock()
        if not self._is_on or trace.is_huge:
            return
        if start_secs < until_secs:
            trace.input_pipeline = pipeline
        elif self._may_wait(trace, run_secs) and _may_profile(trace):
            self._has_measured = True
            self._written = written_pipelines(None if trace.xplane else trace.graph)
            self._train_op, self._steps, self._cost_secs = train_op, 0, clock() - start_secs
            lap_secs = max(run_secs, sum(list(self._job.watch.lap.secs.values())) if self._job.sheet.steps else 0)
            self._until_secs = clock() + max(_LEAST_WINDOW_SECS, min(_WINDOW_STEPS * lap_secs, _LEAST_LIMIT_SECS))
            with contextlib.suppress(tf.errors.OpError):  # The user has just started a profiler.
                self._window = Window(start_profiler, max(_LEAST_LIMIT_SECS, 2 * _WINDOW_STEPS * lap_secs))

    def _may_wait(self, trace: Trace, run_secs: float) -> bool:
        is_suspect = not self._has_measured and may_wait_for_gil(trace)
        return is_suspect or waits_in_step(trace, run_secs) or waits_between_steps(self._job)

    def _measure(self, window: Window) -> None:
        start_secs = clock()
        own_cpu_share = window.own_cpu_share()
        window.stop()
        pipeline = measure_pipeline(window.calls(), self._written, window.gil_looks, own_cpu_share)
        if not _is_telling(pipeline):  # The window was cut short.
            own = measure_pipeline(calls_in_trace(self._kept[0][0]), self._written)
            earlier, _ = self._latest.get(id(self._train_op), (None, 0))
            pipeline = earlier or (own if _is_telling(own) else pipeline or own)
        elif pipeline and pipeline.bottleneck:
            cost_secs = self._cost_secs + clock() - start_secs
            self._latest[id(self._train_op)] = pipeline, clock() + _REST_FACTOR * cost_secs
        for trace, _ in self._kept:
            trace.input_pipeline = pipeline

    def _send_kept(self) -> None:
        kept, self._kept = self._kept, []
        for trace, size_bytes in kept:
            self._send(trace, size_bytes)

    @contextlib.contextmanager
    def _our_work(self) -> Iterator[None]:
        try:
            with self._job.our_work():
                yield
        except Exception as error:
            self._is_on = False
            self._warn_once.fault(error, "so the stages of the input pipeline are unknown")


def _is_telling(pipeline: InputPipeline | None) -> bool:
    return pipeline is not None and (pipeline.wait_share is not None or pipeline.bottleneck is not None)


def _may_profile(trace: Trace) -> bool:
    """TensorFlow 1 may abort for lack of CUPTI, unless the profiler has already served the trace."""
    has_run = not tf.__version__.startswith("1.") or b"/host:CPU" in trace.serialized()
    return has_run and tf_internals.is_profiler_free()
