"""A light profile of several steps in a row.

One step is too short: a prefetching pipeline begins a batch before the step that waits for it, and the profiler drops
a call that was under way when it started. Nor does a step's own trace see a batch that is fetched outside it.
"""

from __future__ import annotations

import os
import threading
import time
from typing import Callable

import tensorflow as tf

from profhooks import tf_internals
from profhooks.pipeline.pipeline import writers
from profhooks.recording.input.gil import look_at_gil
from profhooks.recording.process import clock
from profhooks.trace.input_pipeline import GilLook
from profhooks.trace.iterator_calls import Call


class Window:
    """Runs until `stop`, until someone else wants the profiler, or for `most_secs`.

    Raises `tf.errors.OpError` while another profiler runs.
    """

    _running: Window | None = None

    def __init__(self, start: Callable[[], Callable[[], Callable[[], list[Call]]]], most_secs: float) -> None:
        self.gil_looks: list[GilLook] = []
        self._lock = threading.Lock()
        self._read: Callable[[], list[Call]] = list
        self._process_id = os.getpid()
        self._start_us = round(time.time() * 1e6)
        self._stop: Callable[[], Callable[[], list[Call]]] | None = start()
        self._thread_id, self._start_cpu_secs, self._start_secs = threading.get_ident(), time.thread_time(), clock()
        with self._lock:  # Another thread may call `stop` as soon as there is one patch.
            self._patches = tf_internals.patch_profiler_users(self.stop)
            Window._running = self
        threading.Thread(target=self._watch, args=[clock() + most_secs], name="profhooks-input", daemon=True).start()

    @classmethod
    def stop_running(cls) -> None:
        if cls._running is not None:
            cls._running.stop()

    @property
    def is_running(self) -> bool:
        return self._stop is not None

    def own_cpu_share(self) -> float:
        """How busy the thread that started it has been since. On another thread, it may have been all the time."""
        if threading.get_ident() != self._thread_id:
            return 1
        return (time.thread_time() - self._start_cpu_secs) / (clock() - self._start_secs)

    def stop(self) -> None:
        """From any thread."""
        if os.getpid() != self._process_id:
            return
        with self._lock:
            stop, self._stop = self._stop, None
            if stop is None:
                return
            try:
                self._read = stop()
            except (OSError, tf.errors.OpError):  # This may be inside the user's own call.
                self._read = list
            finally:
                Window._running = None
                for patch in self._patches:
                    patch.undo()

    def calls(self) -> list[Call]:
        """After `stop`. Their times are Unix times, as those of `gil_looks` are."""
        calls = self._read()
        if not calls or calls[0].start_us > self._start_us // 2:
            return calls
        shift_us = self._start_us
        return [Call(path, start + shift_us, end + shift_us, parallelism) for path, start, end, parallelism in calls]

    def _watch(self, until_secs: float) -> None:
        while self.is_running and clock() < until_secs:
            was_quiet = not writers.busy
            look = look_at_gil()
            if look and was_quiet and not writers.busy:  # Our own writers hold the GIL too.
                self.gil_looks.append(look)
        self.stop()
