"""The `SessionRunHook` side of a watcher."""

from __future__ import annotations

import copy
import threading
import time
from typing import Any, Hashable

import tensorflow as tf

from profhooks.log import logger
from profhooks.recording.tap import Tap
from profhooks.recording.watch import Call, Outcome, Watcher


class WatchingHook(tf.compat.v1.train.SessionRunHook):
    """Keeps its state on each session, since `train_and_evaluate` enters a hook from two at once."""

    def _watcher_key(self) -> Hashable:
        """The same for all copies of a hook."""
        raise NotImplementedError

    def _new_watcher(self, session: Any) -> Watcher:
        raise NotImplementedError

    def _watch(self, session: Any) -> tuple[Tap, Watcher]:
        tap, key = Tap.of(session) or Tap(session), self._watcher_key()
        watcher = tap.watchers.get(key)
        if watcher is None:
            watcher = tap.watchers[key] = self._new_watcher(session)
        return tap, watcher

    def __deepcopy__(self, memo: dict) -> WatchingHook:
        return copy.copy(self)

    def after_create_session(self, session: Any, coord: Any) -> None:
        try:
            self._watch(session)
        except Exception as error:
            logger.warning("Cannot profile this session: %r. Training goes on.", error)

    def before_run(self, run_context: Any) -> Any:
        try:
            tap, watcher = self._watch(run_context.session)
        except Exception:
            return None  # `after_create_session` has said why.
        if watcher.direct_runs is None:
            tap.announce(watcher)
            return None
        asked = run_context.original_args
        ticket = watcher.guarded(watcher.before, Call(asked.fetches, asked.fetches, asked.feed_dict, None))
        watcher.direct_runs[threading.get_ident()] = ticket, time.perf_counter()
        return ticket and ticket.options and tf.compat.v1.train.SessionRunArgs(None, options=ticket.options)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        tap = Tap.of(run_context.session)
        watcher = tap and tap.watchers.get(self._watcher_key())
        if not tap or not watcher:
            return
        if watcher.direct_runs is not None:
            watcher.guarded(_finish_direct_run, watcher, run_values)
        elif tap.withdraw(watcher):
            # Something other than a MonitoredSession drives this hook. Ask it for the options from now on.
            watcher.direct_runs = {}
            asked = run_context.original_args
            watcher.guarded(watcher.before, Call(asked.fetches, asked.fetches, asked.feed_dict, None))

    def end(self, session: Any) -> None:
        tap = Tap.of(session)
        if tap:
            tap.remove(self._watcher_key())


def _finish_direct_run(watcher: Watcher, run_values: Any) -> None:
    ticket, start_secs = (watcher.direct_runs or {}).pop(threading.get_ident(), (None, 0.0))
    if ticket is not None:
        was_traced = ticket.options is not None and ticket.options.trace_level > 0
        serialized = run_values.run_metadata.SerializeToString() if was_traced and run_values.run_metadata else b""
        watcher.after(ticket.state, Outcome(start_secs, time.perf_counter(), was_traced, serialized))
