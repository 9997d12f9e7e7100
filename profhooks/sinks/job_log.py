from __future__ import annotations

from profhooks.sinks.base import FolderSink, Written
from profhooks.storage.job_logs import write_job_log
from profhooks.trace.job_log import JobLog


class JobLogSink(FolderSink):
    """Keeps `job-<id>.json` up to date."""

    def __call__(self, log: JobLog) -> Written:
        return Written(lasting=[write_job_log(self.output_dir, log)])
