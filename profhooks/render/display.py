"""How results display themselves: as tables in a notebook, and under `str()`."""

from __future__ import annotations

import html

from profhooks.analysis.memory.analysis import MemoryAnalysis
from profhooks.analysis.one_step import TimeAnalysis
from profhooks.analysis.result import Result
from profhooks.analysis.whole_job import JobAnalysis
from profhooks.predict.estimate import MemoryEstimate
from profhooks.predict.fit import MemoryFit
from profhooks.render.text import blocks, job_view, memory_view, predict_view, time_view

_TOP = 15


def as_html(result: Result) -> str:
    if isinstance(result, TimeAnalysis):
        return blocks.as_html(time_view.analysis_blocks(result, _TOP))
    if isinstance(result, JobAnalysis):
        answer = job_view.account_blocks([result]) + time_view.findings_blocks(result.findings)
        return blocks.as_html(answer + job_view.parts_blocks([result], _TOP))
    if isinstance(result, MemoryAnalysis):
        return blocks.as_html(memory_view.analysis_blocks(result, _TOP))
    if isinstance(result, MemoryFit):
        return blocks.as_html(predict_view.fit_blocks(result, max(result.measured_bytes), _TOP))
    return f"<pre>{html.escape(as_text(result))}</pre>"


def as_text(result: Result) -> str:
    return predict_view.estimate_text(result) if isinstance(result, MemoryEstimate) else repr(result)
