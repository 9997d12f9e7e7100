"""Say where the job's time goes, and what to try."""

from __future__ import annotations

import argparse
import sys

from profhooks.analysis.overview import overview_of
from profhooks.cli import common
from profhooks.render.csv_output import time_csv
from profhooks.render.json_output.common import as_json
from profhooks.render.json_output.summary import summary_json
from profhooks.render.text import time_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help=common.PATH_HELP)
    parser.add_argument("--by", choices=time_view.GROUPINGS, help="show only this breakdown")
    common.add_output_arguments(parser, "each trace's ops, or the --by breakdown,")


def run(arguments: argparse.Namespace) -> int:
    traces, logs = common.read_with_logs(arguments.path)
    overview = overview_of(common.one_at_a_time(traces), logs)
    if arguments.json:
        print(as_json(summary_json(overview)))
    elif arguments.csv:
        sys.stdout.write(time_csv(overview.traces, arguments.by or "op"))
    else:
        common.show(time_view.overview_blocks(overview, arguments.top, arguments.by))
    return 0
