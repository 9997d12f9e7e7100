"""Notices runs that take far longer than those around them, and when the next is due."""

from __future__ import annotations

import math
import statistics
from collections import deque

from profhooks.trace.job_log import Stalls

_WINDOW = 31
_LEAST_HISTORY = 3
_STALL_FACTOR = 4
_LEAST_STALL_SECS = 0.02
_MOST_LISTED_STEPS = 16
_MOST_TRACES = 3


class Usual:
    """The median of the latest durations. It is infinite until there are a few, so that nothing exceeds it."""

    __slots__ = ("_added", "_latest", "secs")

    def __init__(self) -> None:
        self.secs = math.inf
        self._latest: deque[float] = deque(maxlen=_WINDOW)
        self._added = 0

    def add(self, secs: float) -> None:
        self._latest.append(secs)
        self._added += 1
        if not self._added % 16 or _LEAST_HISTORY <= self._added < 16:
            self.secs = statistics.median(self._latest)

    def stall_secs(self, secs: float) -> float:
        """The time beyond the usual, if that makes a stall, and otherwise 0."""
        is_stall = secs > _STALL_FACTOR * self.secs and secs - self.secs > _LEAST_STALL_SECS
        return secs - self.secs if is_stall else 0.0


class StallLog:
    def __init__(self) -> None:
        self.record = Stalls()
        self.next_step: int | None = None  # Where the next is expected, while one is worth tracing.
        self._latest: deque[tuple[int, float]] = deque(maxlen=8)
        self._traces_left = _MOST_TRACES

    def add(self, step: int, shown_step: int, secs: float) -> None:
        """`step` counts the job's own steps; `shown_step` is the number that the user knows."""
        record = self.record
        self.record = record._replace(
            count=record.count + 1,
            total_us=record.total_us + round(secs * 1e6),
            steps=(*record.steps, shown_step)[:_MOST_LISTED_STEPS],
        )
        # A busy machine adds stalls of its own, so the period is taken between the largest.
        self._latest.append((step, secs))
        least_secs = max(secs for _, secs in self._latest) / 2
        large = [step for step, secs in self._latest if secs >= least_secs]
        if len(large) > 1 and self._traces_left:
            self.next_step = 2 * large[-1] - large[-2]

    def use_trace(self) -> None:
        self._traces_left -= 1
        self.next_step = None

    def explain(self, op: str, op_type: str | None, source: str | None) -> None:
        self.record = self.record._replace(op=op, op_type=op_type, source=source)
        self._traces_left, self.next_step = 0, None
