"""Findings about work beside training: evaluation, checkpoints, summaries and hooks."""

from __future__ import annotations

from typing import Iterator

from profhooks.analysis.findings.ledger import PLUMBING_US, Cause, Ledger, chief, most_often, named
from profhooks.analysis.job.account import total_us
from profhooks.analysis.job.matching import ordinary_run_us
from profhooks.trace.job_log import CHECKPOINT, EVALUATION, HOOK, OTHER_RUNS, PYTHON, STEPS, SUMMARY, Part

# By the job's interface; "" stands for the others.
_EVALUATION_ADVICE = {
    "keras": "Raise validation_freq or validation_batch_size, or validate on less with validation_steps.",
    "estimator": "Raise EvalSpec's throttle_secs, lower its steps, or evaluate in a process of its own.",
    "": "Evaluate less often, on a sample, or in larger batches.",
}
_CHECKPOINT_ADVICE = {
    "keras": "Raise ModelCheckpoint's save_freq, or save only the weights or only the best model.",
    "estimator": "Raise RunConfig's save_checkpoints_steps, or use save_checkpoints_secs.",
    "": "Save less often: by the clock, every few minutes.",
}
_SUMMARY_ADVICE = {
    "keras": "Raise the TensorBoard callback's update_freq and histogram_freq.",
    "estimator": "Raise RunConfig's save_summary_steps, or drop the histograms and images of large tensors.",
    "": "Compute and write summaries less often, or drop the histograms and images of large tensors.",
}


def _advice(by_interface: dict[str, str], ledger: Ledger, part: Part) -> str:
    """Keras's arguments are no use to a job that does the work in a function of its own."""
    is_by_hand = ledger.log.interface == "keras" and part.source not in (None, ledger.log.source)
    is_by_hand = is_by_hand and not part.name.startswith(("ModelCheckpoint", "TensorBoard"))
    return by_interface.get("" if is_by_hand else ledger.log.interface, by_interface[""])


def _cause(kind: str, what: str, advice: str, ledger: Ledger, parts: list[Part]) -> Cause:
    source = chief(parts).source or ledger.log.source
    message = f"{what} {ledger.amount(total_us(parts))}: {ledger.pace(parts)}, in {named(chief(parts).name, source)}."
    return Cause(kind, message, advice, source, total_us(parts), parts)


def evaluation_bound(ledger: Ledger) -> Iterator[Cause]:
    evaluations = ledger.unexplained(EVALUATION)
    lost_us = total_us(evaluations) - ledger.warm_up_us(lambda stretch: stretch.evaluation_us)
    if most_often(evaluations) >= 2 and ledger.matters(lost_us):
        advice = _advice(_EVALUATION_ADVICE, ledger, chief(evaluations))
        yield _cause("evaluation_bound", "Evaluation takes", advice, ledger, evaluations)
        return
    # In a plain loop, an evaluation is just a run that does not train.
    runs = ledger.unexplained(OTHER_RUNS, activity="")
    runs = [part for part in runs if part.count >= 2 and part.total_us >= PLUMBING_US * part.count]
    if ledger.matters(total_us(runs), PLUMBING_US):
        advice = "Make those runs less often or on less data, or fetch their values in the step's own run."
        yield _cause("evaluation_bound", "Runs that do not train take", advice, ledger, runs)


def checkpoint_bound(ledger: Ledger) -> Iterator[Cause]:
    parts = ledger.unexplained(CHECKPOINT)
    lost_us = total_us(parts) - ledger.warm_up_us(lambda stretch: stretch.checkpoint_us)
    if most_often(parts) >= 2 and ledger.matters(lost_us):
        if ledger.log.loop_us / most_often(parts) >= 600e6:
            advice = "Saves are already rare, so make each cheaper: a faster disk, shards, or fewer variables."
        elif ledger.log.interface == "session" and "CheckpointSaverHook" in chief(parts).name:
            advice = "Raise save_checkpoint_steps (the hook's save_steps), or save by the clock, every few minutes."
        else:
            advice = _advice(_CHECKPOINT_ADVICE, ledger, chief(parts))
        yield _cause("checkpoint_bound", "Saving checkpoints takes", advice, ledger, parts)


def summary_bound(ledger: Ledger) -> Iterator[Cause]:
    runs = ledger.unexplained(STEPS, activity=SUMMARY)
    writing = ledger.unexplained(HOOK, OTHER_RUNS, PYTHON, activity=SUMMARY)
    ordinary_us = ordinary_run_us(ledger.log)
    if ordinary_us is None:  # Every step makes summaries, so only traces can tell their cost.
        excess_us = total_us(runs) * ledger.job.median(lambda trace: trace.summary_work.duration_us / trace.wall_us)
    else:
        excess_us = max(0, total_us(runs) - most_often(runs) * ordinary_us)
    lost_us = excess_us + total_us(writing)
    costliest = runs if excess_us > total_us(writing) else writing
    if ledger.recurs(costliest) and ledger.matters(lost_us, PLUMBING_US):
        # A hook decides which runs make summaries. Without one, the line that asks for them does.
        hooks = [part for part in writing if part.kind == HOOK]
        part = chief(hooks or costliest)
        source = part.source or ledger.log.source
        message = (
            f"Summaries take {ledger.amount(lost_us)}: "
            f"{ledger.pace(costliest, lost_us)}, in {named(part.name, source)}."
        )
        yield Cause("summary_bound", message, _advice(_SUMMARY_ADVICE, ledger, part), source, lost_us, runs + writing)


def slow_hook(ledger: Ledger) -> Iterator[Cause]:
    by_class: dict[str, list[Part]] = {}
    for part in ledger.unexplained(HOOK):
        by_class.setdefault(part.name.rpartition(".")[0] or part.name, []).append(part)
    is_keras = ledger.log.interface == "keras"
    for name, parts in by_class.items():
        if ledger.recurs(parts) and ledger.matters(total_us(parts), PLUMBING_US):
            if name == "ProgbarLogger":
                advice = "Pass verbose=2 to fit(), or raise steps_per_execution."
            elif most_often(parts) > ledger.steps / 2:
                advice = "Do that work only every so many steps, or hand it to another thread or process."
            else:
                advice = "Make that work cheaper or rarer still, or hand it to another thread or process."
            yield _cause("slow_hook", f"A {'callback' if is_keras else 'hook'} takes", advice, ledger, parts)
