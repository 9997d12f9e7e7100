"""Findings about where one step's time goes. docs/time.md lists the thresholds."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

from profhooks.analysis.findings.finding import Diagnosis, Finding, View
from profhooks.analysis.findings.rules import LEAST_LOSS_US, Facts, rule
from profhooks.analysis.time.symptoms import TINY_OP_US, Symptoms
from profhooks.units import format_bytes, format_us


class _Loss(NamedTuple):
    """The time that a train op's median step loses to one cause."""

    step: Symptoms
    trace_index: int
    lost_us: int
    label: str | None  # Names the train op, where the job has several.

    @property
    def amount(self) -> str:
        wall_us = self.step.wall_us
        return f"{self.lost_us / wall_us:.0%} of the step ({format_us(self.lost_us)} of {format_us(wall_us)})"

    def explained(self, kind: str, message: str, advice: str, ops: tuple[str, ...] = ()) -> Diagnosis:
        message = f"{self.label}: {message}" if self.label else message
        finding = Finding(kind, message, advice, ops, self.step.step, self.step.task)
        return Diagnosis(finding, View.ONE_STEP, self.trace_index)


def _losses(facts: Facts, lost_us: Callable[[Symptoms], int], least_share: float) -> Iterator[_Loss]:
    """One for each train op whose median trace loses at least `least_share` of its time."""
    steps = facts.symptoms
    groups = [(group.label if len(facts.groups) > 1 else None, group.members) for group in facts.groups]
    for label, members in groups or [(None, (index,)) for index in range(len(steps))]:
        shares = sorted((lost_us(steps[at]) / steps[at].wall_us, at) for at in members if steps[at].wall_us > 0)
        if shares:
            share, index = shares[(len(shares) - 1) // 2]
            if share >= least_share and lost_us(steps[index]) >= LEAST_LOSS_US:
                yield _Loss(steps[index], index, lost_us(steps[index]), label)


@rule
def input_bound(facts: Facts) -> Iterator[Diagnosis]:
    for loss in _losses(facts, lambda step: step.input_wait.duration_us, least_share=0.2):
        ops = loss.step.input_wait.ops
        yield loss.explained(
            "input_bound",
            f"{loss.amount} is spent waiting on the input pipeline, in {', '.join(ops)}.",
            "Add prefetch() and num_parallel_calls to the dataset, or more threads to the queue; cache decoded data.",
            ops,
        )


@rule
def transfer_bound(facts: Facts) -> Iterator[Diagnosis]:
    for loss in _losses(facts, lambda step: step.transfer_wait.duration_us, least_share=0.2):
        ops, copied_bytes = loss.step.transfer_wait.ops, loss.step.transfer_bytes
        size = f" ({format_bytes(copied_bytes)} in all)" if copied_bytes else ""
        yield loss.explained(
            "transfer_bound",
            f"{loss.amount} is spent only copying tensors{size}; the slowest copy is {ops[0]}.",
            "Keep tensors on the device that uses them, fetch and feed less, or prefetch inputs to the device.",
            ops,
        )


@rule
def cpu_fallback(facts: Facts) -> Iterator[Diagnosis]:
    for loss in _losses(facts, lambda step: step.cpu_work.duration_us, least_share=0.1):
        ops = loss.step.cpu_work.ops
        yield loss.explained(
            "cpu_fallback",
            f"For {loss.amount} the GPU is idle while ops run on the CPU, chiefly {', '.join(ops)}.",
            "Check their tf.device and dtype (log_device_placement=True shows it); many ops lack integer GPU kernels.",
            ops,
        )


@rule
def many_tiny_ops(facts: Facts) -> Iterator[Diagnosis]:
    def tiny_ops_and_gaps_us(step: Symptoms) -> int:
        return step.wall_us - step.large_work_us if step.tiny_runs >= 500 else 0

    for loss in _losses(facts, tiny_ops_and_gaps_us, least_share=0.5):
        yield loss.explained(
            "many_tiny_ops",
            f"{loss.amount} goes to {loss.step.tiny_runs:,} op runs of under {TINY_OP_US} us "
            "and the gaps between them. Tracing makes this look worse than it is.",
            "Replace per-element ops and loops with batched ones, raise the batch size, or turn on XLA.",
        )


@rule
def dominant_op(facts: Facts) -> Iterator[Diagnosis]:
    least_share = 0.6

    def dominant_us(step: Symptoms) -> int:
        slowest_us = step.slowest[0][1] if step.slowest else 0
        # Ops that run side by side can each last most of the step, so the op must also dominate their summed time.
        return min(slowest_us, step.wall_us) if slowest_us >= least_share * step.op_time_us else 0

    for loss in _losses(facts, dominant_us, least_share):
        op, _ = loss.step.slowest[0]
        yield loss.explained(
            "dominant_op",
            f"One op, {op}, takes {loss.amount}.",
            "Tune that op first: smaller shapes, lower precision, or a cheaper way to the same result.",
            (op,),
        )
