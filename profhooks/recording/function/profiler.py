"""Starts and stops TensorFlow 2's profiler around one step."""

from __future__ import annotations

import re
import shutil
import tempfile
import threading
from typing import Any, Callable, NamedTuple

import tensorflow as tf

from profhooks import files, tf_internals
from profhooks.recording.function import retraces
from profhooks.recording.process import clock

# At lower levels an op is left out once it has proved cheap, so ops vanish as training goes on.
EVERY_OP_LEVEL = 3
# Left in a profile by a function that was traced, or compiled by XLA, during it.
_COLD_MARK = re.compile(rb"traced-(?:nonXla|xla)|HLO passes|Compiler::(?:Compile|RunBackend)")


class Profile(NamedTuple):
    data: bytes  # An XPlane.
    run_secs: float  # Without starting and stopping the profiler.

    @property
    def is_cold(self) -> bool:
        return _COLD_MARK.search(self.data) is not None

    @property
    def lacks_cheap_ops(self) -> bool:
        """Whether TensorFlow ignored the tracer level. The executor's second event exists only at that level."""
        return b"ExecutorState::Process" in self.data and b"ExecutorPropagateOutputs" not in self.data


def _wait_for_gpus() -> None:
    if tf.config.list_logical_devices("GPU") and hasattr(tf.test, "experimental"):
        tf.test.experimental.sync_devices()


class Profiler:
    """Runs from when it is built until `stop` or `discard`, or until the user starts a profiler of their own.

    Raises `tf.errors.OpError` while another one runs.
    """

    _stopping = threading.Lock()

    def __init__(self) -> None:
        _wait_for_gpus()  # The profiler cannot see kernels that are already queued, so their time would read as idle.
        self._folder = tempfile.mkdtemp(prefix="profhooks-")
        try:
            self._stop: Callable[[bool], None] | None = tf_internals.start_profiler(self._folder, EVERY_OP_LEVEL)
        except BaseException:
            self._remove_folder()
            raise
        self._starts = tf_internals.patch_profiler_starts(self._give_way)
        self._start_secs = clock()

    def stop(self) -> Profile | None:
        """None if it gave way."""
        try:
            _wait_for_gpus()  # They are still working when the call returns.
            run_secs = clock() - self._start_secs
            if not self._end(save=True):
                return None
            data = b"".join(files.read(path) for path in files.walk(self._folder) if path.endswith(".xplane.pb"))
        finally:
            self.discard()
        retraces.report_compiles(data)
        return Profile(data, run_secs)

    def discard(self) -> None:
        try:
            self._end(save=False)
        finally:
            self._remove_folder()

    def _give_way(self, start: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        self._end(save=False)
        return start(*arguments, **keywords)

    def _end(self, save: bool) -> bool:
        """Gives whether it was still running."""
        with self._stopping:
            stop, self._stop = self._stop, None
            try:
                if stop is not None:
                    stop(save)
            finally:
                self._starts.undo()
        return stop is not None

    def _remove_folder(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
