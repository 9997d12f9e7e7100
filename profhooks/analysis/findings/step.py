"""Turns a step's symptoms into findings in plain words. docs/time.md lists the thresholds."""

from __future__ import annotations

from typing import Callable, Iterator

from profhooks.analysis.result import Finding
from profhooks.analysis.time.symptoms import TINY_OP_US, Symptom, Symptoms
from profhooks.units import format_bytes, format_us

_INPUT_SHARE = 0.2
_TRANSFER_SHARE = 0.2
_CPU_SHARE = 0.1
_TINY_RUNS = 500
_TINY_SHARE = 0.5
_DOMINANT_SHARE = 0.6
# Anything shorter is within the cost of tracing itself.
LEAST_LOSS_US = 1000


def diagnose(steps: list[Symptoms]) -> list[Finding]:
    """The findings that hold for the median of `steps`, which are traces of one train op."""
    return list(_diagnose([step for step in steps if step.wall_us > 0]))


def _diagnose(steps: list[Symptoms]) -> Iterator[Finding]:
    def typical(lost_us: Callable[[Symptoms], int], least_share: float) -> tuple[Symptoms, str] | None:
        if not steps:
            return None
        step = sorted(steps, key=lambda s: lost_us(s) / s.wall_us)[(len(steps) - 1) // 2]
        share = lost_us(step) / step.wall_us
        if share < least_share or lost_us(step) < LEAST_LOSS_US:
            return None
        return step, f"{share:.0%} of the step ({format_us(lost_us(step))} of {format_us(step.wall_us)})"

    found = typical(lambda s: s.input_wait.duration_us, _INPUT_SHARE)
    if found:
        step, amount = found
        yield _finding(
            "input_bound",
            f"{amount} is spent waiting on the input pipeline, in {', '.join(step.input_wait.ops)}.",
            "Add prefetch() and num_parallel_calls to the dataset, or more threads to the queue; cache decoded data.",
            step,
            step.input_wait,
        )
    found = typical(lambda s: s.transfer_wait.duration_us, _TRANSFER_SHARE)
    if found:
        step, amount = found
        size = f" ({format_bytes(step.transfer_bytes)} in all)" if step.transfer_bytes else ""
        yield _finding(
            "transfer_bound",
            f"{amount} is spent only copying tensors{size}; the slowest copy is {step.transfer_wait.ops[0]}.",
            "Keep tensors on the device that uses them, fetch and feed less, or prefetch inputs to the device.",
            step,
            step.transfer_wait,
        )
    found = typical(lambda s: s.cpu_work.duration_us, _CPU_SHARE)
    if found:
        step, amount = found
        yield _finding(
            "cpu_fallback",
            f"For {amount} the GPU is idle while ops run on the CPU, chiefly {', '.join(step.cpu_work.ops)}.",
            "Check their tf.device and dtype (log_device_placement=True shows it); many ops lack integer GPU kernels.",
            step,
            step.cpu_work,
        )
    found = typical(lambda s: s.wall_us - s.large_work_us if s.tiny_runs >= _TINY_RUNS else 0, _TINY_SHARE)
    if found:
        step, amount = found
        yield _finding(
            "many_tiny_ops",
            f"{amount} goes to {step.tiny_runs:,} op runs of under {TINY_OP_US} us and the gaps between them. "
            "Tracing makes this look worse than it is.",
            "Replace per-element ops and loops with batched ones, raise the batch size, or turn on XLA.",
            step,
            Symptom(0, ()),
        )
    found = typical(_dominant_us, _DOMINANT_SHARE)
    if found:
        step, amount = found
        name, total_us = step.slowest[0]
        yield _finding(
            "dominant_op",
            f"One op, {name}, takes {amount}.",
            "Tune that op first: smaller shapes, lower precision, or a cheaper way to the same result.",
            step,
            Symptom(total_us, (name,)),
        )


def _dominant_us(step: Symptoms) -> int:
    slowest_us = step.slowest[0][1] if step.slowest else 0
    # Ops that run side by side can each last most of the step.
    return min(slowest_us, step.wall_us) if slowest_us >= _DOMINANT_SHARE * step.op_time_us else 0


def _finding(kind: str, message: str, advice: str, step: Symptoms, symptom: Symptom) -> Finding:
    return Finding(kind, message, advice, symptom.ops, step.step, step.task)
