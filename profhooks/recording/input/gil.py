"""Sees whether some thread holds the GIL."""

from __future__ import annotations

import time

from profhooks.recording.process import thread_sleeps
from profhooks.trace.input_pipeline import GilLook

_PAUSE_SECS = 0.002


def look_at_gil() -> GilLook | None:
    """Sleeps briefly, and so has to take the GIL again. None where sleeps are not counted."""
    sleeps = thread_sleeps()
    due_secs = time.time() + _PAUSE_SECS
    time.sleep(_PAUSE_SECS)
    sleeps = thread_sleeps() - sleeps
    duration_secs = time.time() - due_secs + _PAUSE_SECS
    return GilLook(round(due_secs * 1e6), round(duration_secs * 1e6), sleeps > 1) if sleeps else None
