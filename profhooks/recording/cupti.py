"""Some GPU builds of TensorFlow 1 abort the process at the first FULL_TRACE if CUPTI is missing."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, Callable, Iterable

import tensorflow as tf

from profhooks.log import WarnOnce
from profhooks.options import TRACE_LEVELS
from profhooks.trace.devices import is_gpu


def would_abort(version: str, devices: Callable[[], Iterable[str]], library: Callable[[], str]) -> bool:
    """TensorFlow 2 logs an error instead, and finds CUPTI in places that a check would miss."""
    if not version.startswith("1.") or not any(map(is_gpu, devices())):
        return False
    try:
        ctypes.CDLL(library())
    except OSError:
        return True
    return False


def _library() -> str:
    from tensorflow.python.platform import build_info

    version = getattr(build_info, "cuda_version_number", "10.0")
    return f"cupti64_{version.replace('.', '')}.dll" if sys.platform == "win32" else f"libcupti.so.{version}"


def safe_trace_level(level: int, session: Any, warn_once: WarnOnce) -> int:
    software = TRACE_LEVELS["SOFTWARE_TRACE"]
    if level == software or not would_abort(tf.__version__, lambda: [d.name for d in session.list_devices()], _library):
        return level
    warn_once(
        "cupti",
        f"{_library()} cannot be loaded, and this TensorFlow may abort without it. Using SOFTWARE_TRACE, so GPU "
        "kernel times will be unknown. Add CUDA's extras/CUPTI/lib64 to LD_LIBRARY_PATH.",
    )
    return software
