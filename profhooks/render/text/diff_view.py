"""Lays out a comparison."""

from __future__ import annotations

from typing import Callable, Sequence

from profhooks.analysis.diff import Change, Diff, Shift
from profhooks.render.text.blocks import Block, Heading, Table
from profhooks.units import format_bytes, format_us

Format = Callable[..., str]


def change_row(change: Change, format_value: Format) -> tuple[str, ...]:
    percent = "" if change.increase_pct is None else f"{change.increase_pct:+.1f}%"
    return change.name, format_value(change.old), format_value(change.new), percent, change.verdict


def verdict_blocks(diff: Diff) -> list[Block]:
    blocks: list[Block] = []
    for title, lines in (("Notes", diff.notes), ("Gate failed", diff.failures)):
        if lines:
            blocks += [Heading(title), *(f"- {line}" for line in lines)]
    return blocks


def change_blocks(diff: Diff, top: int) -> list[Block]:
    blocks: list[Block] = []
    for group in diff.groups:
        rows = [change_row(group.wall_us, format_us), *(change_row(peak, format_bytes) for peak in group.peak_bytes)]
        blocks += [
            Heading(f"{group.label}: medians of {group.old_traces} old and {group.new_traces} new traces"),
            Table(("figure", ">old", ">new", ">change", "verdict"), rows),
            *_shift_blocks("Time", "op", group.op_us, format_us, top),
            *_shift_blocks("Time", "scope", group.scope_us, format_us, top),
            *_shift_blocks("Memory at the peak", "op", group.op_bytes, format_bytes, top),
            *_shift_blocks("Memory at the peak", "scope", group.scope_bytes, format_bytes, top),
        ]
        for title, ops in (("Added ops", group.added_ops), ("Removed ops", group.removed_ops)):
            if ops:
                blocks += [Heading(title), Table(("op",), [(op,) for op in ops[:top]], len(ops) - top)]
    return blocks


def _shift_blocks(what: str, by: str, shifts: Sequence[Shift], format_value: Format, top: int) -> list[Block]:
    rows = [
        (s.name, format_value(s.old), format_value(s.new), ("+" if s.change > 0 else "") + format_value(s.change))
        for s in shifts[:top]
    ]
    return (
        [Heading(f"{what}, by {by}"), Table((by, ">old", ">new", ">change"), rows, len(shifts) - top)] if rows else []
    )
