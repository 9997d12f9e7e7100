from __future__ import annotations

import gzip as gzip_module

from profhooks import files
from profhooks.render.chrome import chrome_trace
from profhooks.sinks.base import FolderSink, Written
from profhooks.trace.store import file_stem
from profhooks.trace.trace import Trace


class ChromeTraceSink(FolderSink):
    """Writes `timeline-<step>.json` for Perfetto and chrome://tracing, or `.json.gz` with `gzip=True`."""

    def __init__(
        self, output_dir: files.PathLike, *, gzip: bool = False, show_dataflow: bool = True, show_memory: bool = True
    ) -> None:
        super().__init__(output_dir)
        self._gzip = gzip
        self._show_dataflow = show_dataflow
        self._show_memory = show_memory

    def __call__(self, trace: Trace) -> Written:
        data = chrome_trace(trace, show_dataflow=self._show_dataflow, show_memory=self._show_memory).encode()
        suffix, data = (".json.gz", gzip_module.compress(data, compresslevel=3)) if self._gzip else (".json", data)
        return Written([files.write_new(self.output_dir, self._file_stem(trace), suffix, data)])

    def _file_stem(self, trace: Trace) -> str:
        return file_stem("timeline", trace.step, trace.task)
