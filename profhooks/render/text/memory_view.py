"""Lays out memory analyses."""

from __future__ import annotations

from typing import Sequence

from profhooks.analysis.memory.analysis import Allocation, AllocatorMemory, MemoryAnalysis
from profhooks.analysis.memory.peaks import AllocatorPeak, Holder
from profhooks.analysis.result import run_label
from profhooks.render.text.blocks import Block, Heading, Table
from profhooks.render.text.time_view import SHALLOW_SCOPE_SLASHES, step_name
from profhooks.trace.devices import short_device
from profhooks.trace.records import MemoryStats
from profhooks.units import format_bytes, format_share, format_us, printable, short_source

GROUPINGS = ("role", "scope", "op")


def tensor_text(dtype: str | None, shape: Sequence[int] | None) -> str:
    return (dtype or "") + ("" if shape is None else f"[{','.join(map(str, shape))}]")


def peak_text(peak: AllocatorPeak) -> str:
    resident = format_bytes(peak.resident_bytes)
    if peak.resident_bytes is None and peak.variable_bytes:
        resident = f"unknown, at least the variables' {format_bytes(peak.variable_bytes)}"
    bound = "at least " if peak.resident_bytes is None and peak.peak_bytes is not None else ""
    return (
        f"{peak.label}: peak {bound}{format_bytes(peak.peak_bytes)} "
        f"(step {format_bytes(peak.step_peak_bytes)}, resident {resident})"
    )


def peak_line(peak: AllocatorPeak, holders: Sequence[Holder]) -> str:
    held = ", ".join(f"{holder.op} {format_bytes(holder.bytes)}" for holder in holders)
    return printable(peak_text(peak) + (f"; largest: {held}" if held else ""))


def analysis_blocks(analysis: MemoryAnalysis, top: int, by: str | None = None) -> list[Block]:
    title = step_name(analysis.step)
    if analysis.fetches or analysis.task:
        title += f" of {run_label(analysis.fetches, analysis.task)}"
    blocks: list[Block] = [Heading(f"Memory in {title}"), *analysis.warnings]
    for allocator in analysis.allocators:
        blocks.append(Heading(peak_text(allocator)))
        if allocator.peak_us is not None:
            blocks.append(f"The peak comes {format_us(allocator.peak_us)} into the step.")
        blocks += allocator.notes
        for grouping in [by] if by else GROUPINGS:
            blocks += _table(allocator, grouping, top, shallow=not by)
    return blocks


def _table(allocator: AllocatorMemory, by: str, top: int, shallow: bool) -> list[Block]:
    if by == "op":
        table = allocations_table(allocator.at_peak, top)
        return [Heading("Alive at the peak"), table] if table.rows else []
    totals = getattr(allocator, f"by_{by}")
    if by == "scope" and shallow:
        totals, top = [total for total in totals if total.name.count("/") <= SHALLOW_SCOPE_SLASHES], min(top, 5)
    rows = [
        (name, format_bytes(size), format_share(size / (allocator.peak_bytes or size))) for name, size in totals[:top]
    ]
    return [Heading(f"The peak by {by}"), Table((by, ">bytes", ">share"), rows, len(totals) - top)] if rows else []


def allocations_table(allocations: Sequence[Allocation], top: int) -> Table:
    rows = [
        (a.op, format_bytes(a.bytes), tensor_text(a.dtype, a.shape), a.role, short_source(a.source))
        for a in allocations[:top]
    ]
    return Table(("op", ">bytes", "tensor", "role", "source"), rows, len(allocations) - top)


def history_blocks(analyses: Sequence[MemoryAnalysis], top: int) -> list[Block]:
    """Peaks over training, in up to `top` evenly spaced traces."""
    count = min(top, len(analyses))
    shown = [analyses[(len(analyses) - 1) * position // max(1, count - 1)] for position in range(count)]
    several = len({(analysis.fetches, analysis.task) for analysis in analyses}) > 1
    rows = [
        (
            "?" if analysis.step is None else str(analysis.step),
            allocator.label,
            *map(format_bytes, (allocator.peak_bytes, allocator.step_peak_bytes, allocator.resident_bytes)),
            run_label(analysis.fetches, analysis.task) if several else "",
        )
        for analysis in shown
        for allocator in analysis.allocators
    ]
    headers = (">step", "allocator", ">peak", ">step's own", ">resident", "run")
    return [Heading(f"Peaks in {count} of {len(analyses)} traces"), Table(headers, rows)]


def polled_text(record: MemoryStats) -> str:
    """One record of `MemoryStatsHook`."""
    devices = [
        f"{short_device(device.name)} {format_bytes(device.bytes_in_use)} in use, "
        f"highest {format_bytes(device.max_bytes_in_use)}"
        for device in record.devices
    ]
    where = f"step {record.step}" + (f" on {record.task}" if record.task else "")
    return f"Memory after {where}: " + "; ".join([*devices, f"resident set {format_bytes(record.rss_bytes)}"])


def polled_blocks(records: Sequence[MemoryStats]) -> list[Block]:
    latest = {record.task: record for record in records}
    return (
        [Heading(f"The latest of {len(records):,} polled steps"), *map(polled_text, latest.values())] if records else []
    )
