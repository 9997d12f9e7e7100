"""Findings from job logs. docs/time.md lists the thresholds."""

from __future__ import annotations

from typing import Callable, Iterator

from profhooks.analysis import names
from profhooks.analysis.findings import chores, host, rebuilding
from profhooks.analysis.findings.finding import Diagnosis, Finding, View
from profhooks.analysis.findings.input import input_holds_gil, input_outside_step, waits_steadily_for_input
from profhooks.analysis.findings.ledger import Cause, Ledger, chief, has_judged_loop, named
from profhooks.analysis.findings.rules import Facts, rule
from profhooks.analysis.job.account import job_label, part_times, total_us
from profhooks.analysis.job.matching import Job
from profhooks.trace.job_log import HOOK, PROFILER, PYTHON, STEPS
from profhooks.units import format_bytes, format_us

_SLOW_START_RATIO = 2
_LARGE_CONSTANTS_BYTES = 4 * 2**20
_LEAST_START_WITH_CONSTANTS_US = 200_000
_LEAST_SLOW_FUNCTION_US = 5_000_000
_VIEWS = {"stalls": View.HISTORY, "slow_start": View.START}


def stalls(ledger: Ledger) -> Iterator[Cause]:
    found = ledger.log.stalls
    is_input = names.is_input_type(found.op_type or "")
    is_explained = found.total_us > total_us(ledger.unexplained(STEPS))
    is_explained |= is_input and waits_steadily_for_input(ledger.job)
    if found.count >= 2 and not is_explained and ledger.matters(found.total_us):
        message = (
            f"{found.count:,} runs stalled, by {format_us(found.total_us / found.count)} on average, "
            f"which is {ledger.amount(found.total_us)}."
        )
        if found.steps:
            message += f" The first were at steps {', '.join(map(str, found.steps[:5]))}."
        if found.op:
            message += f" The one that was traced waited on {named(found.op, found.source)}."
        if is_input:
            advice = "If they start epochs, put repeat() before shuffle() and prefetch(), or shrink the shuffle buffer."
        elif found.op:
            advice = "See what that op does on those steps and not on the others."
        else:
            advice = "See what those steps share, such as an epoch's start or a busy machine; at_steps traces them."
        ops = (found.op,) if found.op else ()
        yield Cause("stalls", message, advice, found.source or ledger.log.source, found.total_us, ops=ops)


def slow_start(ledger: Ledger) -> Iterator[Cause]:
    log = ledger.log
    parts = [part for part in log.startup if part.kind != PROFILER]
    if total_us(parts) < _SLOW_START_RATIO * ledger.users_us:
        return
    opening = f"The start takes {format_us(log.startup_us)}, and training {format_us(log.loop_us)}."
    constants_bytes = sum(constant.bytes for constant in log.constants)
    # A module's own time is mostly its imports, which every job pays.
    functions = [p for p in parts if p.kind in (PYTHON, HOOK) and p.source and not p.activity and "<" not in p.name]
    if constants_bytes >= _LARGE_CONSTANTS_BYTES and total_us(parts) >= _LEAST_START_WITH_CONSTANTS_US:
        op, size_bytes, source = max(log.constants, key=lambda constant: constant.bytes)
        message = f"{opening} {named(op, source)} holds {format_bytes(size_bytes)} in the graph, and is copied with it."
        advice = "Keep data out of the graph: load it into a variable through a placeholder, or read it from a file."
        yield Cause("slow_start", message, advice, source, 0, ops=(op,))
    elif functions and chief(functions).total_us >= max(total_us(parts) / 2, _LEAST_SLOW_FUNCTION_US):
        part = chief(functions)
        message = f"{opening} {named(part.name, part.source)} takes {format_us(part.total_us)} of the start."
        yield Cause("slow_start", message, "Save what it computes, and load that next time.", part.source, 0)


# A rule sees only the time that those before it left unexplained, so the vaguest come last.
_LOOP_RULES: tuple[Callable[[Ledger], Iterator[Cause]], ...] = (
    rebuilding.session_restarts,
    rebuilding.graph_growth,
    rebuilding.retracing,
    chores.evaluation_bound,
    chores.checkpoint_bound,
    chores.summary_bound,
    host.slow_feed,
    input_holds_gil,
    input_outside_step,
    host.eager_execution,
    chores.slow_hook,
    host.python_bound,
    host.rival_thread,
    stalls,
    slow_start,
)


@rule
def loop_causes(facts: Facts) -> Iterator[Diagnosis]:
    """A cause that several jobs share is told once, for the job that loses most to it."""
    found = [(cause, job) for job in facts.jobs for cause in _causes(job)]
    first_job: dict[tuple[str, str | None], Job] = {}
    for cause, job in sorted(found, key=lambda pair: -pair[0].saving_us):
        if first_job.setdefault((cause.kind, cause.source), job) is job:
            yield _diagnosis(cause, job, is_one_of_many=len(facts.jobs) > 1)


def _causes(job: Job) -> Iterator[Cause]:
    if not has_judged_loop(job):
        return
    ledger = Ledger(job)
    for loop_rule in _LOOP_RULES:
        for cause in loop_rule(ledger):
            ledger.explain(cause.parts)
            yield cause


def _diagnosis(cause: Cause, job: Job, is_one_of_many: bool) -> Diagnosis:
    share = min(1.0, cause.saving_us / job.log.loop_us)
    message = f"{job_label(job.log)}: {cause.message}" if is_one_of_many else cause.message
    if share:
        speed = f"{1 / (1 - share):.1f} times" if share < 0.95 else "20 or more times"
        verb = "might, by a rough estimate," if cause.is_estimate else "would"
        message += f" Without it the job {verb} run {speed} as fast."
    finding = Finding(
        cause.kind, message, cause.advice, cause.ops, task=job.log.task, source=cause.source, saving_share=share
    )
    return Diagnosis(finding, _VIEWS.get(cause.kind, View.JOB), None, job.log.id, parts=part_times(cause.parts))
