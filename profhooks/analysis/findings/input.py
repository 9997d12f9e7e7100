"""Findings about waiting for the input pipeline."""

from __future__ import annotations

import statistics
from typing import Iterator, Sequence

from profhooks.analysis.findings.finding import Diagnosis
from profhooks.analysis.findings.input_advice import advice_for, bottleneck_sentence
from profhooks.analysis.findings.ledger import PLUMBING_US, Cause, Ledger, chief, has_judged_loop, named
from profhooks.analysis.findings.losses import losses
from profhooks.analysis.findings.rules import LEAST_LOSS_US, Facts, rule
from profhooks.analysis.input.stages import LEAST_WAIT_SHARE, typical_pipeline
from profhooks.analysis.job.account import total_us
from profhooks.analysis.job.matching import Job, ordinary_run_us
from profhooks.analysis.time.symptoms import Symptoms
from profhooks.trace.input_pipeline import InputPipeline
from profhooks.trace.job_log import INPUT, OTHER_RUNS

_LEAST_INPUT_SHARE = 0.2
_LEAST_WAITING_STEPS = 1 / 3
_MOST_WAIT_PER_UNTRACED_STEP = 2
_RESTART_ADVICE = (
    "Batches were ready in the steps that were measured, so look at each epoch's start: "
    "repeat() the dataset and keep one iterator, or make epochs longer."
)


def _steady_wait_us(step: Symptoms) -> int:
    """0 if the steps around the traced one show that its wait was bad luck, as on a busy machine."""
    wait_us, pipeline = step.input_wait.duration_us, step.input_pipeline
    if pipeline and pipeline.wait_share is not None:
        return wait_us if pipeline.wait_share >= LEAST_WAIT_SHARE else 0
    is_too_long = step.untraced_step_us is not None and wait_us > _MOST_WAIT_PER_UNTRACED_STEP * step.untraced_step_us
    return 0 if is_too_long else wait_us


def _waits(step: Symptoms) -> bool:
    return _steady_wait_us(step) >= max(LEAST_LOSS_US, _LEAST_INPUT_SHARE * step.wall_us)


def _as_untraced(step: Symptoms, mean_run_us: float | None) -> Symptoms:
    """A traced step can find its batch ready, though the steps around it are slower and were seen to wait."""
    pipeline, untraced_us = step.input_pipeline, round(mean_run_us or step.untraced_step_us or 0)
    if not (pipeline and pipeline.wait_share and untraced_us and step.input_wait.ops) or _waits(step):
        return step
    wait_us = min(round(pipeline.wait_share * untraced_us), untraced_us - step.wall_us + step.input_wait.duration_us)
    usual = step._replace(wall_us=untraced_us, input_wait=step.input_wait._replace(duration_us=wait_us))
    return usual if _waits(usual) else step


def _bursty_shares(steps: Sequence[Symptoms]) -> dict[str, float]:
    """By label, the measured wait where only some steps wait. A parallel stage makes several batches at once."""
    shares = {}
    for label in {step.label for step in steps if step.input_pipeline}:
        own = [step for step in steps if step.label == label]
        waiting = [step.input_pipeline for step in own if _waits(step)]
        measured = [each.wait_share for each in waiting if each and each.wait_share is not None]
        if measured and _LEAST_WAITING_STEPS * len(own) <= len(waiting) < len(own):
            shares[label] = statistics.median_low(measured)
    return {label: share for label, share in shares.items() if share >= _LEAST_INPUT_SHARE}


def waits_steadily_for_input(job: Job) -> bool:
    share = job.median(lambda step: _steady_wait_us(step) / step.wall_us)
    return share >= _LEAST_INPUT_SHARE and job.median(_steady_wait_us) >= LEAST_LOSS_US


def _source(pipeline: InputPipeline | None) -> str | None:
    return pipeline.bottleneck.source if pipeline and pipeline.bottleneck else None


def _is_told_by_log(job: Job, share_of_loop: float) -> bool:
    """The log times every batch that Python fetches itself, also one that a trace happens to show."""
    if not has_judged_loop(job):
        return False
    if any(input_holds_gil(Ledger(job))):
        return True
    causes = input_outside_step(Ledger(job))
    traced_us = share_of_loop * job.log.loop_us
    return any(job.log.interface != "session" or cause.saving_us >= traced_us / 2 for cause in causes)


@rule
def input_bound(facts: Facts) -> Iterator[Diagnosis]:
    means_us: dict[int, float | None] = {}
    for job in facts.jobs:
        means_us.update(dict.fromkeys(job.traces_of_step(), ordinary_run_us(job.log)))
    steps = [_as_untraced(step, means_us.get(at)) for at, step in enumerate(facts.symptoms)]
    bursty = _bursty_shares(steps)
    # A step with no time is not judged.
    steps = [s._replace(wall_us=0) if s.label in bursty and not _waits(s) else s for s in steps]
    for loss in losses(facts._replace(symptoms=steps), _steady_wait_us, _LEAST_INPUT_SHARE):
        step, log = loss.step, loss.job.log if loss.job else None
        ops = step.input_wait.ops
        if loss.job and _is_told_by_log(loss.job, loss.share_of_loop):
            continue
        if step.label in bursty:
            loss = loss._replace(lost_us=min(loss.lost_us, round(bursty[step.label] * step.wall_us)))
        if log and log.loop_us and log.stalls.op in ops:
            loss = loss._replace(stalls_share=log.stalls.total_us / log.loop_us)
        waits = f"{loss.amount} is spent waiting on the input pipeline, in {', '.join(ops)}."
        pipeline = typical_pipeline(other.input_pipeline for other in facts.symptoms if other.label == step.label)
        found = loss.explained("input_bound", waits + bottleneck_sentence(pipeline), advice_for(pipeline), ops)
        yield found._replace(finding=found.finding._replace(source=_source(pipeline) or found.finding.source))


def input_holds_gil(ledger: Ledger) -> Iterator[Cause]:
    """The loop's own Python waits for the GIL before and after each run, where no trace shows it."""
    steps = ledger.job.traces_of_step().values()
    pipeline = typical_pipeline(step.input_pipeline for step in steps)
    stage = pipeline.bottleneck if pipeline else None
    if not (pipeline and stage and stage.holds_gil) or waits_steadily_for_input(ledger.job):
        return
    waits = ledger.unexplained(OTHER_RUNS, activity=INPUT)
    lost_us = total_us(waits) + ledger.beyond_work_us(
        lambda step: min(step.wall_us, step.op_time_us) - step.input_wait.duration_us, pipeline.wait_share or 0
    )
    if ledger.matters(lost_us, LEAST_LOSS_US):
        message = f"Waiting for batches and for the GIL takes {ledger.amount(lost_us)}.{bottleneck_sentence(pipeline)}"
        source = stage.source or ledger.log.source
        yield Cause("input_bound", message, advice_for(pipeline), source, lost_us, waits + ledger.plain_runs())


def input_outside_step(ledger: Ledger) -> Iterator[Cause]:
    parts = ledger.unexplained(OTHER_RUNS, activity=INPUT)
    if ledger.recurs(parts) and ledger.matters(total_us(parts), PLUMBING_US):
        part, pipeline = chief(parts), typical_pipeline(step.input_pipeline for step in ledger.job.traces.values())
        message = (
            f"Waiting for batches takes {ledger.amount(total_us(parts))}: "
            f"{ledger.pace(parts)}, in {named(part.name, part.source)}.{bottleneck_sentence(pipeline)}"
        )
        is_ready = pipeline and pipeline.wait_share is not None and pipeline.wait_share < LEAST_WAIT_SHARE
        advice = _RESTART_ADVICE if is_ready else advice_for(pipeline)
        if ledger.log.interface == "session":
            advice += " Build the model on the iterator's tensors, so that batches need not be fetched and fed."
        source = _source(pipeline) or part.source or ledger.log.source
        yield Cause("input_bound", message, advice, source, total_us(parts), parts)
