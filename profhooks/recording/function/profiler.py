"""Starts and stops TensorFlow 2's profiler around one step."""

from __future__ import annotations

import re
import shutil
import tempfile
from typing import NamedTuple

import tensorflow as tf

from profhooks import files
from profhooks.recording.function import retraces
from profhooks.recording.process import clock

# Left in a profile by a function that was traced, or compiled by XLA, during it.
_COLD_MARK = re.compile(rb"traced-(?:nonXla|xla)|HLO passes|Compiler::(?:Compile|RunBackend)")


class Profile(NamedTuple):
    data: bytes  # An XPlane.
    run_secs: float  # Without starting and stopping the profiler.

    @property
    def is_cold(self) -> bool:
        return _COLD_MARK.search(self.data) is not None


class Profiler:
    """Runs from when it is built until `stop` or `discard`. Raises `tf.errors.OpError` while another one runs."""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="profhooks-")
        try:
            tf.profiler.experimental.start(self._folder)
        except BaseException:
            self._remove_folder()
            raise
        self._start_secs = clock()

    def stop(self) -> Profile:
        try:
            try:
                # A GPU is still working when the call returns.
                if tf.config.list_logical_devices("GPU") and hasattr(tf.test, "experimental"):
                    tf.test.experimental.sync_devices()
            finally:
                run_secs = clock() - self._start_secs
                tf.profiler.experimental.stop()
            data = b"".join(files.read(path) for path in files.walk(self._folder) if path.endswith(".xplane.pb"))
        finally:
            self._remove_folder()
        retraces.report_compiles(data)
        return Profile(data, run_secs)

    def discard(self) -> None:
        try:
            tf.profiler.experimental.stop(save=False)
        finally:
            self._remove_folder()

    def _remove_folder(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
