"""Requests for a trace from outside a running job: a touched file, or a signal."""

from __future__ import annotations

import math
import os
import signal
import threading
from types import FrameType
from typing import Callable

from profhooks.files import PathLike
from profhooks.log import logger

_POLL_SECS = 0.25


class Triggers:
    def __init__(self, path: PathLike | None, signal_number: int | None) -> None:
        self._requests = 0
        self._next_poll_secs = 0.0 if path else math.inf
        self._path = path
        self._touched_ns = self._read_touched_ns()
        self._signal_number = signal_number
        self._previous_handler: Callable[[int, FrameType | None], object] | int | None = None
        if signal_number is not None:
            try:
                self._previous_handler = signal.signal(signal_number, self._on_signal)
            except ValueError:
                logger.warning("trigger_signal is off: only the main thread can set it up, so build the hook there.")

    def count(self, now_secs: float) -> int:
        """The requests so far."""
        if now_secs >= self._next_poll_secs:
            self._poll(now_secs)
        return self._requests

    def _poll(self, now_secs: float) -> None:
        # The file is left in place, so that one touch reaches every worker that shares it.
        self._next_poll_secs = now_secs + _POLL_SECS
        touched_ns = self._read_touched_ns()
        if touched_ns is not None and touched_ns != self._touched_ns:
            self._requests += 1
        self._touched_ns = touched_ns

    def close(self) -> None:
        if self._signal_number is None or threading.current_thread() is not threading.main_thread():
            return
        if signal.getsignal(self._signal_number) == self._on_signal and callable(self._previous_handler):
            signal.signal(self._signal_number, self._previous_handler)

    def _read_touched_ns(self) -> int | None:
        try:
            return os.stat(self._path).st_mtime_ns if self._path else None
        except OSError:
            return None

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._requests += 1
        if callable(self._previous_handler):
            self._previous_handler(number, frame)
