"""The process's own clock and memory."""

from __future__ import annotations

import mmap
import sys
import time

clock = time.perf_counter


def rss_bytes() -> int | None:
    """The resident set; None where there is no /proc."""
    try:
        with open("/proc/self/statm", "rb") as statm:
            return int(statm.read().split()[1]) * mmap.PAGESIZE
    except (OSError, IndexError, ValueError):
        return None


def thread_sleeps() -> int:
    """How often this thread has gone to sleep. Only Linux counts that; elsewhere it stays 0.

    A thread that wakes to find the GIL taken sleeps again. Unlike being late, that does not follow from a busy CPU.
    """
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
