"""Many traces together: medians and spread for each train op and worker, and the findings."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Hashable, Iterable, NamedTuple, Sequence

import numpy as np

from profhooks.analysis import names
from profhooks.analysis.findings.step import LEAST_LOSS_US, diagnose
from profhooks.analysis.memory.growth import find_growth, samples_of
from profhooks.analysis.memory.peaks import AllocatorPeak, allocator_peaks
from profhooks.analysis.result import NOT_IN_JSON, Finding, run_label
from profhooks.analysis.time.analysis import TimeAnalysis, analyze_time
from profhooks.trace.trace import Trace
from profhooks.units import format_us

_STRAGGLER_RATIO = 1.5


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
    members: tuple[int, ...] = field(repr=False, metadata=NOT_IN_JSON)  # Indexes among the traces.
    typical: int = field(repr=False, metadata=NOT_IN_JSON)  # The member of median length.


@dataclass(frozen=True)
class Overview:
    traces: tuple[TimeAnalysis, ...]
    groups: tuple[Group, ...]
    findings: tuple[Finding, ...]
    peaks: tuple[list[AllocatorPeak], ...] = field(metadata=NOT_IN_JSON)  # For each trace.


def spread_of(values: Sequence[float]) -> Spread:
    return Spread(*(float(value) for value in np.percentile(values, [50, 25, 75, 0, 100])))


def overview_of(traces: Iterable[Trace]) -> Overview:
    analyses, peaks, samples = [], [], []
    for trace in traces:
        analyses.append(analyze_time(trace))
        peaks.append(allocator_peaks(trace))
        samples += samples_of(trace)
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, analysis in enumerate(analyses):
        # Other tools' traces do not name their fetches. What they update tells train ops apart.
        updates = () if analysis.fetches else frozenset(op.name for op in analysis.ops if names.is_update_type(op.type))
        members[analysis.fetches, updates, analysis.task].append(index)
    groups = [_group(analyses, indexes) for indexes in members.values()]
    findings = []
    for group in groups:
        for finding in diagnose([analyses[index].symptoms for index in group.members]):
            findings.append(
                finding._replace(message=f"{group.label}: {finding.message}") if len(groups) > 1 else finding
            )
    findings += _stragglers(groups, analyses) + find_growth(samples)
    return Overview(tuple(analyses), tuple(groups), tuple(findings), tuple(peaks))


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _group(analyses: list[TimeAnalysis], indexes: list[int]) -> Group:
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


def _stragglers(groups: list[Group], analyses: list[TimeAnalysis]) -> list[Finding]:
    findings = []
    for group in groups:
        peers = [other for other in groups if other.task not in (None, group.task) and other.fetches == group.fetches]
        if group.task is None or not peers:
            continue
        # Untraced steps are many more, and free of the cost of tracing.
        untraced = all(each.untraced_step_us for each in [group, *peers])
        own_us, *others_us = (
            each.untraced_step_us or 0 if untraced else each.wall_us.median for each in [group, *peers]
        )
        peer_us = statistics.median(others_us)
        if own_us < _STRAGGLER_RATIO * peer_us or own_us - peer_us < LEAST_LOSS_US or not peer_us:
            continue
        message = (
            f"{group.task} is a straggler: its step takes {format_us(own_us)}, "
            f"{own_us / peer_us:.1f} times the other workers' {format_us(peer_us)}."
        )
        peer_ops = {op.name: op.median_us for op in peers[0].ops}
        extra_us, op = max(((op.median_us - peer_ops.get(op.name, 0), op.name) for op in group.ops), default=(0, ""))
        ops = (op,) if extra_us >= (own_us - peer_us) / 4 else ()
        if ops:
            message += f" {op} takes {format_us(extra_us)} longer there."
        advice = "Check that machine's load, input shard and network; `profhooks diff` compares two workers' traces."
        findings.append(Finding("straggler", message, advice, ops, analyses[group.typical].step, group.task))
    return findings
