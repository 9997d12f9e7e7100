"""The `SessionRunHook` side of a watcher."""

from __future__ import annotations

import copy
import weakref
from threading import get_ident
from typing import Any, Hashable

import tensorflow as tf

from profhooks.log import logger
from profhooks.recording import profiler_slot
from profhooks.recording.pacer import clock
from profhooks.recording.tap import Tap
from profhooks.recording.watch import Call, Ticket, Watcher


class WatchingHook(tf.compat.v1.train.SessionRunHook):
    """Keeps its state on each session, since `train_and_evaluate` enters a hook from two at once."""

    # The latest session's watcher, to spare each run the search for it. It does not keep either alive.
    _latest: Any = None

    def _watcher_key(self) -> Hashable:
        """The same for all copies of a hook."""
        raise NotImplementedError

    def _new_watcher(self, session: Any) -> Watcher:
        raise NotImplementedError

    def _watch(self, session: Any) -> tuple[Tap, Watcher]:
        tap, key = Tap.of(session) or Tap(session), self._watcher_key()
        if key not in tap.watchers:
            tap.watchers = {**tap.watchers, key: self._new_watcher(session)}
        self._latest = weakref.ref(tap.watchers[key])
        return tap, tap.watchers[key]

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self), _latest=None)

    def __deepcopy__(self, memo: dict) -> WatchingHook:
        return copy.copy(self)

    def after_create_session(self, session: Any, coord: Any) -> None:
        try:
            self._watch(session)
        except Exception as error:
            logger.warning("Cannot profile this session: %r. Training goes on.", error)

    def before_run(self, run_context: Any) -> Any:
        watcher = self._latest and self._latest()
        if watcher is None or watcher.session() is not run_context.session or watcher.is_finished:
            try:
                watcher = self._watch(run_context.session)[1]
            except Exception:
                return None  # `after_create_session` has said why.
        if watcher.direct_runs is None:
            watcher.announced.add(get_ident())
            return None
        ticket = _start_direct_run(watcher, run_context)
        if not ticket or not ticket[1]:
            return None
        options = copy.deepcopy(ticket[1])
        if options.trace_level >= tf.compat.v1.RunOptions.HARDWARE_TRACE:
            with profiler_slot.claimed(options, watcher.warn_once):
                pass  # The run is not ours to make, so the profiler can be checked but not held.
        return tf.compat.v1.train.SessionRunArgs(None, options=options)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        watcher = self._latest and self._latest()
        if watcher is None or (not watcher.announced and watcher.direct_runs is None):
            return
        if watcher.direct_runs is not None:
            watcher.guarded(_finish_direct_run, watcher, run_values)
        elif get_ident() in watcher.announced:
            # The run bypassed the tap, so no MonitoredSession drives this hook. Ask for options from now on.
            watcher.direct_runs = {}
            _start_direct_run(watcher, run_context)  # So that this first, cold run is counted.

    def end(self, session: Any) -> None:
        tap = Tap.of(session)
        if tap:
            tap.remove(self._watcher_key())


def _start_direct_run(watcher: Any, run_context: Any) -> Ticket | None:
    asked = run_context.original_args
    ticket = watcher.guarded(watcher.before, Call(asked.fetches, asked.fetches, asked.feed_dict, None))
    watcher.direct_runs[get_ident()] = ticket, clock()
    return ticket


def _finish_direct_run(watcher: Any, run_values: Any) -> None:
    ticket, start_secs = watcher.direct_runs.pop(get_ident(), (None, 0.0))
    if ticket is not None:
        state, options = ticket
        serialized = None
        if options is not None and options.trace_level:
            serialized = run_values.run_metadata.SerializeToString() if run_values.run_metadata else b""
        watcher.after(state, start_secs, clock(), serialized)
