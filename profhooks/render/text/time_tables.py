"""The tables that break a step's op time down."""

from __future__ import annotations

from typing import Sequence

from profhooks.analysis.groups import Group, TypicalLayer
from profhooks.analysis.medians import TypicalTime
from profhooks.analysis.time.analysis import StepTime
from profhooks.analysis.time.breakdown import LayerTime, SourceTime
from profhooks.analysis.time.ops import OpTime
from profhooks.render.text.blocks import Block, Heading, Table
from profhooks.units import format_bytes, format_count, format_share, format_us, short_source

OP_DETAILS = ("source", ">FLOP/s", "type")
_LAYER_HEADER = ("layer", ">time", ">share", ">forward", ">backward", ">at peak", "source")
_FEW_ROWS = 5
_MOST_CALLERS = 3
_OPENED_SHARE = 0.4  # A layer with this much of the time says too little about where to look.


def default_tables(group: Group, typical: StepTime, top: int) -> list[Block]:
    few = min(top, _FEW_ROWS)
    blocks = group_table(group, typical, "layer", top)
    if typical.by_source:
        blocks += _source_table(group, typical, top, with_stacks=False)
    for by, rows in (("op", top), ("type", few), ("phase", few)):
        blocks += group_table(group, typical, by, rows)
    return blocks


def group_table(group: Group, typical: StepTime, by: str, top: int) -> list[Block]:
    if by == "layer":
        return _layer_tables(group, top)
    if by == "source":
        return _source_table(group, typical, top, with_stacks=True)
    totals = group.ops if by == "op" else getattr(group, f"by_{by}")
    ops = {op.name: op for op in reversed(typical.ops)} if by == "op" else {}
    rows = [
        (total.name, *_figures(total, group, group.op_time_us), *op_details(ops.get(total.name)))
        for total in totals[:top]
    ]
    blocks: list[Block] = [
        Heading("Slowest ops" if by == "op" else f"Time by {by}"),
        Table((by, ">time", ">share", ">range", *OP_DETAILS), rows, len(totals) - top),
    ]
    unknown = [op for op in typical.ops if op.total_us is None] if by == "op" else []
    if unknown:
        dispatches = [(op.name, format_us(op.dispatch_us), op.type) for op in unknown[:top]]
        blocks += [
            Heading("GPU ops whose kernel time is unknown"),
            Table(("op", ">dispatch", "type"), dispatches, len(unknown) - top),
        ]
    return blocks


def op_details(op: OpTime | None) -> tuple[str, ...]:
    if op is None:
        return ("",) * len(OP_DETAILS)
    return short_source(op.source), format_count(op.flops_per_sec) if op.flops_per_sec else "", op.type


def _figures(total: TypicalTime, group: Group, all_us: float) -> tuple[str, str, str]:
    has_range = len(group.steps) > 1 and total.median_us
    spread = f"+-{(total.highest_us - total.lowest_us) / 2 / total.median_us:.0%}" if has_range else ""
    return format_us(total.median_us), _share(total.median_us, all_us), spread


def _share(part_us: float, all_us: float) -> str:
    return format_share(part_us / all_us if all_us else None)


def layer_table(time: StepTime, top: int) -> list[Block]:
    """Of one trace."""
    all_us = sum(row.total_us for row in time.by_layer)
    rows = [_layer_row(row, row.total_us, row.forward_us, row.backward_us, all_us) for row in time.by_layer[:top]]
    return [Heading("Time by layer"), Table(_LAYER_HEADER, rows, len(time.by_layer) - top)]


def _layer_tables(group: Group, top: int) -> list[Block]:
    def table(layers: Sequence[TypicalLayer], count: int) -> Table:
        rows = [
            _layer_row(row.layer, row.time.median_us, row.forward_us, row.backward_us, group.layer_time_us)
            for row in layers[:count]
        ]
        return Table(_LAYER_HEADER, rows, len(layers) - count)

    blocks: list[Block] = [Heading("Time by layer"), table(group.by_layer, top)]
    if len(group.in_slowest_layer) > 1 and group.by_layer[0].time.median_us >= _OPENED_SHARE * group.layer_time_us:
        name = group.by_layer[0].time.name
        blocks += [Heading(f"Inside {name} (--within goes deeper)"), table(group.in_slowest_layer, min(top, _FEW_ROWS))]
    return blocks


def _layer_row(layer: LayerTime, total_us: float, forward_us: float, backward_us: float, all_us: float) -> list[str]:
    return [
        layer.name + (f" (x{layer.repeats})" if layer.repeats > 1 else ""),
        format_us(total_us),
        _share(total_us, all_us),
        format_us(forward_us) if forward_us else "",
        format_us(backward_us) if backward_us else "",
        format_bytes(layer.held_bytes) if layer.held_bytes else "",
        short_source(layer.source),
    ]


def _source_table(group: Group, typical: StepTime, top: int, with_stacks: bool) -> list[Block]:
    if not group.by_source:
        return [Heading("Time by source"), "Unknown: no graph with source lines came with the traces."]
    lines = {line.name: line for line in typical.by_source}
    rows: list[tuple[str, ...]] = []
    for total in group.by_source[:top]:
        line = lines.get(total.name, SourceTime(total.name, 0, "", ()))
        rows.append(
            (
                short_source(line.name),
                *_figures(total, group, group.layer_time_us),
                line.type,
                "" if with_stacks else _callers(line),
            )
        )
        for caller in line.callers[: _MOST_CALLERS * with_stacks]:
            # Of the median trace, so scaled to the median of the line.
            caller_us = total.median_us * caller.total_us / (line.total_us or 1)
            stack = "  from " + " < ".join(map(short_source, caller.lines))
            rows.append((stack, format_us(caller_us), _share(caller_us, group.layer_time_us), "", "", ""))
    header = ("source", ">time", ">share", ">range", "chiefly", "called from")
    blocks: list[Block] = [Heading("Time by source"), Table(header, rows, len(group.by_source) - top)]
    if len(group.by_source) == 1 and len(group.by_layer) > _FEW_ROWS:
        blocks.append("If that line runs a Keras model, `profhooks run` gives each layer the line that made it.")
    return blocks


def _callers(line: SourceTime) -> str:
    direct = list(dict.fromkeys(short_source(caller.lines[0]) for caller in line.callers))
    return ", ".join(direct[:2]) + (f" and {len(direct) - 2} more" if len(direct) > 2 else "")
