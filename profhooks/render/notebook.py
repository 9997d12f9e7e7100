"""Results as tables in a notebook."""

from __future__ import annotations

from profhooks.analysis.memory.analysis import MemoryAnalysis
from profhooks.analysis.time.analysis import TimeAnalysis
from profhooks.predict.fit import MemoryFit
from profhooks.render.text import blocks, memory_view, predict_view, time_view

_TOP = 15


def as_html(result: object) -> str:
    if isinstance(result, TimeAnalysis):
        return blocks.as_html(time_view.analysis_blocks(result, _TOP))
    if isinstance(result, MemoryAnalysis):
        return blocks.as_html(memory_view.analysis_blocks(result, _TOP))
    if isinstance(result, MemoryFit):
        return blocks.as_html(predict_view.fit_blocks(result, max(result.measured_bytes), _TOP))
    raise TypeError(f"{type(result).__name__} has no table form")
