"""Joins a folder's traces to the jobs that took them."""

from __future__ import annotations

import statistics
from typing import Callable, NamedTuple, Sequence

from profhooks.analysis.job.account import loop_steps, total_us
from profhooks.analysis.time.symptoms import Symptoms
from profhooks.trace.job_log import (
    DEVICE_WAIT,
    EVALUATION,
    FRAMEWORK_LOOP,
    OTHER_RUNS,
    PROFILER,
    STEPS,
    SUMMARY,
    JobLog,
    Part,
)

_TRIVIAL_SHARE = 0.1  # Of the longest job's loop.


class Job(NamedTuple):
    log: JobLog
    is_trivial: bool  # Too short to matter beside the others.
    traces: dict[int, Symptoms]  # Of ordinary runs, by their index among all traces.
    unusual_traces: list[int]  # Of stalls and occasional work, whose cost the log tells.

    @property
    def users_share(self) -> float:
        """The part of the loop that is not profiling."""
        return 1 - total_us(part for part in self.log.parts if part.kind == PROFILER) / (self.log.loop_us or 1)

    def traces_of_step(self) -> dict[int, Symptoms]:
        is_step = {fetches: self._is_step(trace) for fetches, trace in self._one_trace_a_run().items()}
        return {index: trace for index, trace in self.traces.items() if is_step[trace.fetches] and trace.wall_us}

    def median(self, figure: Callable[[Symptoms], float]) -> float:
        """Over the traces of the step; 0 without one."""
        figures = list(map(figure, self.traces_of_step().values()))
        return statistics.median_low(figures) if figures else 0

    def share_of_loop(self, trace: Symptoms) -> float:
        """What runs like the traced one take, stalls aside."""
        if not self.log.loop_us:
            return 1  # One step is all there is.
        parts = self.log.parts
        if self._is_step(trace):
            runs = [part for part in parts if part.kind == STEPS]
            named = [part for part in runs if _names(part, trace)]
            runs_us = total_us(named or runs) * (1 - min(1, self.log.stalls.total_us / (total_us(runs) or 1)))
            ordinary_us = ordinary_run_us(self.log)
            if ordinary_us is not None:
                runs_us = min(runs_us, ordinary_us * loop_steps(self.log))
        else:
            runs = [part for part in parts if part.kind in (EVALUATION, OTHER_RUNS)]
            runs_us = total_us([part for part in runs if _names(part, trace)] or runs)
        return runs_us / self.log.loop_us

    def _one_trace_a_run(self) -> dict[tuple[str, ...], Symptoms]:
        return {trace.fetches: trace for trace in self.traces.values()}

    def _is_step(self, trace: Symptoms) -> bool:
        """Where no trace can be matched to the step by name, any may be of it."""
        kinds = {part.kind for part in self.log.parts if _names(part, trace)}
        if kinds & {STEPS, EVALUATION, OTHER_RUNS}:
            return STEPS in kinds
        others = self._one_trace_a_run().values()
        return not any(_names(part, other) for part in self.log.parts if part.kind == STEPS for other in others)


def jobs_of(logs: Sequence[JobLog], traces: Sequence[Symptoms]) -> list[Job]:
    longest_us = max((log.loop_us for log in logs), default=0)
    jobs = [Job(log, log.loop_us < _TRIVIAL_SHARE * longest_us, {}, []) for log in logs]
    for index, trace in enumerate(traces):
        job = job_that_took(trace, jobs)
        if job and (trace.occasional_fetches or _is_stall(trace, job.log)):
            job.unusual_traces.append(index)
        elif job:
            job.traces[index] = trace
    return jobs


def job_that_took(trace: Symptoms, jobs: Sequence[Job]) -> Job | None:
    def fit(job: Job) -> tuple[bool, bool, float, int]:
        log = job.log
        after_start_secs = (trace.unix_time_secs or log.unix_time_secs) - log.unix_time_secs
        # A running job's log is a little older than its newest trace.
        after_end_secs = max(0, after_start_secs - (log.startup_us + log.loop_us) / 1e6)
        return after_start_secs >= 0, any(_names(part, trace) for part in log.parts), -after_end_secs, log.loop_us

    return max((job for job in jobs if job.log.task == trace.task), key=fit, default=None)


def is_run(part: Part) -> bool:
    """False for the parts that go with every step, whether its run was ordinary, cold or made summaries."""
    return part.name != FRAMEWORK_LOOP and part.activity != DEVICE_WAIT


def ordinary_run_us(log: JobLog) -> float | None:
    """The mean time of a step's runs when they are warm, do not stall and make no summaries."""
    ordinary = [part for part in log.parts if part.kind == STEPS and part.activity != SUMMARY]
    runs, around = list(filter(is_run, ordinary)), [part for part in ordinary if not is_run(part)]
    count = max((part.count for part in runs), default=0)
    if not count:
        return None
    # Stalls that cannot all lie in these runs were runs with summaries.
    stalls_us = log.stalls.total_us if log.stalls.total_us < total_us(runs) else 0
    return (total_us(runs) - stalls_us) / count + total_us(around) / (loop_steps(log) or 1)


def _is_stall(trace: Symptoms, log: JobLog) -> bool:
    stalls = log.stalls
    suspects = {*trace.input_wait.ops, *(op for op, _ in trace.slowest)}
    if not stalls.count or (stalls.op not in suspects and trace.step not in stalls.steps):
        return False
    return trace.wall_us >= (ordinary_run_us(log) or 0) + stalls.total_us / stalls.count / 2


def _names(part: Part, trace: Symptoms) -> bool:
    """A run's part is named after its first few fetches."""
    return set(part.name.split(", ")).issubset(trace.fetches)
