"""Lays out the account of a job."""

from __future__ import annotations

from typing import Sequence

from profhooks.analysis.job.account import Account, KindTime, job_label
from profhooks.render.text.blocks import Block, Heading, Table
from profhooks.trace import job_log
from profhooks.units import format_share, format_us, plural, short_source

_KIND_NAMES = {
    job_log.PYTHON: "Python",
    job_log.HOOK: "hooks",
    job_log.CHECKPOINT: "checkpoints",
    job_log.COLD_RUNS: "cold runs",
    job_log.SESSION_SETUP: "session set-up",
    job_log.OTHER_RUNS: "other runs",
    job_log.PROFILER: "profiling",
}
_LEAST_SHARE = 0.005  # Less would be shown as 0%.


def kind_name(kind: str) -> str:
    return _KIND_NAMES.get(kind, kind)


def account_line(job: Account) -> str:
    if not job.loop_us:
        return f"No time of training yet, after {plural(job.steps, 'step')}."
    return f"Of {format_us(job.loop_us)} of training: {_shares(job.by_kind)}."


def account_lines(job: Account) -> list[str]:
    lines = [account_line(job)]
    if job.loop_us:
        rate = "" if job.examples_per_sec is None else f", {job.examples_per_sec:,.1f} examples/s"
        lines.append(f"{plural(job.steps, 'step')}{rate}.")
    if job.startup_us:
        lines[-1] += f" Start-up took another {format_us(job.startup_us)}: {_shares(job.startup_by_kind)}."
    stalls = job.stalls
    if stalls.count:
        steps = ", ".join(map(str, stalls.steps)) + (" and later" if stalls.count > len(stalls.steps) else "")
        where = f", at {'step' if stalls.count == 1 else 'steps'} {steps}" if stalls.steps else ""
        lines.append(f"{plural(stalls.count, 'run')} stalled for {format_us(stalls.total_us)} in all{where}.")
    return lines


def account_blocks(jobs: Sequence[Account]) -> list[Block]:
    blocks: list[Block] = []
    for job in jobs:
        blocks += [Heading(job_label(job) if len(jobs) > 1 else "Where the time went"), *account_lines(job)]
    return blocks


def parts_blocks(jobs: Sequence[Account], top: int) -> list[Block]:
    blocks: list[Block] = []
    for job in jobs:
        if job.loop_us:
            rows = [
                (
                    part.name,
                    format_us(part.total_us),
                    format_share(part.total_us / job.loop_us),
                    short_source(part.source),
                    kind_name(part.kind),
                    f"{part.count:,}",
                )
                for part in job.parts[:top]
            ]
            blocks += [
                Heading("Largest parts" + (f" ({job_label(job)})" if len(jobs) > 1 else "")),
                Table(("part", ">time", ">share", "source", "kind", ">in steps"), rows, len(job.parts) - top),
            ]
    return blocks


def _shares(kinds: Sequence[KindTime]) -> str:
    shares = [(kind_name(each.kind), each.share) for each in kinds if each.share > _LEAST_SHARE]
    rest = 1 - sum(share for _, share in shares)
    shares += [("other", rest)] if rest > _LEAST_SHARE else []
    return ", ".join(f"{name} {format_share(share)}" for name, share in shares)
