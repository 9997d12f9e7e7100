"""The whole comparison, and its verdict against the limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Iterable, NamedTuple, Sequence

from profhooks.analysis.diff.change import INCREASE, LEAST_TRACES, TOO_FEW, TOO_FEW_STEPS, UNKNOWN, Change
from profhooks.analysis.diff.jobs import BLOCKS, JobDiff, PartShift, compare_jobs, latest_by_task, train_op_name
from profhooks.analysis.diff.traces import GroupDiff, TracesDiff, compare_traces
from profhooks.analysis.models import latest_traces
from profhooks.trace.job_log import JobLog
from profhooks.trace.trace import Trace
from profhooks.units import format_us, plural

PASSED, FAILED, NOTHING_TO_COMPARE = "passed", "failed", "nothing to compare"


@dataclass(frozen=True)
class Diff:
    jobs: tuple[JobDiff, ...]
    groups: tuple[GroupDiff, ...]
    max_time_pct: float | None
    max_memory_pct: float | None
    verdict: str | None  # None without a limit.
    failures: tuple[str, ...]
    unchecked: tuple[str, ...]  # The limits that had no figure to apply to.
    passes: tuple[str, ...]
    notes: tuple[str, ...]


class _Figure(NamedTuple):
    """A change that a limit applies to."""

    label: str
    change: Change
    cause: PartShift | None = None


def diff_of(
    old: Sequence[Trace],
    new: Sequence[Trace],
    old_logs: Sequence[JobLog] = (),
    new_logs: Sequence[JobLog] = (),
    max_time_pct: float | None = None,
    max_memory_pct: float | None = None,
    in_turn: Callable[[Sequence[Trace]], Iterable[Trace]] = iter,
) -> Diff:
    """`in_turn` hands out a side's traces, and may free each after use."""
    latest = latest_traces(old, old_logs), latest_traces(new, new_logs)
    traces = compare_traces(*map(in_turn, latest))
    jobs, notes = _compare_logs(old_logs, new_logs, traces)
    notes += traces.notes
    for side, given, used in zip(("OLD", "NEW"), (old, new), latest):
        if len(used) < len(given):
            notes.append(f"{side} holds {plural(len(given) - len(used), 'trace')} of earlier jobs or models, left out.")

    times = [_Figure(job.task or "The job", job.step_us, job.chief_part) for job in jobs]
    is_time_from_logs = any(figure.change.is_judged for figure in times)
    peaks = []
    for group in traces.groups:
        figures = [_Figure(group.label, change) for change in group.peak_bytes]
        peaks += figures
        if not is_time_from_logs:
            times.append(_Figure(group.label, group.wall_us))
            figures.append(times[-1])
        if any(figure.change.verdict == TOO_FEW for figure in figures):
            notes.append(
                f"{group.label}: too few traces to tell a change from noise ({group.old_traces} old, "
                f"{group.new_traces} new). Record at least {LEAST_TRACES} on each side."
            )
        if max_memory_pct is not None and all(change.verdict == UNKNOWN for change in group.peak_bytes):
            notes.append(f"{group.label}: memory is unknown on one side, so the memory gate was not checked.")

    failures, passes, unchecked = [], [], []
    for what, figures, limit_pct in (("time", times, max_time_pct), ("memory", peaks, max_memory_pct)):
        if limit_pct is None:
            continue
        known = [figure for figure in figures if figure.change.verdict != UNKNOWN]
        if not known:
            unchecked.append(
                f"No train op has its {what} on both sides, so the limit of {limit_pct:g}% was not checked."
            )
        for figure in known:
            if figure.change.verdict == INCREASE and (figure.change.increase_pct or 0) > limit_pct:
                failures.append(_failure_text(figure, limit_pct))
            else:
                passes.append(_pass_text(figure, limit_pct))
    verdict = FAILED if failures else NOTHING_TO_COMPARE if unchecked else PASSED if passes else None
    return Diff(
        jobs=tuple(jobs),
        groups=traces.groups,
        max_time_pct=max_time_pct,
        max_memory_pct=max_memory_pct,
        verdict=verdict,
        failures=tuple(failures),
        unchecked=tuple(unchecked),
        passes=tuple(passes),
        notes=tuple(notes),
    )


def _compare_logs(
    old_logs: Sequence[JobLog], new_logs: Sequence[JobLog], traces: TracesDiff
) -> tuple[list[JobDiff], list[str]]:
    """The latest job of each task, and notes on what was left out."""
    old, new = latest_by_task(old_logs), latest_by_task(new_logs)
    if bool(old) != bool(new):
        return [], [f"Only {'OLD' if old else 'NEW'} has a job log, so time between steps was not compared."]
    if len(old) == len(new) == 1:
        old = dict(zip(new, old.values()))  # Such as one worker against another.
    jobs, notes = [], []
    for side, logs, latest, other in (("OLD", old_logs, old, new), ("NEW", new_logs, new, old)):
        if len(logs) > len(latest):
            notes.append(f"{side} holds {len(logs)} jobs. Only the latest job log of each task was compared.")
        notes += [f"The job log of {task or 'one job'} is only in {side}." for task in latest if task not in other]
    for before, after in ((old[task], new[task]) for task in new if task in old):
        prefix = f"{after.task}: " if after.task else ""
        if not _is_same_work(before, after, traces):
            notes.append(
                f"{prefix}OLD runs {train_op_name(before)} and NEW runs {train_op_name(after)}, which look unrelated, "
                "so the job logs were not compared."
            )
            continue
        jobs.append(compare_jobs(before, after))
        if jobs[-1].step_us.verdict == TOO_FEW_STEPS:
            notes.append(f"{prefix}Too few steps to tell a change from noise. Run at least {BLOCKS + 1} on each side.")
        if before.batch_size and after.batch_size and before.batch_size != after.batch_size:
            notes.append(
                f"{prefix}The batch size went from {before.batch_size} to {after.batch_size}. Times are per step."
            )
    return jobs, notes


def _is_same_work(old: JobLog, new: JobLog, traces: TracesDiff) -> bool:
    old_name, new_name = train_op_name(old), train_op_name(new)
    if old_name == new_name or not (old_name and new_name):
        return True
    if traces.are_main_ops_paired is not None:
        return traces.are_main_ops_paired
    # Only a session's steps are named for their fetches.
    has_fetches = {old.interface, new.interface} <= {"session", "estimator"}
    return not has_fetches or not set(old_name.split(", ")).isdisjoint(new_name.split(", "))


def _failure_text(figure: _Figure, limit_pct: float) -> str:
    change, part = figure.change, figure.cause
    text = f"{figure.label}: {change.name} rose {change.increase_pct:.1f}%, over the limit of {limit_pct:g}%."
    if part is None:
        return text
    place = ", ".join(filter(None, [part.name, part.source]))
    return (
        f"{text} The part that grew most is {part.kind}{f' ({place})' if place else ''}, "
        f"from {format_us(part.old)} to {format_us(part.new)} a step."
    )


def _pass_text(figure: _Figure, limit_pct: float) -> str:
    change = figure.change
    verdict = change.verdict if change.is_judged else f"not judged: {change.verdict}"
    return f"{figure.label}: {change.name} {change.increase_pct:+.1f}% ({verdict}); the limit is {limit_pct:g}%."
