"""What each train op's median trace loses to a cause, and what that is as a share of the loop."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple, Sequence

from profhooks.analysis.findings.finding import Diagnosis, Finding, View
from profhooks.analysis.findings.rules import LEAST_LOSS_US, Facts
from profhooks.analysis.job.matching import Job
from profhooks.analysis.time.symptoms import Symptoms
from profhooks.units import format_us

_LEAST_SHARE_OF_LOOP = 0.5  # Below it, tuning the step's own ops is not what the job needs.
LEAST_SAVING_SHARE = 0.15


class Loss(NamedTuple):
    """The time that a train op's median step loses to one cause."""

    step: Symptoms
    trace_index: int
    lost_us: int
    label: str | None  # Names the train op, where the job has several.
    job: Job | None
    share_of_loop: float  # What such steps take; 1 with no job log.
    stalls_share: float = 0  # Of the loop: stalls with the same cause.

    @property
    def is_most_of_loop(self) -> bool:
        return self.job is None or self.share_of_loop >= _LEAST_SHARE_OF_LOOP * self.job.users_share

    @property
    def is_worth_telling(self) -> bool:
        users_share = self.job.users_share if self.job else 1
        return self.lost_us / self.step.wall_us * self.share_of_loop >= LEAST_SAVING_SHARE * users_share

    @property
    def amount(self) -> str:
        wall_us = self.step.wall_us
        lost_us = min(self.lost_us, wall_us)  # An op in a loop can run beside itself.
        return f"{lost_us / wall_us:.0%} of the step ({format_us(lost_us)} of {format_us(wall_us)})"

    def explained(self, kind: str, message: str, advice: str, ops: tuple[str, ...] = ()) -> Diagnosis:
        step, job = self.step, self.job
        message = f"{self.label}: {message}" if self.label else message
        source = next(filter(None, map(step.sources.get, ops)), job.log.source if job else None)
        share = min(1.0, self.lost_us / step.wall_us * self.share_of_loop + self.stalls_share)
        finding = Finding(kind, message, advice, ops, step.step, step.task, source=source, saving_share=share)
        return Diagnosis(finding, View.ONE_STEP, self.trace_index, job.log.id if job else None)


def _train_ops(facts: Facts) -> list[tuple[str, Sequence[int]]]:
    """Each one's label, and the indexes of its traces."""
    if facts.groups:
        return [(group.label, group.members) for group in facts.groups]
    members: dict[str, list[int]] = {}
    for index, step in enumerate(facts.symptoms):
        members.setdefault(step.label, []).append(index)
    return list(members.items())


def losses(facts: Facts, lost_us: Callable[[Symptoms], int], least_share: float) -> Iterator[Loss]:
    """One for each train op whose median trace loses at least `least_share` of its time."""
    steps, train_ops = facts.symptoms, _train_ops(facts)
    job_of = {index: job for job in facts.jobs for index in job.traces}
    set_aside = {
        index for job in facts.jobs for index in [*job.unusual_traces, *(job.traces if job.is_trivial else ())]
    }
    for label, members in train_ops:
        judged = [at for at in members if steps[at].wall_us > 0 and at not in set_aside]
        shares = sorted((lost_us(steps[at]) / steps[at].wall_us, at) for at in judged)
        if shares:
            share, index = shares[(len(shares) - 1) // 2]
            step, job = steps[index], job_of.get(index)
            if share >= least_share and lost_us(step) >= LEAST_LOSS_US:
                share_of_loop = job.share_of_loop(step) if job else 1
                yield Loss(step, index, lost_us(step), label if len(train_ops) > 1 else None, job, share_of_loop)
