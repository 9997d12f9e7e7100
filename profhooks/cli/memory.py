"""Show each allocator's peak, what is alive at it, and leaks."""

from __future__ import annotations

import argparse
import sys
from typing import Any, Iterator, Sequence

from profhooks import files
from profhooks.analysis.memory.analysis import MemoryAnalysis, analyze_memory
from profhooks.analysis.memory.growth import find_growth, polled_samples, samples_of
from profhooks.analysis.memory.peaks import main_peak
from profhooks.cli import common
from profhooks.render.data import as_csv, as_json
from profhooks.render.text import memory_view
from profhooks.render.text.time_view import findings_blocks
from profhooks.sinks.memory_stats import read_records
from profhooks.trace.trace import TraceError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help=common.PATH_HELP)
    parser.add_argument("--by", choices=memory_view.GROUPINGS, help="show only this breakdown")
    parser.add_argument("--step", type=int, help="the step to show in detail (default: the one with the highest peak)")
    parser.add_argument("--plot", metavar="FILE", help="draw memory over the step to a .png or .svg file")
    common.add_output_arguments(parser, "what is alive at each peak, or the --by breakdown,")


def run(arguments: argparse.Namespace) -> int:
    records = read_records(arguments.path) if files.exists(arguments.path) else []
    try:
        traces = common.read(arguments.path)
    except TraceError:
        if not records or arguments.plot:
            raise
        traces = []  # MemoryStatsHook's records alone can show a leak.
    samples = [sample for record in records for sample in polled_samples(record)]
    analyses = []
    for trace in common.one_at_a_time(traces):
        analyses.append(analyze_memory(trace))
        samples += samples_of(trace)
    findings = find_growth(samples)
    detailed = _detailed(analyses, arguments.step)
    if arguments.plot and detailed:
        from profhooks.render.plots import plot_memory

        plot_memory(arguments.plot, analyses, detailed)

    if arguments.json:
        print(as_json({"traces": analyses, "findings": findings}))
    elif arguments.csv:
        by = arguments.by or "op"
        columns = ("op", "bytes", "tensor", "role", "source") if by == "op" else (by, "bytes")
        sys.stdout.write(as_csv(("step", "task", "allocator", *columns), _csv_rows(analyses, by)))
    else:
        blocks = memory_view.history_blocks(analyses, arguments.top) if len(analyses) > 1 else []
        blocks += memory_view.analysis_blocks(detailed, arguments.top, arguments.by) if detailed else []
        blocks += memory_view.polled_blocks(records)
        common.show(blocks + findings_blocks(findings))
    return 0


def _detailed(analyses: Sequence[MemoryAnalysis], step: int | None) -> MemoryAnalysis | None:
    candidates = [analysis for analysis in analyses if step in (None, analysis.step)]
    if step is not None and not candidates:
        raise TraceError(
            f"no trace of step {step}; the first steps are {[analysis.step for analysis in analyses[:10]]}"
        )
    return max(candidates, key=lambda a: getattr(main_peak(a.allocators), "peak_bytes", 0), default=None)


def _csv_rows(analyses: Sequence[MemoryAnalysis], by: str) -> Iterator[tuple[Any, ...]]:
    for analysis in analyses:
        for allocator in analysis.allocators:
            rows = [
                (a.op, a.bytes, memory_view.tensor_text(a.dtype, a.shape), a.role, a.source) for a in allocator.at_peak
            ]
            for row in rows if by == "op" else getattr(allocator, f"by_{by}"):
                yield (analysis.step, analysis.task, allocator.label, *row)
