"""The process's own clock and memory."""

from __future__ import annotations

import mmap
import time

clock = time.perf_counter


def rss_bytes() -> int | None:
    """The resident set; None where there is no /proc."""
    try:
        with open("/proc/self/statm", "rb") as statm:
            return int(statm.read().split()[1]) * mmap.PAGESIZE
    except (OSError, IndexError, ValueError):
        return None
