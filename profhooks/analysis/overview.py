"""A folder as a whole: each job's account, each trace's figures, the medians for each train op, and the findings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable, Sequence

from profhooks.analysis.findings.diagnose import diagnose
from profhooks.analysis.findings.finding import Diagnosis, Finding, View
from profhooks.analysis.findings.rules import Facts
from profhooks.analysis.groups import Group, groups_of
from profhooks.analysis.job.account import Account, account_of
from profhooks.analysis.job.history import StepsTime, history_of
from profhooks.analysis.job.matching import jobs_of
from profhooks.analysis.memory.growth import polled_samples, samples_of
from profhooks.analysis.memory.levels import Levels, levels_of
from profhooks.analysis.memory.peaks import AllocatorPeak, allocator_peaks
from profhooks.analysis.time.analysis import StepTime, measure_time
from profhooks.trace.job_log import JobLog
from profhooks.trace.records import MemoryStats
from profhooks.trace.trace import Trace


@dataclass(frozen=True)
class Overview:
    traces: tuple[StepTime, ...]
    peaks: tuple[list[AllocatorPeak], ...]  # For each trace.
    groups: tuple[Group, ...]
    diagnoses: tuple[Diagnosis, ...]
    jobs: tuple[Account, ...]
    job_ids: tuple[str, ...]
    histories: tuple[tuple[StepsTime, ...], ...]  # For each job.
    memory_levels: tuple[Levels, ...]  # Empty unless they were polled, or they grow.

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(found.finding for found in self.diagnoses)


def overview_of(
    traces: Iterable[Trace],
    logs: Sequence[JobLog] = (),
    memory_stats: Sequence[MemoryStats] = (),
    within: str | None = None,
) -> Overview:
    times, peaks, graphs = [], [], []
    samples = [sample for record in memory_stats for sample in polled_samples(record)]
    for trace in traces:
        times.append(measure_time(trace, within))
        peaks.append(allocator_peaks(trace))
        samples += samples_of(trace)
        graphs.append(trace.graph_info)
    groups = groups_of(times, graphs)
    symptoms = [time.symptoms for time in times]
    facts = Facts(symptoms, groups, samples, jobs_of(logs, symptoms))
    diagnoses = diagnose(facts)
    has_levels = memory_stats or any(found.view is View.MEMORY for found in diagnoses)
    return Overview(
        traces=tuple(times),
        peaks=tuple(peaks),
        groups=groups,
        diagnoses=diagnoses,
        jobs=tuple(map(account_of, logs)),
        job_ids=tuple(log.id for log in logs),
        histories=tuple(map(history_of, logs)),
        memory_levels=levels_of(samples) if has_levels else (),
    )
