"""What is still open when the process exits: loops end first, and then pipelines close."""

from __future__ import annotations

import atexit
import os
import weakref
from typing import Callable

from typing_extensions import Protocol

from profhooks.pipeline.sigterm import SigtermGuard


class _Closeable(Protocol):
    is_busy: bool

    def close(self) -> None: ...


# Each ends a loop that is under way, such as a session that nobody closed. In order of start.
unfinished: dict[Callable[[], None], None] = {}
_pipelines: weakref.WeakSet[_Closeable] = weakref.WeakSet()
_kept_alive: set[_Closeable] = set()
sigterm = SigtermGuard(lambda: any(pipeline.is_busy for pipeline in list(_pipelines)))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=unfinished.clear)  # They are the parent's to end.


def close_at_exit(pipeline: _Closeable, keep_alive: bool) -> None:
    """Without `keep_alive`, a pipeline that is idle and no longer used may be freed instead."""
    _pipelines.add(pipeline)
    if keep_alive:
        _kept_alive.add(pipeline)


def forget(pipeline: _Closeable) -> None:
    _kept_alive.discard(pipeline)


def finish_loops() -> None:
    for finish in reversed(list(unfinished)):
        finish()


@atexit.register
def close_all() -> None:
    finish_loops()
    for pipeline in list(_pipelines):
        pipeline.close()
