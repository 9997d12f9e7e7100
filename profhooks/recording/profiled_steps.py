"""Traces the due steps of a loop with TensorFlow 2's profiler."""

from __future__ import annotations

import functools
import re
import shutil
import tempfile
from typing import Callable

import tensorflow as tf

from profhooks import files
from profhooks.recording.pacer import Pacer, clock
from profhooks.recording.recorder import Recorder
from profhooks.trace.trace import Trace

# Left in a profile by a function that was traced, or compiled by XLA, during it.
_COLD_MARK = re.compile(rb"traced-(?:nonXla|xla)|HLO passes|Compiler::(?:Compile|RunBackend)")


def require_profiler() -> None:
    if not hasattr(getattr(tf.profiler, "experimental", None), "start"):
        raise RuntimeError(
            f"this needs TensorFlow 2.2 or later, not {tf.__version__}; use TraceHook, or `profhooks run` for Keras"
        )


class ProfiledSteps:
    """The steps of one loop, each marked by `begin` and `end`. Neither raises."""

    # The loop that has the profiler running. Keras tells callbacks of no error, so it may be left so.
    _profiling: ProfiledSteps | None = None

    def __init__(self, recorder: Recorder, name: str, read_step: Callable[[], int | None] | None) -> None:
        self._recorder = recorder
        self._pacer = Pacer(recorder, read_step)
        self._stream = self._pacer.new_stream((name,))
        self._start_secs = 0.0
        self._is_cold = True
        self._step: int | None = None
        self._folder = ""

    @property
    def runs(self) -> int:
        return self._pacer.counter.runs

    @classmethod
    def abandon_running(cls) -> None:
        if cls._profiling is not None:
            cls._profiling.end(failure=RuntimeError("the step never ended"))

    def begin(self) -> None:
        self._start_secs = now_secs = clock()
        try:
            step = self._pacer.step_to_trace(self._stream, self._is_cold, now_secs)
            if step is not None:
                self._start_profiler(step)
        except Exception as error:
            self._recorder.warn_once.fault(error)

    def end(self, steps: int = 1, failure: BaseException | None = None) -> None:
        try:
            if self._step is not None:
                self._stream.timer.skip()
                self._stop_profiler(self._step, keep=failure is None)
            elif failure is None and not self._is_cold:
                self._pacer.note_untraced(self._stream, self._start_secs, clock(), steps)
            if failure is None:
                self._is_cold = False
            elif isinstance(failure, tf.errors.ResourceExhaustedError):
                counter = self._pacer.counter
                self._recorder.report_oom(failure.message, counter.read(counter.runs - 1), self._pacer.task.name, None)
        except Exception as error:
            self._recorder.warn_once.fault(error)

    def finish(self) -> None:
        if ProfiledSteps._profiling is self:
            self.abandon_running()
        self._pacer.finish()

    def _start_profiler(self, step: int) -> None:
        folder = tempfile.mkdtemp(prefix="profhooks-")
        try:
            tf.profiler.experimental.start(folder)
        except tf.errors.OpError as error:
            shutil.rmtree(folder, ignore_errors=True)
            self._recorder.cancel()
            self._recorder.warn_once(
                "busy", f"Due traces are skipped while another profiler is running: {error.message}"
            )
            return
        ProfiledSteps._profiling = self
        self._step, self._folder, self._start_secs = step, folder, clock()

    def _stop_profiler(self, step: int, keep: bool) -> None:
        ProfiledSteps._profiling = self._step = None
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
            self._pacer.defer(self._stream)
            return
        info = self._pacer.run_info(self._stream, run_secs)
        self._recorder.submit(functools.partial(Trace.from_xplane, data, step), info, len(data))
