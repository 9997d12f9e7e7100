"""Hooks and traces for code that calls `Session.run` itself."""

from __future__ import annotations

import contextlib
import time
from typing import Any, Iterator

import tensorflow as tf

from profhooks.log import WarnOnce
from profhooks.options import TRACE_LEVELS
from profhooks.recording import fetches as fetching
from profhooks.recording.all_sessions import watch_all_sessions
from profhooks.recording.cupti import safe_trace_level
from profhooks.recording.session_hook import WatchingHook
from profhooks.recording.watch import Call, Ticket, Watcher
from profhooks.trace.trace import RunInfo, Trace


@contextlib.contextmanager
def wrap_session(session: Any, *hooks: WatchingHook) -> Iterator[Any]:
    """Applies profhooks' hooks to a plain or Supervisor session, and yields that same session.

    Initialisers, savers and queue runners are not steps. When the block ends the traces are written, and
    the session stays open.
    """
    if hasattr(session, "should_stop") or not hasattr(session, "run") or not hasattr(session, "graph"):
        raise TypeError(
            f"wrap_session takes a tf.Session, not {type(session).__name__}; a MonitoredSession takes hooks=[hook]"
        )
    for hook in hooks:
        if not isinstance(hook, WatchingHook):
            raise TypeError(f"wrap_session takes profhooks' hooks, one an argument, not {type(hook).__name__}")
    with contextlib.ExitStack() as stack:
        for hook in hooks:
            tap, watcher = hook._watch(session)
            if watcher not in tap.always:
                tap.always = [*tap.always, watcher]
                stack.callback(hook.end, session)
        yield session


@contextlib.contextmanager
def capture() -> Iterator[list[Trace]]:
    """Traces every `Session.run` in the block, on any session, into the list that it yields."""
    traces: list[Trace] = []
    warn_once = WarnOnce()
    with watch_all_sessions(lambda session: _CaptureWatcher(session, warn_once, traces)):
        yield traces


class _CaptureWatcher(Watcher):
    def __init__(self, session: Any, warn_once: WarnOnce, traces: list[Trace]) -> None:
        super().__init__(session, warn_once)
        self._traces = traces
        self._runs = 0
        level = safe_trace_level(TRACE_LEVELS["FULL_TRACE"], session, warn_once)
        self._options = tf.compat.v1.RunOptions(trace_level=level)

    def before(self, call: Call) -> Ticket:
        self.global_step = fetching.global_step_of(self.graph)
        can_read = self.global_step is not None and not fetching.is_housekeeping(call.fetches, self.graph)
        step = self.read_global_step() if can_read else None
        if self.global_step is None:
            step = self._runs
        self._runs += 1
        return (step, fetching.names_of(call.fetches, self.graph)), self._options

    def after(self, state: Any, start_secs: float, end_secs: float, serialized: bytes | None) -> None:
        step, names = state
        run_secs = end_secs - start_secs
        trace = Trace.from_bytes(serialized or b"", step, self.graph, tf.compat.v1.RunMetadata)
        trace.info = RunInfo(names, unix_time_secs=time.time() - run_secs, run_wall_us=round(run_secs * 1e6))
        self._traces.append(trace)
