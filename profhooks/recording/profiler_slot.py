"""A process can have one profiler running, and a run at FULL_TRACE needs it.

If it is taken, TensorFlow makes the run and then fails it, results lost. So this is checked beforehand.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import Any, Iterator

import tensorflow as tf

from profhooks.log import WarnOnce

_ours = threading.Lock()
_NOTHING = {"host_tracer_level": 0, "python_tracer_level": 0, "device_tracer_level": 0}


def _is_free() -> bool:
    # These two hold the profiler that Python code started.
    modules = [sys.modules.get(f"tensorflow.python.{name}") for name in ("profiler.profiler_v2", "eager.profiler")]
    if any(getattr(module, "_profiler", None) is not None for module in modules):
        return False
    try:
        # A profiler server, or another thread's run, shows only by trying.
        from tensorflow.python.profiler.internal import _pywrap_profiler

        probe = _pywrap_profiler.ProfilerSession()
        probe.start("", _NOTHING)
        probe.stop()
    except tf.errors.OpError:
        return False
    except (ImportError, AttributeError, TypeError):
        pass  # This TensorFlow has no such way to try.
    return True


@contextlib.contextmanager
def claimed(options: Any, warn_once: WarnOnce) -> Iterator[None]:
    """Lowers `options` to SOFTWARE_TRACE, which needs no profiler, unless the profiler is free."""
    is_ours = _ours.acquire(blocking=False)
    try:
        if not (is_ours and _is_free()):
            options.trace_level = tf.compat.v1.RunOptions.SOFTWARE_TRACE
        if is_ours and options.trace_level == tf.compat.v1.RunOptions.SOFTWARE_TRACE:
            warn_once(
                "busy", "While another profiler is running, traces use SOFTWARE_TRACE and have no GPU kernel times."
            )
        yield
    finally:
        if is_ours:
            _ours.release()
