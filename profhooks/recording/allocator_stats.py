"""Reads allocators' own figures without tracing, and without resetting them."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable, Optional, Tuple

import tensorflow as tf

from profhooks.recording.watch import unwatched
from profhooks.trace.devices import short_task, split_device

Figures = Tuple[Optional[int], Optional[int]]  # In use, and the highest so far.


class AllocatorStats:
    def __init__(self, session: Any, task: str | None) -> None:
        names = [device.name for device in session.list_devices()]
        config = (getattr(session, "_config", None) or tf.compat.v1.ConfigProto()).SerializeToString()
        self._readers: dict[str, Callable[[], Figures] | None] = {}
        for name in names:
            owner, kind, index = split_device(name)
            if kind in ("CPU", "GPU") and short_task(owner) in ("", task):
                self._readers[name] = _reader(kind, index, config)

    def read(self) -> list[dict[str, Any]]:
        devices = []
        for name, reader in self._readers.items():
            in_use, highest = reader() if reader else (None, None)
            devices.append({"name": name, "bytes_in_use": in_use, "max_bytes_in_use": highest})
        return devices


@functools.lru_cache(maxsize=64)
def _reader(kind: str, index: int, config: bytes) -> Callable[[], Figures] | None:
    is_version_1 = tf.__version__.startswith("1.")
    uses_bfc = os.environ.get("TF_CPU_ALLOCATOR_USE_BFC", "").lower() in ("true", "1")
    # The plain CPU allocator keeps no figures, mklcpu's leave out small tensors, and 1.x reads only a GPU's.
    if kind == "CPU" and (is_version_1 or not uses_bfc):
        return None
    try:
        # Virtual CPUs share one allocator.
        device = f"{kind}:{index if kind == 'GPU' else 0}"
        reader = (_contrib_reader if is_version_1 else _context_reader)(device, config)
        reader()
    except (ImportError, AttributeError, ValueError, tf.errors.OpError):
        return None
    return reader


@functools.lru_cache(maxsize=None)
def _private_context(config: bytes) -> Any:
    """`get_memory_info` would start the global eager context, which fixes thread and GPU settings for good."""
    from tensorflow.python import pywrap_tfe

    options = pywrap_tfe.TFE_NewContextOptions()
    try:
        pywrap_tfe.TFE_ContextOptionsSetConfig(options, config)
        return pywrap_tfe.TFE_NewContext(options)
    finally:
        pywrap_tfe.TFE_DeleteContextOptions(options)


def _context_reader(device: str, config: bytes) -> Callable[[], Figures]:
    from tensorflow.python import pywrap_tfe

    context = _private_context(config)

    def read() -> Figures:
        figures = pywrap_tfe.TFE_GetMemoryInfo(context, device)
        return figures["current"], figures["peak"]

    return read


def _contrib_reader(device: str, config: bytes) -> Callable[[], Figures]:
    """Allocators belong to the process, so a session of our own sees them and the user's graph stays as it is."""
    from tensorflow.contrib import memory_stats

    with tf.Graph().as_default() as graph, tf.device(f"/device:{device}"):
        ops = [memory_stats.BytesInUse(), memory_stats.MaxBytesInUse()]
    session = tf.compat.v1.Session(graph=graph, config=tf.compat.v1.ConfigProto.FromString(config))

    def read() -> Figures:
        in_use, highest = unwatched(session.run, ops)
        return int(in_use), int(highest)

    return read
