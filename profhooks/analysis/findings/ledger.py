"""What the rules about a job's loop work on: the parts of its time that no finding has yet explained."""

from __future__ import annotations

import statistics
from typing import Callable, Iterable, NamedTuple, Sequence

from profhooks.analysis.job.account import loop_steps, total_us
from profhooks.analysis.job.matching import Job, is_run, ordinary_run_us
from profhooks.analysis.time.symptoms import Symptoms
from profhooks.trace.job_log import OPS, PROFILER, STEPS, SUMMARY, Part, Stretch
from profhooks.units import format_share, format_us, short_source

PLUMBING_US = 200  # What any step spends in Python, in a hook, or on a tiny run.
_LEAST_STEPS = 4
_LEAST_SHARE = 0.15
_LEAST_ONE_OFF_US = 2_000_000
_LEAST_LOSS_US = 50_000  # In all; one hiccup of a busy machine can take nearly as long.


class Cause(NamedTuple):
    kind: str
    message: str
    advice: str
    source: str | None
    saving_us: float
    parts: Sequence[Part] = ()  # Those that it explains.
    ops: tuple[str, ...] = ()
    is_estimate: bool = False


class Ledger:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.log = job.log
        self.steps = loop_steps(job.log)
        # Our own time is not the user's fault, and must not hide what is.
        self._parts = [part for part in job.log.parts if part.kind != PROFILER]
        self.users_us = total_us(self._parts)
        # 0 if every run was cold and none was traced.
        self.warm_run_us = ordinary_run_us(job.log) or job.median(lambda trace: trace.wall_us)

    def unexplained(self, *kinds: str, activity: str | None = None) -> list[Part]:
        return [part for part in self._parts if part.kind in kinds and activity in (None, part.activity)]

    def explain(self, parts: Sequence[Part]) -> None:
        self._parts = [part for part in self._parts if part not in parts]

    def matters(self, lost_us: float, floor_us_per_step: int = 0) -> bool:
        return lost_us >= max(_LEAST_SHARE * self.users_us, _LEAST_LOSS_US, floor_us_per_step * self.steps)

    def recurs(self, parts: Sequence[Part]) -> bool:
        """What happens once and briefly, such as a late import, is no fault of the loop."""
        return _count_of_largest(parts) >= 2 or total_us(parts) >= _LEAST_ONE_OFF_US

    def amount(self, lost_us: float) -> str:
        return f"{format_share(lost_us / self.log.loop_us)} of the loop"

    def pace(self, parts: Sequence[Part], lost_us: float | None = None) -> str:
        """How often the parts take time, and how much."""
        count = max(1, _count_of_largest(parts))
        each, period = format_us((lost_us or total_us(parts)) / count), round(self.steps / count)
        return f"{each} every {period:,} steps" if period > 1 else f"{each} a step"

    def displaced_us(self) -> float:
        """What the steps that had only a cold run would have taken with a warm one."""
        runs = [part for part in self.log.parts if part.kind == STEPS and is_run(part)]
        with_summaries = [part for part in runs if part.activity == SUMMARY]
        warm_steps = most_often(with_summaries) + most_often(part for part in runs if part not in with_summaries)
        return max(0, self.steps - warm_steps) * self.warm_run_us

    def plain_runs(self) -> list[Part]:
        return [part for part in self.unexplained(STEPS) if part.activity not in (OPS, SUMMARY)]

    def beyond_work_us(self, work_us: Callable[[Symptoms], int], most_share: float) -> float:
        """What the plain runs take beyond their ops' work, up to a share of them. 0 without a trace.

        Whatever holds them up also takes a core from the ops, so the quickest trace is the nearest to the truth.
        """
        runs, traces = self.plain_runs(), self.job.traces_of_step().values()
        beyond_us = total_us(runs) - self.log.stalls.total_us - min(map(work_us, traces), default=0) * most_often(runs)
        return min(max(0, beyond_us), most_share * total_us(runs)) if traces else 0

    def warm_up_us(self, figure: Callable[[Stretch], int]) -> float:
        """How much longer an occasional task took the first time than later, as it built its ops."""
        times_us = [us for us in map(figure, self.log.history) if us]
        return max(0, times_us[0] - statistics.median(times_us[1:])) if len(times_us) > 1 else 0


def has_judged_loop(job: Job) -> bool:
    return not job.is_trivial and loop_steps(job.log) >= _LEAST_STEPS and job.log.loop_us > 0


def most_often(parts: Iterable[Part]) -> int:
    return max((part.count for part in parts), default=0)


def _count_of_largest(parts: Sequence[Part]) -> int:
    """A hook that looks in on every step must not make its rare work seem frequent."""
    return max(parts, key=lambda part: part.total_us).count if parts else 0


def chief(parts: Sequence[Part]) -> Part:
    """The largest part; or, if that has no line, a fairly large one that has."""
    return max(parts, key=lambda part: part.total_us * (3 if part.source else 1))


def named(name: str, source: str | None) -> str:
    return f"{name} ({short_source(source)})" if source else name
