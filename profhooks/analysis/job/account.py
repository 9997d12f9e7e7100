"""The account of a job: its log as the figures that are shown."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Iterable, NamedTuple

from profhooks.analysis.names import largest_first
from profhooks.trace import job_log
from profhooks.trace.job_log import JobLog, Part, Stalls

_ACTIVITY_NAMES = {
    job_log.FEED: "feeding",
    job_log.OPS: "op by op",
    job_log.INPUT: "waiting for input",
    job_log.SUMMARY: "with summaries",
    job_log.DEVICE_WAIT: "waiting for the device",
    job_log.RETRACING: "tracing",
    job_log.RESTART: "between sessions",
}


class PartTime(NamedTuple):
    kind: str
    name: str
    source: str | None
    count: int  # type: ignore[assignment]  # The steps in which it took time.
    total_us: int


class KindTime(NamedTuple):
    kind: str
    total_us: int
    share: float


@dataclass(frozen=True)
class Account:
    task: str | None
    unix_time_secs: float  # When the job started.
    steps: int
    startup_us: int  # Up to the end of the first step.
    loop_us: int  # From there to the end of the last step.
    examples_per_sec: float | None  # Over all of the loop.
    # Each of these is largest first.
    parts: tuple[PartTime, ...]
    by_kind: tuple[KindTime, ...]
    startup_parts: tuple[PartTime, ...]
    startup_by_kind: tuple[KindTime, ...]
    stalls: Stalls


def account_of(log: JobLog) -> Account:
    loop_us = log.loop_us
    return Account(
        task=log.task,
        unix_time_secs=log.unix_time_secs,
        steps=log.steps,
        startup_us=log.startup_us,
        loop_us=loop_us,
        examples_per_sec=loop_steps(log) * log.batch_size * 1e6 / loop_us if log.batch_size and loop_us else None,
        parts=part_times(log.parts),
        by_kind=_by_kind(log.parts),
        startup_parts=part_times(log.startup),
        startup_by_kind=_by_kind(log.startup),
        stalls=log.stalls,
    )


def loop_steps(log: JobLog) -> int:
    """The first step belongs to the start-up."""
    return max(0, log.steps - 1)


def total_us(parts: Iterable[Part]) -> int:
    return sum(part.total_us for part in parts)


def job_label(job: JobLog | Account) -> str:
    """Tells a job from the others in its folder."""
    try:
        started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(job.unix_time_secs))
    except (OverflowError, OSError, ValueError):
        started = "at an unknown time"
    return f"{job.task or 'Job'}, started {started}"


def part_times(parts: Iterable[Part]) -> tuple[PartTime, ...]:
    ordered = sorted(parts, key=lambda part: -part.total_us)
    return tuple(PartTime(part.kind, _full_name(part), part.source, part.count, part.total_us) for part in ordered)


def _full_name(part: Part) -> str:
    """Parts can differ in nothing but their activity."""
    return f"{part.name} ({_ACTIVITY_NAMES.get(part.activity, part.activity)})" if part.activity else part.name


def _by_kind(parts: tuple[Part, ...]) -> tuple[KindTime, ...]:
    totals: dict[str, int] = defaultdict(int)
    for part in parts:
        totals[part.kind] += part.total_us
    all_us = total_us(parts)
    return tuple(KindTime(kind, us, us / all_us) for kind, us in largest_first(totals) if us)
