"""The speed of one train op's untraced steps."""

from __future__ import annotations

import statistics
from collections import deque

_WINDOW = 50
_LEAST_HISTORY = 10
# One slow step is a checkpoint or a garbage collection, and the next would show nothing of it.
_SLOW_IN_A_ROW = 3


class StepTimer:
    def __init__(self, slow_factor: float | None) -> None:
        self._durations_secs: deque[float] = deque(maxlen=_WINDOW)
        self._periods_secs: deque[float] = deque(maxlen=_WINDOW)
        self._last_start_secs: float | None = None
        self._slow_factor = slow_factor
        self._slow_steps = 0
        self._usual_secs: deque[float] = deque(maxlen=_WINDOW)

    def add(self, start_secs: float, end_secs: float, steps: int = 1) -> None:
        """Notes an untraced run, which made `steps` steps."""
        self._durations_secs.append((end_secs - start_secs) / steps)
        if self._last_start_secs is not None:
            self._periods_secs.append((start_secs - self._last_start_secs) / steps)
        self._last_start_secs = start_secs

    def skip(self) -> None:
        """Notes a run whose time says nothing about the others."""
        self._last_start_secs = None

    def turned_slow(self) -> bool:
        """Judges the latest step. True once for each slowdown, which then becomes the usual speed."""
        usual, latest_secs = self._usual_secs, self._durations_secs[-1]
        is_slow = len(usual) >= _LEAST_HISTORY and latest_secs > (self._slow_factor or 0) * statistics.median(usual)
        self._slow_steps = self._slow_steps + 1 if is_slow else 0
        usual.append(latest_secs)
        if self._slow_steps < _SLOW_IN_A_ROW:
            return False
        self._slow_steps = 0
        usual.clear()
        return True

    def median_step_us(self) -> int | None:
        durations = self._durations_secs.copy()
        return round(statistics.median(durations) * 1e6) if durations else None

    def examples_per_sec(self, batch_size: int | None) -> float | None:
        """From one step's start to the next, so that Python's time between steps counts."""
        periods = self._periods_secs.copy() or self._durations_secs.copy()
        period_secs = statistics.median(periods) if periods else 0
        return batch_size / period_secs if batch_size and period_secs else None
