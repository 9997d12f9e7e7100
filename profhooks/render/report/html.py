"""Self-contained HTML pages: the report, and a comparison."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import pkgutil
import re
from typing import Sequence

from profhooks.analysis.diff.change import Change
from profhooks.analysis.diff.gate import PASSED, Diff
from profhooks.analysis.overview import Overview
from profhooks.render.report.data import report_data
from profhooks.render.text import blocks, diff_view, time_view
from profhooks.trace.trace import Trace
from profhooks.units import format_bytes, format_us

_SCRIPTS = ("common.js", "history.js", "timeline.js", "flame.js", "table.js", "report.js")
_DIFF_ROWS = 25
_PART_ROWS = 25


def _asset(name: str) -> str:
    return (pkgutil.get_data("profhooks.render.report", f"assets/{name}") or b"").decode().replace("\r\n", "\n")


def _page(title: str, body: str, script: str = "", data: object = None) -> str:
    parts = {
        "title": html.escape(title),
        "style": _asset("style.css"),
        "body": body,
        # With no "<" left in it, no op name can end the script element.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match.group(1)], _asset("page.html"))


def report_page(traces: Sequence[Trace], overview: Overview, unsampled_traces: int = 0) -> str:
    if not traces:
        body = blocks.as_html([*time_view.overview_blocks(overview, _PART_ROWS), "No step was traced."])
        return _page("Training profile", f"<section>{body}</section>")
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    return _page("Training profile", _asset("report.html"), script, report_data(traces, overview, unsampled_traces))


def diff_page(diff: Diff) -> str:
    figures: list[tuple[str | None, Change, diff_view.Format]] = [
        (job.task if len(diff.jobs) > 1 else None, job.step_us, format_us) for job in diff.jobs
    ]
    for group in diff.groups:
        label = group.label if len(diff.groups) > 1 else None
        figures += [(label, group.wall_us, format_us), *((label, peak, format_bytes) for peak in group.peak_bytes)]
    cards = []
    for label, change, format_value in figures:
        name, old, new, percent, verdict = map(html.escape, diff_view.change_row(change, format_value))
        name += html.escape(f" ({label})") if label else ""
        cards.append(
            f'<div class="card" data-verdict="{verdict}"><div class="label">{name}</div>'
            f'<div class="figure">{percent or "unknown"}</div>'
            f'<div class="note">{old} to {new}: {verdict}</div></div>'
        )
    style = "finding clear" if diff.verdict == PASSED else "finding"
    verdicts = blocks.as_html(diff_view.verdict_blocks(diff))
    body = f'<div class="cards">{"".join(cards)}</div>' + (
        f'<section class="{style}">{verdicts}</section>' if verdicts else ""
    )
    return _page(
        "What changed", f"{body}<section>{blocks.as_html(diff_view.change_blocks(diff, _DIFF_ROWS))}</section>"
    )
