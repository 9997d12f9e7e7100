"""When to trace. Pure: steps and a clock in, yes or no out."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass

DEFAULT_EVERY_N_STEPS = 100


@dataclass(frozen=True)
class Schedule:
    every_n_steps: int | None = None
    every_n_secs: float | None = None
    at_steps: tuple[int, ...] = ()  # In ascending order.
    warmup_steps: int = 0
    burst_steps: int = 1
    # Each period of `every_n_steps` is cut into `turns` windows, and this worker has window `turn`.
    turn: int = 0
    turns: int = 1
    # Periods count from this step.
    origin_step: int = 0

    def next_step(self, step: int) -> float:
        """The first step from `step` on that is due; infinity if there is none."""
        due = math.inf
        if self.every_n_steps:
            period = self.every_n_steps
            first = self.origin_step + period + self.turn * (period // self.turns)
            due = first + max(0, -((first - step) // period)) * period
        index = bisect.bisect_left(self.at_steps, step)
        return min(due, self.at_steps[index]) if index < len(self.at_steps) else due

    def is_my_turn(self, step: int) -> bool:
        if self.turns == 1 or not self.every_n_steps:
            return True
        return step % self.every_n_steps // (self.every_n_steps // self.turns) == self.turn

    def next_secs(self, now_secs: float) -> float:
        """When a trace is next due by the clock, given one at `now_secs`."""
        return now_secs + self.every_n_secs if self.every_n_secs else math.inf

    def describe(self) -> str:
        parts = [
            f"every {self.every_n_steps} steps" if self.every_n_steps else "",
            f"every {self.every_n_secs:g} seconds" if self.every_n_secs else "",
            f"at steps {list(self.at_steps[:10])}" if self.at_steps else "",
            f"after {self.warmup_steps} warm-up steps" if self.warmup_steps else "",
        ]
        return ", ".join(filter(None, parts)) or "on demand"
