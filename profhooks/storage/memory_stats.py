"""The stored form of `MemoryStatsHook`'s records: one JSON line each. See docs/files.md."""

from __future__ import annotations

import json
import os
from typing import Iterable

from profhooks import files
from profhooks.log import logger
from profhooks.storage.forms import AMOUNT_OR_NULL, NUMBER, STEP_OR_NULL, TEXT, TEXT_OR_NULL, Many, Record, Value
from profhooks.storage.store import read_versioned, reading
from profhooks.trace.records import DeviceMemory, MemoryStats
from profhooks.trace.trace import TraceError

FILE_STEM = "allocator-stats"
_FORMAT_VERSION = 1
_STATS = Record(
    MemoryStats,
    step=STEP_OR_NULL,
    task=TEXT_OR_NULL,
    session=Value(str, int),
    unix_time_secs=NUMBER,
    devices=Many(Record(DeviceMemory, name=TEXT, bytes_in_use=AMOUNT_OR_NULL, max_bytes_in_use=AMOUNT_OR_NULL)),
    rss_bytes=AMOUNT_OR_NULL,
)


def as_line(stats: MemoryStats) -> str:
    return json.dumps({"format_version": _FORMAT_VERSION, **_STATS.write(stats)})


def _from_line(line: bytes, path: str) -> MemoryStats:
    record = read_versioned(line, path, _FORMAT_VERSION)
    with reading(path):
        return _STATS.read(record)


def read_memory_stats(path: str) -> list[MemoryStats]:
    """The records in a file, or in a folder and those under it."""
    return memory_stats_in(files.walk(path) if files.is_folder(path) else [path])


def memory_stats_in(paths: Iterable[str]) -> list[MemoryStats]:
    """Other files, and a line cut short by a crash, are passed over."""
    records = []
    for found in paths:
        if os.path.basename(found).startswith(FILE_STEM) and found.endswith(".jsonl"):
            for line in files.read(found).splitlines():
                try:
                    records.append(_from_line(line, found))
                except TraceError as error:
                    logger.warning("Passed over a line: %s", error)
    return records
