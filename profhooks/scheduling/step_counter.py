"""Follows the global step without reading it on every run, which would cost half a tiny step."""

from __future__ import annotations

import math
from typing import Callable


class StepCounter:
    """`read_step` gives the global step, or None if it cannot be read. Without it, runs are counted."""

    def __init__(self, read_step: Callable[[], int | None] | None) -> None:
        self.runs = 0
        self.follows_step = read_step is not None
        self.has_moved = read_step is None
        self.first_step: int | None = None
        self._read_step = read_step
        self._last: tuple[int, int] | None = None
        self._steps_per_run = 1.0

    def count_run(self) -> int:
        """Counts a run that is starting, and gives its number, from 0."""
        self.runs += 1
        return self.runs - 1

    def read(self, run: int) -> int | None:
        """The step at the start of run number `run`."""
        step = run if self._read_step is None else self._read_step()
        if step is None:
            return None
        if self.first_step is None:
            self.first_step = step
        self.has_moved = self.has_moved or step != self.first_step
        if self._last is not None and run > self._last[0]:
            # Other workers, or a loop in the graph, may advance it by more than one a run.
            rate = (step - self._last[1]) / (run - self._last[0])
            self._steps_per_run = max(1.0, rate, self._steps_per_run * 0.75)
        self._last = run, step
        return step

    def runs_to_skip(self, steps_away: float) -> float:
        """How many runs may pass before a step that far off could be reached."""
        if steps_away == math.inf:
            return math.inf
        rate = self._steps_per_run
        # The gap at most doubles, so the rate is known before it is relied on.
        return max(1, min(self.runs, steps_away // (rate if rate == 1 else 2 * rate)))
