"""Sorts traces by train op and worker, and gives each group's medians and spread."""

from __future__ import annotations

import operator
import statistics
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Hashable, Iterable, NamedTuple, Sequence

import numpy as np

from profhooks.analysis import names
from profhooks.analysis.models import model_numbers
from profhooks.analysis.result import run_label
from profhooks.analysis.time.analysis import StepTime
from profhooks.analysis.time.breakdown import LayerTime
from profhooks.trace.graph import GraphInfo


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


class TypicalLayer(NamedTuple):
    time: TypicalTime
    forward_us: float
    backward_us: float
    layer: LayerTime  # In one of the traces, the median one if possible.


@dataclass(frozen=True)
class Group:
    """The traces of one train op of one model on one worker. Those of runs with occasional work are a group apart."""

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
    by_source: tuple[TypicalTime, ...] = field(repr=False)
    by_layer: tuple[TypicalLayer, ...] = field(repr=False)
    in_slowest_layer: tuple[TypicalLayer, ...] = field(repr=False)
    op_time_us: float  # The median of the summed op time. No median in the tables is larger.
    layer_time_us: float  # The same over the rows of layers.
    members: tuple[int, ...] = field(repr=False)  # Indexes among the traces.
    typical: int = field(repr=False)  # The member of median length.
    occasional_fetches: tuple[str, ...] = ()


def spread_of(values: Sequence[float]) -> Spread:
    return Spread(*(float(value) for value in np.percentile(values, [50, 25, 75, 0, 100])))


def groups_of(analyses: Sequence[StepTime], graphs: Sequence[GraphInfo | None]) -> tuple[Group, ...]:
    """The train op that takes the most time comes first, and occasional work last."""
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, analysis in enumerate(analyses):
        # Traces saved by other tools do not name their fetches, so they are told apart by their update ops.
        updates = () if analysis.fetches else frozenset(op.name for op in analysis.ops if names.is_update_type(op.type))
        members[analysis.fetches, updates, analysis.occasional_fetches, analysis.task].append(index)
    groups = []
    for indexes in members.values():
        numbers = model_numbers([graphs[index] for index in indexes], analyses[indexes[0]].fetches)
        for model in range(max(numbers) + 1):
            group = _group(analyses, [index for index, number in zip(indexes, numbers) if number == model])
            groups.append(replace(group, label=f"{group.label} (model {model + 1})") if any(numbers) else group)
    # A train op's workers stay together, in their order.
    spent_us: dict[tuple[str, ...], float] = defaultdict(float)
    for group in groups:
        untraced_us = max(analyses[index].untraced_total_us or 0 for index in group.members)
        spent_us[group.fetches] += untraced_us + group.wall_us.median * len(group.members)
    return tuple(sorted(groups, key=lambda group: (bool(group.occasional_fetches), -spent_us[group.fetches])))


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _overall_rate(analyses: Sequence[StepTime]) -> float | None:
    """Each trace has the rate since the one before. A median would drop the stretches that hold a stall."""
    laps = [(each.rate_steps, each.examples_per_sec) for each in analyses if each.rate_steps and each.examples_per_sec]
    if not laps:
        return _median(each.examples_per_sec for each in analyses)
    return sum(steps for steps, _ in laps) / sum(steps / rate for steps, rate in laps)


def _group(analyses: Sequence[StepTime], indexes: list[int]) -> Group:
    own = [analyses[index] for index in indexes]
    first = own[0]
    updated = sorted(op.name.partition("/")[0] for op in first.ops if names.is_update_type(op.type))
    extra = first.occasional_fetches
    label = run_label(tuple(name for name in first.fetches or dict.fromkeys(updated) if name not in extra), first.task)
    ordinary = [] if extra else own  # The speed of untraced steps is that of ordinary ones.
    typical = sorted(indexes, key=lambda index: analyses[index].wall_us)[(len(indexes) - 1) // 2]
    layers = [analyses[index].by_layer for index in sorted(indexes, key=typical.__eq__)]
    by_layer = _typical_layers(layers)
    slowest = by_layer[0].time.name if by_layer else None
    return Group(
        label=f"{label} with occasional {run_label(extra, None)}" if extra else label,
        occasional_fetches=extra,
        fetches=first.fetches,
        task=first.task,
        steps=tuple(analysis.step for analysis in own),
        wall_us=spread_of([analysis.wall_us for analysis in own]),
        untraced_step_us=_median(analysis.untraced_step_us for analysis in ordinary),
        examples_per_sec=_overall_rate(ordinary),
        ops=_typical([((op.name, op.total_us) for op in analysis.ops) for analysis in own]),
        by_type=_typical([analysis.by_type for analysis in own]),
        by_scope=_typical([analysis.by_scope for analysis in own]),
        by_phase=_typical([analysis.by_phase for analysis in own]),
        by_source=_typical([((row.name, row.total_us) for row in analysis.by_source) for analysis in own]),
        by_layer=by_layer,
        in_slowest_layer=_typical_layers(
            [[part for row in rows if row.name == slowest for part in row.parts] for rows in layers]
        ),
        op_time_us=statistics.median(sum(phase.total_us for phase in analysis.by_phase) for analysis in own),
        layer_time_us=statistics.median(sum(row.total_us for row in rows) for rows in layers),
        members=tuple(indexes),
        typical=typical,
    )


def _typical_layers(per_trace: Sequence[Sequence[LayerTime]]) -> tuple[TypicalLayer, ...]:
    last = {row.name: row for rows in per_trace for row in rows}
    totals, forward, backward = (
        {time.name: time for time in _typical([((row.name, figure(row)) for row in rows) for rows in per_trace])}
        for figure in map(operator.attrgetter, ("total_us", "forward_us", "backward_us"))
    )
    return tuple(
        TypicalLayer(time, forward[name].median_us, backward[name].median_us, last[name])
        for name, time in totals.items()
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
