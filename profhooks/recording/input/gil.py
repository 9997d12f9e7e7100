"""Sees whether some thread holds the GIL."""

from __future__ import annotations

import sys
import time

from profhooks.trace.input_pipeline import GilLook

_PAUSE_SECS = 0.002


def look_at_gil() -> GilLook | None:
    """Sleeps briefly, and so has to take the GIL again.

    A thread that finds it taken goes to sleep a second time. Unlike being late, that does not follow from a busy CPU.
    Only Linux counts a thread's sleeps; elsewhere this gives None.
    """
    if sys.platform != "linux":
        time.sleep(_PAUSE_SECS)
        return None
    import resource

    sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    due_secs = time.time() + _PAUSE_SECS
    time.sleep(_PAUSE_SECS)
    sleeps = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - sleeps
    duration_secs = time.time() - due_secs + _PAUSE_SECS
    return GilLook(round(due_secs * 1e6), round(duration_secs * 1e6), sleeps > 1) if sleeps else None
