"""Say where the job's time goes, and what to try."""

from __future__ import annotations

import argparse
import sys

from profhooks.analysis.overview import Survey, overview_of
from profhooks.analysis.time.analysis import measure_time
from profhooks.analysis.time.breakdown import has_ops_within
from profhooks.checks import InputError
from profhooks.cli import common
from profhooks.render.json_output.summary import summary_json
from profhooks.render.text import time_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help=common.PATH_HELP)
    parser.add_argument("--by", choices=time_view.GROUPINGS, help="show only this breakdown")
    parser.add_argument(
        "--within", metavar="NAME", help="count only the ops in this layer or scope, and list the scopes inside it"
    )
    common.add_output_arguments(parser, "each trace's ops, or the --by breakdown,")


def run(arguments: argparse.Namespace) -> int:
    traces, logs, memory_stats = common.read_saved(arguments.path)
    within = (arguments.within or "").strip("/") or None
    if within and not any(has_ops_within(trace, within) for trace in common.in_turn(traces)):
        raise InputError(f"no traced op is in {within!r}; --by layer and --by scope list the names")
    if arguments.json:
        survey = Survey(logs, memory_stats, within)
        sys.stdout.writelines(summary_json(map(survey.add, common.in_turn(traces)), survey.overview))
    elif arguments.csv:
        from profhooks.render.csv_output import write_time_csv  # It brings in all of memory's analysis.

        times = (measure_time(trace, within) for trace in common.in_turn(traces))
        write_time_csv(sys.stdout, times, arguments.by or "op")
    else:
        overview = overview_of(common.in_turn(traces), logs, memory_stats, within)
        common.show(time_view.overview_blocks(overview, arguments.top, arguments.by, within))
    return 0
