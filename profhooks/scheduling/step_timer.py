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
        self.total_secs = 0.0  # Inside untraced runs.
        # Time is counted from start to start, so that Python's time between steps counts, and so does every stall.
        self._elapsed_secs = 0.0
        self._steps = 0
        self._steps_since_start = self._steps_a_run = 0
        self._lap_start = 0, 0.0  # `_steps` and `_elapsed_secs` then.
        self._lap_rate: float | None = None
        self._last_start_secs: float | None = None
        self._slow_factor = slow_factor
        self._slow_steps = 0
        self._usual_secs: deque[float] = deque(maxlen=_WINDOW)

    def add(self, start_secs: float, end_secs: float, steps: int = 1) -> None:
        """Notes an untraced run, which made `steps` steps."""
        self._durations_secs.append((end_secs - start_secs) / steps)
        self.total_secs += end_secs - start_secs
        if self._last_start_secs is not None:
            self._elapsed_secs += start_secs - self._last_start_secs
            self._steps += self._steps_since_start
        self._last_start_secs = start_secs
        self._steps_since_start = self._steps_a_run = steps

    def skip(self) -> None:
        """Notes a run whose length says nothing about the others. It still counts towards the rate."""
        self._steps_since_start += self._steps_a_run

    def leave_out_tracing(self, traced_secs: float) -> None:
        """Counts a traced run, which took this long with our work around it, as one of the usual length."""
        if self._last_start_secs is not None:
            self._last_start_secs += max(
                0, traced_secs - statistics.median(self._durations_secs.copy()) * self._steps_a_run
            )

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

    def fastest_step_secs(self) -> float:
        """Of the latest steps. Unlike the median, it holds on a busy machine."""
        return min(self._durations_secs.copy(), default=0.0)

    def examples_per_sec(self, batch_size: int | None) -> float | None:
        """Over all steps."""
        return self._rate(batch_size, self._steps, self._elapsed_secs)

    def end_lap(self, batch_size: int | None) -> tuple[float | None, int]:
        """Examples per second since the last lap's end, and over how many steps. With none, that lap's rate holds."""
        steps, secs = self._steps - self._lap_start[0], self._elapsed_secs - self._lap_start[1]
        if steps or not self._steps:
            self._lap_start, self._lap_rate = (self._steps, self._elapsed_secs), self._rate(batch_size, steps, secs)
        return self._lap_rate, steps

    def _rate(self, batch_size: int | None, steps: int, secs: float) -> float | None:
        if not steps and self._durations_secs:
            steps, secs = 1, self._durations_secs[-1]
        return batch_size * steps / secs if batch_size and secs > 0 else None
