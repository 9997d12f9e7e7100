from __future__ import annotations

import copy
import os

from profhooks import files
from profhooks.analysis.overview import overview_of
from profhooks.render.report.html import report_page
from profhooks.sinks.base import FolderSink
from profhooks.trace.job_log import JobLog
from profhooks.trace.trace import Trace

_MOST_TRACES = 32


class HtmlReportSink(FolderSink):
    """Writes `report.html` each time a session ends. A long job's page shows an even sample of its traces.

    Args:
        output_dir: The folder to write in, or the page's own path if that ends in `.html`.
    """

    def __init__(self, output_dir: files.PathLike) -> None:
        self._argument = output_dir
        is_page = isinstance(output_dir, (str, os.PathLike)) and os.fspath(output_dir).endswith(".html")
        folder, name = os.path.split(output_dir) if is_page else (output_dir, "report.html")
        super().__init__(folder or "." if is_page else folder)
        self._stem = name[: -len(".html")]
        self._path: str | None = None
        self._sample: list[Trace] = []
        self._latest: Trace | None = None
        self._stride = 1
        self._count = 0
        self._reported = 0

    def __reduce__(self) -> tuple:
        return type(self), (self._argument,)

    def __call__(self, trace: Trace | JobLog) -> None:
        if isinstance(trace, JobLog):
            return
        self._latest = copy.copy(trace)  # Just the bytes, and the graph as plain data.
        if self._count % self._stride == 0:
            self._sample.append(self._latest)
        if len(self._sample) > _MOST_TRACES:
            self._sample, self._stride = self._sample[::2], self._stride * 2
        self._count += 1

    def flush(self) -> None:
        if self._latest is None or self._reported == self._count:
            return
        self._reported = self._count
        traces = self._sample + ([] if self._sample[-1] is self._latest else [self._latest])
        page = report_page(traces, overview_of(traces), self._count - len(traces)).encode()
        for trace in traces:
            trace.compact()
        if self._path is None:
            stem = "-".join(filter(None, [self._stem, files.safe_name(self._latest.task or "")]))
            self._path = files.write_new(self.output_dir, stem, ".html", page)
        else:
            files.write(self._path, page)

    close = flush
