"""Sorts traces by train op and worker, and gives each group's medians and spread."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Hashable, Iterable, NamedTuple, Sequence

import numpy as np

from profhooks.analysis import names
from profhooks.analysis.result import run_label
from profhooks.analysis.time.analysis import StepTime


class Spread(NamedTuple):
    median: float
    lower_quartile: float
    upper_quartile: float
    lowest: float
    highest: float


class TypicalTime(NamedTuple):
    name: str
    median_us: float
    lowest_us: int
    highest_us: int


@dataclass(frozen=True)
class Group:
    """The traces of one train op on one worker."""

    label: str
    fetches: tuple[str, ...]
    task: str | None
    steps: tuple[int | None, ...]
    wall_us: Spread
    untraced_step_us: float | None
    examples_per_sec: float | None
    ops: tuple[TypicalTime, ...] = field(repr=False)
    by_type: tuple[TypicalTime, ...] = field(repr=False)
    by_scope: tuple[TypicalTime, ...] = field(repr=False)
    by_phase: tuple[TypicalTime, ...]
    members: tuple[int, ...] = field(repr=False)  # Indexes among the traces.
    typical: int = field(repr=False)  # The member of median length.


def spread_of(values: Sequence[float]) -> Spread:
    return Spread(*(float(value) for value in np.percentile(values, [50, 25, 75, 0, 100])))


def groups_of(analyses: Sequence[StepTime]) -> tuple[Group, ...]:
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, analysis in enumerate(analyses):
        # Traces saved by other tools do not name their fetches, so they are told apart by their update ops.
        updates = () if analysis.fetches else frozenset(op.name for op in analysis.ops if names.is_update_type(op.type))
        members[analysis.fetches, updates, analysis.task].append(index)
    return tuple(_group(analyses, indexes) for indexes in members.values())


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _group(analyses: Sequence[StepTime], indexes: list[int]) -> Group:
    own = [analyses[index] for index in indexes]
    first = own[0]
    updated = sorted(op.name.partition("/")[0] for op in first.ops if names.is_update_type(op.type))
    return Group(
        label=run_label(first.fetches or tuple(dict.fromkeys(updated)), first.task),
        fetches=first.fetches,
        task=first.task,
        steps=tuple(analysis.step for analysis in own),
        wall_us=spread_of([analysis.wall_us for analysis in own]),
        untraced_step_us=_median(analysis.untraced_step_us for analysis in own),
        examples_per_sec=_median(analysis.examples_per_sec for analysis in own),
        ops=_typical([((op.name, op.total_us) for op in analysis.ops) for analysis in own]),
        by_type=_typical([analysis.by_type for analysis in own]),
        by_scope=_typical([analysis.by_scope for analysis in own]),
        by_phase=_typical([analysis.by_phase for analysis in own]),
        members=tuple(indexes),
        typical=sorted(indexes, key=lambda index: analyses[index].wall_us)[(len(indexes) - 1) // 2],
    )


def _typical(per_trace: Sequence[Iterable[tuple[str, int | None]]]) -> tuple[TypicalTime, ...]:
    """A name that is missing from a trace took no time in it."""
    columns: dict[str, list[int]] = defaultdict(lambda: [0] * len(per_trace))
    for position, totals in enumerate(per_trace):
        for name, total_us in totals:
            if total_us is not None:
                columns[name][position] += total_us
    rows = [TypicalTime(name, statistics.median(us), min(us), max(us)) for name, us in columns.items()]
    return tuple(sorted(rows, key=lambda row: -row.median_us))
