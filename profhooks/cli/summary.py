"""Say where the step's time goes, and what to try."""

from __future__ import annotations

import argparse
import sys

from profhooks.analysis.overview import Overview, overview_of
from profhooks.analysis.time.analysis import OpTime, TimeTotal
from profhooks.cli import common
from profhooks.render.data import as_csv, as_json
from profhooks.render.text import time_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help=common.PATH_HELP)
    parser.add_argument("--by", choices=time_view.GROUPINGS, help="show only this breakdown")
    common.add_output_arguments(parser, "each trace's ops, or the --by breakdown,")


def run(arguments: argparse.Namespace) -> int:
    overview = overview_of(common.one_at_a_time(common.read(arguments.path)))
    if arguments.json:
        print(as_json(overview))
    elif arguments.csv:
        sys.stdout.write(_csv(overview, arguments.by or "op"))
    else:
        common.show(time_view.overview_blocks(overview, arguments.top, arguments.by))
    return 0


def _csv(overview: Overview, by: str) -> str:
    attribute, fields = ("ops", OpTime._fields) if by == "op" else (f"by_{by}", TimeTotal._fields)
    rows = ((t.step, t.task, " ".join(t.fetches), *row) for t in overview.traces for row in getattr(t, attribute))
    return as_csv(("step", "task", "fetches", *fields), rows)
