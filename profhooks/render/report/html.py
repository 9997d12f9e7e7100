"""The report as one page that holds its own style, script and data."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import os
import pkgutil
import re
from typing import Sequence

from profhooks import files
from profhooks.analysis.overview import Overview
from profhooks.render.report.data import report_data
from profhooks.trace.trace import Trace
from profhooks.units import printable

_SCRIPTS = "common format view table chart answer history traces timeline paint step breakdowns memory flame report"


def _asset(name: str) -> str:
    return (pkgutil.get_data("profhooks.render.report", f"assets/{name}") or b"").decode().replace("\r\n", "\n")


def page(title: str, source: str, body: str, script: str = "", data: object = None) -> str:
    parts = {
        "title": html.escape(title),
        "source": html.escape(printable(source)),
        "style": _asset("style.css"),
        "body": body,
        # With no "<" left in it, no op name can end the script element.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match.group(1)], _asset("page.html"))


def report_page(traces: Sequence[Trace], overview: Overview, source: str, unsampled_traces: int = 0) -> str:
    """`source` is the file or folder that the page is about."""
    name = source if files.is_remote(source) else os.path.abspath(source)
    script = '"use strict";\n' + "\n".join(_asset(f"{stem}.js") for stem in _SCRIPTS.split())
    return page(
        "Training profile", name, _asset("report.html"), script, report_data(traces, overview, unsampled_traces)
    )
