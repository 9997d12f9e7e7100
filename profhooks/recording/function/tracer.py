"""Traces the due steps of a loop with TensorFlow 2's profiler."""

from __future__ import annotations

import re
import shutil
import tempfile
from typing import Callable, Iterable, Mapping

import tensorflow as tf

from profhooks import files
from profhooks.log import logger
from profhooks.options import OPTIONS, make_options
from profhooks.recording.loop import Loop
from profhooks.recording.process import clock
from profhooks.recording.recorder import Recorder
from profhooks.sinks.base import AnySink
from profhooks.trace.trace import Trace

# Left in a profile by a function that was traced, or compiled by XLA, during it.
_COLD_MARK = re.compile(rb"traced-(?:nonXla|xla)|HLO passes|Compiler::(?:Compile|RunBackend)")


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

    def __init__(self, recorder: Recorder, name: str, read_step: Callable[[], int | None] | None) -> None:
        self._recorder = recorder
        self._loop = Loop(recorder, read_step)
        self._train_op = self._loop.add_train_op((name,))
        self._is_on = True
        self._is_cold = True
        self._start_secs = 0.0
        self._traced_step: int | None = None
        self._folder = ""

    @property
    def runs(self) -> int:
        return self._loop.counter.runs

    @classmethod
    def abandon_running(cls) -> None:
        if cls._profiling is not None:
            cls._profiling.end(failure=RuntimeError("the step never ended"))

    def begin(self) -> None:
        self._start_secs = now_secs = clock()
        try:
            step = self._loop.step_to_trace(self._train_op, self._is_cold, now_secs) if self._is_on else None
            if step is not None:
                self._start_profiler(step)
        except Exception as error:
            self._switch_off(error)

    def end(self, steps: int = 1, failure: BaseException | None = None) -> None:
        try:
            if self._traced_step is not None:
                self._train_op.timer.skip()
                self._stop_profiler(self._traced_step, keep=failure is None)
            elif failure is None and not self._is_cold:
                self._loop.time_untraced(self._train_op, self._start_secs, clock(), steps)
            if failure is None:
                self._is_cold = False
            elif isinstance(failure, tf.errors.ResourceExhaustedError):
                self._loop.report_out_of_memory(failure.message, None)
        except Exception as error:
            self._switch_off(error)

    def finish(self) -> None:
        if FunctionTracer._profiling is self:
            self.abandon_running()
        self._loop.finish(explain=self._is_on)

    def _switch_off(self, error: Exception) -> None:
        self._is_on = False
        self._recorder.warn_once.fault(error)

    def _start_profiler(self, step: int) -> None:
        folder = tempfile.mkdtemp(prefix="profhooks-")
        try:
            tf.profiler.experimental.start(folder)
        except tf.errors.OpError as error:
            shutil.rmtree(folder, ignore_errors=True)
            self._recorder.cancel_trace()
            self._recorder.warn_once(
                "busy", f"Due traces are skipped while another profiler is running: {error.message}"
            )
            return
        FunctionTracer._profiling = self
        self._traced_step, self._folder, self._start_secs = step, folder, clock()

    def _stop_profiler(self, step: int, keep: bool) -> None:
        FunctionTracer._profiling = self._traced_step = None
        try:
            try:
                # A GPU is still working when the call returns.
                if keep and tf.config.list_logical_devices("GPU") and hasattr(tf.test, "experimental"):
                    tf.test.experimental.sync_devices()
            finally:
                run_secs = clock() - self._start_secs
                tf.profiler.experimental.stop(save=keep)
            data = b"".join(files.read(path) for path in files.walk(self._folder) if path.endswith(".xplane.pb"))
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
        if not keep or _COLD_MARK.search(data):
            self._loop.retry(self._train_op)
        else:
            self._loop.submit(self._train_op, Trace.from_xplane(data, step), run_secs, len(data))
