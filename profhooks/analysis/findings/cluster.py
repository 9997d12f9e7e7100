"""Findings that compare a cluster's workers."""

from __future__ import annotations

import statistics
from typing import Iterator

from profhooks.analysis.findings.finding import Diagnosis, Finding, View
from profhooks.analysis.findings.rules import LEAST_LOSS_US, Facts, rule
from profhooks.analysis.groups import Group
from profhooks.analysis.job.matching import job_that_took
from profhooks.units import format_us

_STRAGGLER_RATIO = 1.5
_LEAST_TRACES, _RATIO_FOR_FEW = 3, 3


@rule
def straggler(facts: Facts) -> Iterator[Diagnosis]:
    for group in facts.groups:
        peers = [peer for peer in facts.groups if peer.task not in (None, group.task) and peer.fetches == group.fetches]
        if group.task is None or not peers:
            continue
        own_us, *peers_us = _step_times_us([group, *peers])
        peer_us = statistics.median(peers_us)
        if own_us < _STRAGGLER_RATIO * peer_us or own_us - peer_us < LEAST_LOSS_US or not peer_us:
            continue
        if not _is_beyond_noise(group, peers):
            continue
        message = (
            f"{group.task} is a straggler: its step takes {format_us(own_us)}, "
            f"{own_us / peer_us:.1f} times the other workers' {format_us(peer_us)}."
        )
        extra_us, op = _most_slowed_op(group, peers[0])
        ops = (op,) if extra_us >= (own_us - peer_us) / 4 else ()
        if ops:
            message += f" {op} takes {format_us(extra_us)} longer there."
        advice = "Check that machine's load, input shard and network; `profhooks diff` compares two workers' traces."
        trace = facts.symptoms[group.typical]
        job = job_that_took(trace, facts.jobs)
        share = (1 - peer_us / own_us) * (job.share_of_loop(trace) if job else 1)
        source = trace.sources.get(op) if ops else None
        finding = Finding("straggler", message, advice, ops, trace.step, group.task, source=source, saving_share=share)
        yield Diagnosis(finding, View.ALL_STEPS, group.typical, job.log.id if job else None)


def _is_beyond_noise(group: Group, peers: list[Group]) -> bool:
    """Equal workers on shared machines have slow spells of their own, so the traced steps must show it throughout."""
    own = group.wall_us
    if min(len(each.members) for each in [group, *peers]) < _LEAST_TRACES:
        return own.median >= _RATIO_FOR_FEW * statistics.median(peer.wall_us.median for peer in peers)
    return own.lower_quartile > statistics.median(peer.wall_us.upper_quartile for peer in peers) and (
        own.lowest >= _STRAGGLER_RATIO * statistics.median(peer.wall_us.lowest for peer in peers)
    )


def _step_times_us(groups: list[Group]) -> list[float]:
    """From untraced steps if every worker timed them: they are many more, and free of the cost of tracing."""
    untraced_us = [group.untraced_step_us for group in groups if group.untraced_step_us]
    return untraced_us if len(untraced_us) == len(groups) else [group.wall_us.median for group in groups]


def _most_slowed_op(group: Group, peer: Group) -> tuple[float, str]:
    peer_us = {op.name: op.median_us for op in peer.ops}
    return max(((op.median_us - peer_us.get(op.name, 0), op.name) for op in group.ops), default=(0, ""))
