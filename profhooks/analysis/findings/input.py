"""Findings about waiting for the input pipeline."""

from __future__ import annotations

from typing import Iterator

from profhooks.analysis.findings.finding import Diagnosis
from profhooks.analysis.findings.rules import LEAST_LOSS_US, Facts, rule
from profhooks.analysis.findings.step import _losses
from profhooks.analysis.job.matching import Job

_LEAST_INPUT_SHARE = 0.2


def waits_steadily_for_input(job: Job) -> bool:
    share = job.median(lambda step: step.input_wait.duration_us / step.wall_us)
    return share >= _LEAST_INPUT_SHARE and job.median(lambda step: step.input_wait.duration_us) >= LEAST_LOSS_US


@rule
def input_bound(facts: Facts) -> Iterator[Diagnosis]:
    for loss in _losses(facts, lambda step: step.input_wait.duration_us, _LEAST_INPUT_SHARE):
        ops, log = loss.step.input_wait.ops, loss.job.log if loss.job else None
        if log and log.loop_us and log.stalls.op in ops:
            loss = loss._replace(stalls_share=log.stalls.total_us / log.loop_us)
        yield loss.explained(
            "input_bound",
            f"{loss.amount} is spent waiting on the input pipeline, in {', '.join(ops)}.",
            "Add prefetch() and num_parallel_calls to the dataset, or more threads to the queue; cache decoded data.",
            ops,
        )
