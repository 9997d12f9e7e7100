"""Lays out a comparison."""

from __future__ import annotations

from typing import Callable, Sequence

from profhooks.analysis.diff.change import Change
from profhooks.analysis.diff.gate import FAILED, NOTHING_TO_COMPARE, PASSED, Diff
from profhooks.analysis.diff.jobs import JobDiff
from profhooks.analysis.diff.traces import Shift
from profhooks.render.text.blocks import Block, Heading, Table
from profhooks.units import format_bytes, format_us, short_source

Format = Callable[..., str]
VERDICT_TITLES = {PASSED: "Gate passed", FAILED: "Gate failed", NOTHING_TO_COMPARE: "Gate has nothing to compare"}
_CHANGE_HEADERS = ("figure", ">old", ">new", ">change", "verdict")


def change_row(change: Change, format_value: Format) -> tuple[str, ...]:
    percent = "" if change.increase_pct is None else f"{change.increase_pct:+.1f}%"
    return change.name, format_value(change.old), format_value(change.new), percent, change.verdict


def verdict_blocks(diff: Diff) -> list[Block]:
    blocks: list[Block] = []
    checks = diff.failures + diff.unchecked + diff.passes
    for title, lines in (("Notes", diff.notes), (VERDICT_TITLES.get(diff.verdict or "", ""), checks)):
        if lines:
            blocks += [Heading(title), *(f"- {line}" for line in lines)]
    return blocks


def change_blocks(diff: Diff, top: int) -> list[Block]:
    blocks = [block for job in diff.jobs for block in _job_blocks(job, top)]
    for group in diff.groups:
        rows = [change_row(group.wall_us, format_us), *(change_row(peak, format_bytes) for peak in group.peak_bytes)]
        blocks += [
            Heading(f"{group.label}: medians of {group.old_traces} old and {group.new_traces} new traces"),
            Table(_CHANGE_HEADERS, rows),
            *_shift_blocks("Time", "op", group.op_us, format_us, top),
            *_shift_blocks("Time", "scope", group.scope_us, format_us, top),
            *_shift_blocks("Memory at the peak", "op", group.op_bytes, format_bytes, top),
            *_shift_blocks("Memory at the peak", "scope", group.scope_bytes, format_bytes, top),
        ]
        for title, ops in (("Added ops", group.added_ops), ("Removed ops", group.removed_ops)):
            if ops:
                blocks += [Heading(title), Table(("op",), [(op,) for op in ops[:top]], len(ops) - top)]
    return blocks


def _job_blocks(job: JobDiff, top: int) -> list[Block]:
    rows = [
        (p.kind, p.name, short_source(p.source), format_us(p.old), format_us(p.new), _signed(p.change, format_us))
        for p in job.parts[:top]
    ]
    parts = Table(("part", "name", "source", ">old", ">new", ">change"), rows, len(job.parts) - top)
    blocks: list[Block] = [
        Heading(f"{job.task or 'The job'}: means of {job.old_steps:,} old and {job.new_steps:,} new steps"),
        Table(_CHANGE_HEADERS, [change_row(job.step_us, format_us)]),
    ]
    return [*blocks, Heading("Time per step, by part"), parts] if rows else blocks


def _signed(change: float, format_value: Format) -> str:
    return ("+" if change > 0 else "") + format_value(change)


def _shift_blocks(what: str, by: str, shifts: Sequence[Shift], format_value: Format, top: int) -> list[Block]:
    rows = [(s.name, format_value(s.old), format_value(s.new), _signed(s.change, format_value)) for s in shifts[:top]]
    return (
        [Heading(f"{what}, by {by}"), Table((by, ">old", ">new", ">change"), rows, len(shifts) - top)] if rows else []
    )
