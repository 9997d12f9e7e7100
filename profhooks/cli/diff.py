"""Rank what changed between two sets of traces; with limits, a CI gate."""

from __future__ import annotations

import argparse

from profhooks import files
from profhooks.analysis.diff import diff_traces
from profhooks.cli import common
from profhooks.render.json_output.common import as_json
from profhooks.render.json_output.diff import diff_json
from profhooks.render.report.html import diff_page
from profhooks.render.text import diff_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help=common.PATH_HELP)
    parser.add_argument("new", metavar="NEW", help="the same, after the change")
    for what, figure in (("time", "step time"), ("memory", "peak of any allocator")):
        text = f"exit with 1 if the median {figure} rose by more than PCT percent, beyond noise"
        parser.add_argument(f"--max-{what}-increase", type=common.percentage, metavar="PCT", help=text)
    parser.add_argument("--html", metavar="FILE", help="also write the comparison as a page")
    common.add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    old, new = (common.one_at_a_time(common.read(path)) for path in (arguments.old, arguments.new))
    diff = diff_traces(old, new, arguments.max_time_increase, arguments.max_memory_increase)
    if arguments.html:
        common.require_other_file(arguments.html, arguments.old, arguments.new)
        files.write(arguments.html, diff_page(diff).encode())
    if arguments.json:
        print(as_json(diff_json(diff)))
    else:
        common.show(diff_view.change_blocks(diff, arguments.top) + diff_view.verdict_blocks(diff))
    return 1 if diff.failures else 0
