"""Traces the due steps of a loop with TensorFlow 2's profiler."""

from __future__ import annotations

from typing import Callable, Iterable, Mapping

import tensorflow as tf

from profhooks import files
from profhooks.log import logger
from profhooks.options import OPTIONS, make_options
from profhooks.recording.function.graphs import StepCalls
from profhooks.recording.function.profiler import Profile, Profiler
from profhooks.recording.function.timing import FunctionTiming
from profhooks.recording.input.window import Window
from profhooks.recording.loop import Loop
from profhooks.recording.process import clock
from profhooks.recording.recorder import Recorder
from profhooks.sinks.base import AnySink
from profhooks.trace.trace import RunInfo, Trace

_TRIES = 3  # For one due trace.
_LONGEST_REST_RUNS = 1000
_OPS_MISSING = (
    "Ops are missing: this TensorFlow ignored the tracer level, and so leaves out those that have proved cheap. "
    "Trace one of the first steps to see them all."
)


def function_recorder(
    output_dir: files.PathLike | None,
    sinks: Iterable[AnySink] | None,
    standard_sinks: bool,
    given: Mapping[str, object],
) -> Recorder:
    """From the arguments of a `StepTracer` or a `KerasCallback`."""
    if not hasattr(getattr(tf.profiler, "experimental", None), "start"):
        raise RuntimeError(
            f"this needs TensorFlow 2.2 or later, not {tf.__version__}; use TraceHook, or `profhooks run` for Keras"
        )
    options = make_options(given)
    for name, value in options.items():
        if OPTIONS[name].sessions_only and value != OPTIONS[name].default:
            logger.warning("%s has no effect on Keras or tf.function; only sessions use it. Leave it out.", name)
    return Recorder.create(output_dir, sinks, standard_sinks, options)


class FunctionTracer:
    """The steps of one loop, each marked by `begin` and `end`. An error of its own switches it off."""

    # The one that has the profiler running. Keras tells callbacks of no error, so it may be left so.
    _profiling: FunctionTracer | None = None

    def __init__(
        self,
        recorder: Recorder,
        name: str,
        read_step: Callable[[], int | None] | None,
        trains: bool = True,
        interface: str = "function",
        is_eager: bool = False,
        model: object = None,
    ) -> None:
        self._model = model
        self._recorder = recorder
        self._loop = Loop(recorder, read_step)
        self._train_op = self._loop.add_train_op((name,))
        self.timing = FunctionTiming(self._loop.job, interface, name, trains, is_eager)
        self._is_on = True
        self._is_cold = True
        self._start_secs = 0.0
        self._running: Profiler | None = None
        self._calls = StepCalls()
        self._traced_step: int | None = None  # None too while the profiler only waits for a stall.
        self._failed_tries = 0  # In a row.
        self._rest_until_run = 0

    @property
    def runs(self) -> int:
        return self._loop.counter.runs

    @classmethod
    def abandon_running(cls) -> None:
        if cls._profiling is not None:
            cls._profiling.end(failure=RuntimeError("the step never ended"))

    def begin(self) -> None:
        self._start_secs = now_secs = clock()
        if not self._is_on:
            return
        try:
            must_wait = self._is_cold or self.runs < self._rest_until_run
            self._traced_step = self._loop.step_to_trace(self._train_op, must_wait, now_secs)
            if self._traced_step is not None or (self.timing.expects_stall and self._loop.may_trace_stalls):
                with self._loop.job.our_work():
                    self._start_profiler()
            self.timing.start_step()
        except Exception as error:
            self._switch_off(error)

    def end(self, steps: int = 1, failure: BaseException | None = None) -> None:
        try:
            self.timing.stop_step()
            profile = None
            if self._running is not None:
                self._train_op.timer.skip()
                with self._loop.job.our_work():
                    profile = self._stop_profiler(self._running, self._traced_step, keep=failure is None)
            elif failure is None and not self._is_cold:
                self._loop.time_untraced(self._train_op, self._start_secs, clock(), steps)
            if failure is None:
                self._is_cold = False
                self.timing.note_step(steps, self._loop.counter.first_step, profile)
            elif isinstance(failure, tf.errors.ResourceExhaustedError):
                self._loop.report_out_of_memory(failure.message, None, self.timing.origin.interface)
        except Exception as error:
            self._switch_off(error)

    def finish(self) -> None:
        is_inside_step = self.timing.finish()
        if FunctionTracer._profiling is self:
            self.abandon_running()
        self._loop.finish(explain=self._is_on and self._failed_tries < _TRIES)
        if is_inside_step:  # Nobody knows when it failed, so the log cannot go on.
            self._loop.job.close()

    def _switch_off(self, error: Exception) -> None:
        self._is_on = False
        self._recorder.warn_once.fault(error)

    def _start_profiler(self) -> None:
        Window.stop_running()
        try:
            self._running = Profiler()
        except tf.errors.OpError as error:
            if self._traced_step is not None:
                self._recorder.cancel_trace()
            self._recorder.warn_once(
                "busy", f"Due traces are skipped while another profiler is running: {error.message}"
            )
        else:
            FunctionTracer._profiling = self
            self._calls.start()

    def _stop_profiler(self, profiler: Profiler, step: int | None, keep: bool) -> Profile | None:
        FunctionTracer._profiling = self._running = None
        calls, self._calls = self._calls, StepCalls()
        calls.stop()
        if not keep:
            profiler.discard()
            if step is not None:
                self._try_again("failed")
            return None
        profile = profiler.stop()
        if profile is None:
            if step is not None:
                self._try_again("started another profiler, which has the right of way")
        elif step is not None and profile.is_cold:
            self._try_again("traced a tf.function or made XLA compile one, which an ordinary step does not")
        elif step is not None:
            self._failed_tries = 0
            trace = Trace.from_xplane(profile.data, step)
            trace.graph = calls.describe(self._model)
            if profile.lacks_cheap_ops:
                trace.info = RunInfo(notes=(_OPS_MISSING,))
                self._recorder.warn_once("level", _OPS_MISSING)
            self._loop.submit(self._train_op, trace, profile.run_secs, len(profile.data))
        return profile

    def _try_again(self, reason: str) -> None:
        self._failed_tries += 1
        if self._failed_tries % _TRIES:
            self._loop.retry(self._train_op)
            return
        self._recorder.cancel_trace()
        # The rests double, since under a short period the next trace is due at once.
        self._rest_until_run = self.runs + min(_TRIES << (self._failed_tries // _TRIES), _LONGEST_REST_RUNS)
        self._recorder.warn_once(
            ("gave up", reason),
            f"A due trace was given up after {_TRIES} tries: the step {reason}. Tries are rarer while that lasts.",
        )
