"""The stored form of `MemoryStatsHook`'s records: one JSON line each. See docs/files.md."""

from __future__ import annotations

import json
import os

from profhooks import files
from profhooks.log import logger
from profhooks.storage.store import read_versioned
from profhooks.trace.records import DeviceMemory, MemoryStats
from profhooks.trace.trace import TraceError

FILE_STEM = "allocator-stats"
_FORMAT_VERSION = 1


def as_line(stats: MemoryStats) -> str:
    devices = [
        {"name": device.name, "bytes_in_use": device.bytes_in_use, "max_bytes_in_use": device.max_bytes_in_use}
        for device in stats.devices
    ]
    return json.dumps(
        {
            "format_version": _FORMAT_VERSION,
            "step": stats.step,
            "task": stats.task,
            "session": stats.session,
            "unix_time_secs": stats.unix_time_secs,
            "devices": devices,
            "rss_bytes": stats.rss_bytes,
        }
    )


def _from_line(line: bytes, path: str) -> MemoryStats:
    record = read_versioned(line, path)
    devices = tuple(DeviceMemory(d["name"], d["bytes_in_use"], d["max_bytes_in_use"]) for d in record["devices"])
    return MemoryStats(
        record["step"], record["task"], record["session"], record["unix_time_secs"], devices, record["rss_bytes"]
    )


def read_memory_stats(path: str) -> list[MemoryStats]:
    """The records in a file or folder. A line cut short by a crash is passed over."""
    records = []
    for found in files.walk(path) if files.is_folder(path) else [path]:
        if os.path.basename(found).startswith(FILE_STEM) and found.endswith(".jsonl"):
            for line in files.read(found).splitlines():
                try:
                    records.append(_from_line(line, found))
                except TraceError as error:
                    logger.warning("Passed over a line: %s", error)
    return records
