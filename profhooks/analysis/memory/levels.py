"""Memory between steps, over training: the series in which a leak shows."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable, NamedTuple

from profhooks.analysis.memory.growth import MemorySample

_LEAST_BYTES = 1024  # Less is only the step's results.


class Levels(NamedTuple):
    measured: str  # An allocator, a device or the process.
    task: str | None
    steps: tuple[int, ...]
    bytes: tuple[int, ...]


def levels_of(samples: Iterable[MemorySample]) -> tuple[Levels, ...]:
    """The largest rise comes first. Where several sessions or train ops measured one thing, only that one is kept."""
    series: dict[tuple, dict[int, int]] = defaultdict(dict)
    for sample in samples:
        series[sample.series, sample.task].setdefault(sample.step, sample.bytes)
    levels = [
        Levels(key[0], task, tuple(sorted(by_step)), tuple(by_step[step] for step in sorted(by_step)))
        for (key, task), by_step in series.items()
        if len(by_step) > 1 and max(by_step.values()) >= _LEAST_BYTES
    ]
    chosen: dict[tuple, Levels] = {}
    for each in sorted(levels, key=lambda each: each.bytes[0] - each.bytes[-1]):
        chosen.setdefault((each.measured, each.task), each)
    return tuple(chosen.values())
