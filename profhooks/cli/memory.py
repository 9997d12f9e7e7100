"""Show each allocator's peak, what is alive at it, and leaks."""

from __future__ import annotations

import argparse
import sys
from typing import Sequence

from profhooks.analysis.findings.diagnose import findings_in
from profhooks.analysis.findings.rules import Facts
from profhooks.analysis.memory.analysis import MemoryAnalysis, analyze_memory
from profhooks.analysis.memory.growth import polled_samples, samples_of
from profhooks.analysis.memory.peaks import main_peak
from profhooks.cli import common
from profhooks.render.csv_output import memory_csv
from profhooks.render.json_output.common import as_json
from profhooks.render.json_output.memory import memory_json
from profhooks.render.text import memory_view
from profhooks.render.text.time_view import findings_blocks
from profhooks.trace.trace import TraceError
from profhooks.units import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help=common.PATH_HELP)
    parser.add_argument("--by", choices=memory_view.GROUPINGS, help="show only this breakdown")
    parser.add_argument("--step", type=int, help="the step to show in detail (default: the one with the highest peak)")
    parser.add_argument("--plot", metavar="FILE", help="draw memory over the step to a .png or .svg file")
    common.add_output_arguments(parser, "what is alive at each peak, or the --by breakdown,")


def run(arguments: argparse.Namespace) -> int:
    common.require_other_file(arguments.plot or "", arguments.path)
    traces, _, records = common.read_saved(arguments.path)
    # With no trace, MemoryStatsHook's records can still show a leak.
    if not traces and (arguments.plot or not records):
        raise TraceError(f"no trace in {printable(arguments.path)}; trace more often, or for longer")
    samples = [sample for record in records for sample in polled_samples(record)]
    analyses = []
    for trace in common.one_at_a_time(traces):
        analyses.append(analyze_memory(trace))
        samples += samples_of(trace)
    findings = findings_in(Facts(memory_samples=samples))
    detailed = _detailed(analyses, arguments.step)
    if arguments.plot and detailed:
        from profhooks.render.plots import plot_memory

        plot_memory(arguments.plot, analyses, detailed)

    if arguments.json:
        print(as_json(memory_json(analyses, findings)))
    elif arguments.csv:
        sys.stdout.write(memory_csv(analyses, arguments.by or "op"))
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
