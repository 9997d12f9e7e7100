"""Lays out time analyses and findings."""

from __future__ import annotations

from typing import Iterable, Sequence

from profhooks.analysis.findings.finding import Finding
from profhooks.analysis.groups import Group
from profhooks.analysis.one_step import TimeAnalysis
from profhooks.analysis.overview import Overview
from profhooks.analysis.result import run_label
from profhooks.analysis.time.analysis import OpTime, StepTime
from profhooks.render.text.blocks import Block, Heading, Table
from profhooks.render.text.job_view import account_blocks, parts_blocks
from profhooks.trace.devices import short_device
from profhooks.units import format_bytes, format_count, format_share, format_us, plural, short_source

GROUPINGS = ("op", "type", "scope", "phase")
SHALLOW_SCOPE_SLASHES = 1


def step_name(step: int | None) -> str:
    return "an unnumbered step" if step is None else f"step {step}"


def finding_line(finding: Finding) -> str:
    source = short_source(finding.source)
    where = "" if source in finding.message else f" See {source}."
    return f"{finding.kind}: {finding.message}{where} Try: {finding.advice}"


def findings_blocks(findings: Sequence[Finding]) -> list[Block]:
    lines = [f"- {finding_line(finding)}" for finding in findings]
    return [Heading("Findings"), *(lines or ["None."])]


def overview_blocks(overview: Overview, top: int, by: str | None = None) -> list[Block]:
    blocks = account_blocks(overview.jobs) + findings_blocks(overview.findings) + parts_blocks(overview.jobs, top)
    if len(overview.groups) > 1:
        rows = [
            (
                g.label,
                str(len(g.steps)),
                format_us(g.wall_us.median),
                format_us(g.untraced_step_us) if g.untraced_step_us else "",
            )
            for g in overview.groups
        ]
        blocks += [Heading("Train ops and workers"), Table(("run", ">traces", ">median step", ">untraced"), rows)]
    for group in overview.groups:
        typical = overview.traces[group.typical]
        blocks += [Heading(f"{group.label}: {plural(len(group.steps), 'trace')}"), step_time_line(group)]
        if len(group.steps) > 1:
            blocks.append(f"Of the median trace ({step_name(typical.step)}):")
        blocks += _step_blocks(typical, top)
        for grouping in [by] if by else GROUPINGS:
            blocks += group_table(
                group, typical, grouping, top if by or grouping == "op" else min(top, 5), shallow=not by
            )
        warnings = dict.fromkeys(warning for index in group.members for warning in overview.traces[index].warnings)
        blocks += _warning_blocks(warnings)
    return blocks


def analysis_blocks(analysis: TimeAnalysis, top: int) -> list[Block]:
    title = f"{run_label(analysis.fetches, analysis.task)}, {step_name(analysis.step)}: {format_us(analysis.wall_us)}"
    rows = [(op.name, format_us(op.total_us), *_op_details(op)) for op in analysis.ops[:top]]
    return [
        Heading(title),
        *_step_blocks(analysis, top),
        Heading("Slowest ops"),
        Table(("op", ">time", *_OP_DETAILS), rows, len(analysis.ops) - top),
        *_warning_blocks(analysis.warnings),
        *findings_blocks(analysis.findings),
    ]


def step_time_line(group: Group) -> str:
    wall = group.wall_us
    line = f"Step time {format_us(wall.median)}"
    if len(group.steps) > 1:
        line += f" (median; {format_us(wall.lowest)} to {format_us(wall.highest)})"
    if group.untraced_step_us is not None:
        line += f"; untraced steps take {format_us(group.untraced_step_us)}"
    if group.examples_per_sec is not None:
        line += f", {group.examples_per_sec:,.1f} examples/s"
    return line + "."


def _warning_blocks(warnings: Iterable[str]) -> list[Block]:
    lines = [f"- {warning}" for warning in warnings]
    return [Heading("Warnings"), *lines] if lines else []


def _step_blocks(analysis: StepTime, top: int) -> list[Block]:
    share = format_share(analysis.uncovered_us / analysis.wall_us if analysis.wall_us else None)
    blocks: list[Block] = [f"No op covers {format_us(analysis.uncovered_us)} ({share})."]
    if analysis.gpu_kernels:
        blocks.append(f"{plural(analysis.gpu_kernels, 'GPU kernel')} ran for {format_us(analysis.gpu_kernel_us)}.")
    if analysis.parameters is not None:
        blocks.append(f"{plural(analysis.parameters, 'trainable parameter')}.")
    if analysis.flops:
        blocks.append(
            f"{format_count(analysis.flops)}FLOP in matrix products and convolutions, "
            f"{format_count(analysis.flops_per_sec)}FLOP/s over the step."
        )
    path = analysis.critical_path
    if path.total_us is None:
        blocks.append(f"The critical path is unknown: {path.unknown_because}.")
    else:
        on_path = set(path.ops)
        slowest = {op.name for op in [op for op in analysis.ops if op.name in on_path][:3]}
        chain = " > ".join(name for name in dict.fromkeys(path.ops) if name in slowest)
        blocks.append(f"Critical path {format_us(path.total_us)} over {plural(len(path.ops), 'op')}, chiefly {chain}.")
    rows = [(short_device(d.name), format_share(d.busy_share), format_share(d.idle_share)) for d in analysis.devices]
    blocks += [Heading("Devices"), Table(("device", ">busy", ">idle"), rows)]
    if analysis.transfers:
        shown = analysis.transfers[: min(top, 5)]
        moves = [(t.name, format_us(t.total_us), format_bytes(t.bytes), t.route) for t in shown]
        hidden = len(analysis.transfers) - len(shown)
        blocks += [Heading("Transfers"), Table(("tensor", ">time", ">bytes", "route"), moves, hidden)]
    return blocks


_OP_DETAILS = ("source", ">FLOP/s", "type")


def _op_details(op: OpTime | None) -> tuple[str, ...]:
    if op is None:
        return ("",) * len(_OP_DETAILS)
    return short_source(op.source), format_count(op.flops_per_sec) if op.flops_per_sec else "", op.type


def group_table(group: Group, typical: StepTime, by: str, top: int, shallow: bool = False) -> list[Block]:
    totals = group.ops if by == "op" else getattr(group, f"by_{by}")
    if by == "scope" and shallow:
        totals = [total for total in totals if total.name.count("/") <= SHALLOW_SCOPE_SLASHES]
    is_many = len(group.steps) > 1
    all_us = sum(phase.median_us for phase in group.by_phase)
    ops = {op.name: op for op in reversed(typical.ops)} if by == "op" else {}
    rows = [
        (
            total.name,
            format_us(total.median_us),
            format_share(total.median_us / all_us if all_us else None),
            f"+-{(total.highest_us - total.lowest_us) / 2 / total.median_us:.0%}"
            if is_many and total.median_us
            else "",
            *_op_details(ops.get(total.name)),
        )
        for total in totals[:top]
    ]
    title = "Slowest ops" if by == "op" else f"Time by {by}"
    blocks: list[Block] = [
        Heading(title),
        Table((by, ">time", ">share", ">range", *_OP_DETAILS), rows, len(totals) - top),
    ]
    unknown = [op for op in typical.ops if op.total_us is None] if by == "op" else []
    if unknown:
        dispatches = [(op.name, format_us(op.dispatch_us), op.type) for op in unknown[:top]]
        blocks += [
            Heading("GPU ops whose kernel time is unknown"),
            Table(("op", ">dispatch", "type"), dispatches, len(unknown) - top),
        ]
    return blocks
