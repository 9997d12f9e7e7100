"""Where `MemoryStatsHook`'s records go, and how they are read back."""

from __future__ import annotations

import os
import time
from typing import Any

from profhooks import files
from profhooks.analysis.findings.diagnose import findings_in
from profhooks.analysis.findings.rules import Facts
from profhooks.analysis.memory.growth import MemorySample, polled_samples
from profhooks.log import WarnOnce, logger
from profhooks.render.json_output.common import as_json
from profhooks.render.text.memory_view import polled_text
from profhooks.render.text.time_view import finding_line
from profhooks.sinks.base import FolderSink
from profhooks.sinks.event_run import EventRun
from profhooks.storage.events import scalars_event
from profhooks.storage.store import read_versioned
from profhooks.trace.devices import short_device
from profhooks.trace.trace import TraceError

_FILE_STEM = "allocator-stats"
_MOST_SAMPLED_RECORDS = 512
# Each event file is written whole, so scalars are batched; less often as the job goes on.
_FIRST_EVENT_PAUSE_SECS, _LONGEST_EVENT_PAUSE_SECS = 1.0, 120.0


class MemoryStatsLog:
    """Logs each record, and warns of steady growth."""

    def __init__(self) -> None:
        self._warn_once = WarnOnce()
        self._samples: list[list[MemorySample]] = []
        self._records = 0
        self._stride = 1

    def __call__(self, record: dict[str, Any]) -> None:
        logger.info("%s", polled_text(record))
        if self._records % self._stride == 0:
            self._samples.append(polled_samples(record))
            if len(self._samples) == _MOST_SAMPLED_RECORDS:
                self._samples, self._stride = self._samples[::2], self._stride * 2
            if len(self._samples) % 128 == 0:
                self.flush()  # A job that leaks may not live to its end.
        self._records += 1

    def flush(self) -> None:
        for finding in findings_in(Facts(memory_samples=[sample for samples in self._samples for sample in samples])):
            self._warn_once(finding.task, finding_line(finding))


class MemoryStatsFiles(FolderSink):
    def __init__(self, output_dir: files.PathLike) -> None:
        super().__init__(output_dir)
        self._lines = files.LineFile(self.output_dir, _FILE_STEM, ".jsonl")
        self._run: EventRun | None = None
        self._events: list[bytes] = []
        self._pause_secs = _FIRST_EVENT_PAUSE_SECS
        self._next_write_secs = 0.0

    def __call__(self, record: dict[str, Any]) -> None:
        self._lines.append(as_json(record))
        scalars = {"profhooks/rss_bytes": record["rss_bytes"]}
        for device in record["devices"]:
            for figure in ("bytes_in_use", "max_bytes_in_use"):
                scalars[f"profhooks/{figure}/{short_device(device['name'])}"] = device[figure]
        self._run = self._run or EventRun(self.output_dir, f"memory-{record['task'] or 'stats'}")
        self._events.append(scalars_event(record["unix_time_secs"], record["step"], scalars))
        if time.monotonic() >= self._next_write_secs:
            self._next_write_secs = time.monotonic() + self._pause_secs
            self._pause_secs = min(2 * self._pause_secs, _LONGEST_EVENT_PAUSE_SECS)
            self.flush()

    def flush(self) -> None:
        events, self._events = self._events, []
        if events and self._run:
            self._run.write(events)


def read_records(path: str) -> list[dict[str, Any]]:
    """The records in a file or folder. A line cut short by a crash is passed over."""
    records = []
    for found in files.walk(path) if files.is_folder(path) else [path]:
        if os.path.basename(found).startswith(_FILE_STEM) and found.endswith(".jsonl"):
            for line in files.read(found).splitlines():
                try:
                    records.append(read_versioned(line, found))
                except TraceError as error:
                    logger.warning("Passed over a line: %s", error)
    return records
