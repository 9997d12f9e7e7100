"""Compares job logs: the time from one step's start to the next, over all steps, and the parts of it."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Sequence

from profhooks.analysis.diff.change import DECREASE, INCREASE, NOISE, STANDARD_ERRORS, TOO_FEW_STEPS, UNKNOWN, Change
from profhooks.trace.job_log import CHECKPOINT, EVALUATION, PROFILER, STEPS, JobLog

# Noise is judged from how the time a step varies between this many equal blocks of the job. Single steps would not
# do, since slow ones come together.
BLOCKS = 8
# One long stall makes the blocks differ as much as it changes the mean, so a ratio this large counts by itself.
_CLEAR_RATIO = 1.5
# Saves and evaluations fall in few blocks by design, and are left out of them. Each is taken to vary by this share.
_CHORE_NOISE_SHARE = 0.15
_NAME = "time per step, start to start"


class PartShift(NamedTuple):
    """In microseconds a step."""

    kind: str
    name: str
    source: str | None
    old: float
    new: float
    change: float


@dataclass(frozen=True)
class JobDiff:
    task: str | None
    old_steps: int
    new_steps: int
    step_us: Change  # Means.
    parts: tuple[PartShift, ...]  # The largest change first. Their changes sum to that of `step_us`.

    @property
    def chief_part(self) -> PartShift | None:
        """The one that did most to move the whole."""
        sign = math.copysign(1, self.step_us.increase_pct or 0)
        return max(self.parts, key=lambda part: sign * part.change) if self.step_us.increase_pct else None


def latest_by_task(logs: Sequence[JobLog]) -> dict[str | None, JobLog]:
    return {log.task: log for log in sorted(logs, key=lambda log: log.unix_time_secs)}


def train_op_name(log: JobLog) -> str:
    """Of the one that took the most time; empty if there is none."""
    parts = [part for part in log.parts if part.kind == STEPS]
    return max(parts, key=lambda part: (not part.activity, part.total_us)).name if parts else ""


def compare_jobs(old: JobLog, new: JobLog) -> JobDiff:
    before, after = _per_step_us(old), _per_step_us(new)
    sources = {(part.kind, part.name): part.source for part in old.parts + new.parts if part.kind != STEPS}
    parts = []
    for kind, name in {**before, **after} if before and after else ():
        old_us, new_us = before.get((kind, name), 0.0), after.get((kind, name), 0.0)
        parts.append(PartShift(kind, name, sources.get((kind, name)), old_us, new_us, new_us - old_us))
    parts.sort(key=lambda part: -abs(part.change))
    old_mean_us, new_mean_us = (sum(side.values()) or None for side in (before, after))
    return JobDiff(new.task, old.steps, new.steps, _change(old, old_mean_us, new, new_mean_us), tuple(parts))


def _per_step_us(log: JobLog) -> dict[tuple[str, str], float]:
    """By kind and name. The steps themselves are one part, since a change may rename the train op."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for part in log.parts if log.steps > 1 else ():
        if part.kind != PROFILER:
            totals[part.kind, "" if part.kind == STEPS else part.name] += part.total_us / (log.steps - 1)
    return totals


def _change(old: JobLog, old_us: float | None, new: JobLog, new_us: float | None) -> Change:
    if old_us is None or new_us is None:
        return Change(_NAME, old_us, new_us, None, UNKNOWN)
    if min(old.steps, new.steps) <= BLOCKS:
        verdict = TOO_FEW_STEPS
    else:
        noise_us = STANDARD_ERRORS * math.hypot(_error_us(old), _error_us(new))
        is_real = abs(new_us - old_us) > min(noise_us, (_CLEAR_RATIO - 1) * min(old_us, new_us))
        verdict = NOISE if not is_real else INCREASE if new_us > old_us else DECREASE
    return Change(_NAME, old_us, new_us, 100 * (new_us / old_us - 1), verdict)


def _error_us(log: JobLog) -> float:
    """The standard error of the mean time a step."""
    all_steps, done = sum(stretch.steps for stretch in log.history), 0
    steps, totals_us = [0] * BLOCKS, [0] * BLOCKS
    for stretch in log.history:
        if stretch.steps:
            block = done * BLOCKS // all_steps
            done += stretch.steps
            steps[block] += stretch.steps
            totals_us[block] += stretch.total_us - stretch.checkpoint_us - stretch.evaluation_us - stretch.profiler_us
    means_us = [total_us / count for total_us, count in zip(totals_us, steps) if count]
    variance = statistics.variance(means_us) / len(means_us) if len(means_us) > 1 else 0
    for part in log.parts:
        if part.kind in (CHECKPOINT, EVALUATION):
            variance += (_CHORE_NOISE_SHARE * part.total_us / (log.steps - 1)) ** 2 / max(1, part.count)
    return math.sqrt(variance)
