"""Arithmetic on stretches of time."""

from __future__ import annotations

from typing import Iterable

from profhooks.trace.runs import Run


def covered_us(runs: Iterable[Run]) -> int:
    """The time in which at least one of `runs` is under way. They must be in order of start."""
    total_us, reached_us = 0, None
    for run in runs:
        end_us = run.start_us + run.duration_us
        if reached_us is None or run.start_us > reached_us:
            total_us, reached_us = total_us + run.duration_us, end_us
        elif end_us > reached_us:
            total_us, reached_us = total_us + end_us - reached_us, end_us
    return total_us


def alone_us(waits: list[Run], work: list[Run]) -> int:
    """The time in which one of `waits` is under way and none of `work` is."""
    if not waits:
        return 0
    return covered_us(sorted(waits + work, key=lambda run: run.start_us)) - covered_us(work)


def take_lane(lane_ends_us: list[int], start_us: int, duration_us: int) -> int:
    """The first lane that is free at `start_us`, which is then marked as taken."""
    end_us = start_us + (duration_us or 1)
    lane = 0
    for free_us in lane_ends_us:
        if free_us <= start_us:
            lane_ends_us[lane] = end_us
            return lane
        lane += 1  # noqa: SIM113 - enumerate() is slower, and this runs for every op.
    lane_ends_us.append(end_us)
    return lane
