"""Wraps one session's `run` and `close`, which unlike a hook see errors and every kind of ending."""

from __future__ import annotations

import functools
from threading import get_ident
from typing import Any, Hashable

from profhooks.recording.fetches import key_of
from profhooks.recording.pacer import clock
from profhooks.recording.watch import CALLER, Call, Watcher, is_users_call, watched_call

_ATTRIBUTE = "_profhooks_tap"


class Tap:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._replaced = {name: vars(session).get(name) for name in ("run", "close")}
        self.watchers: dict[Hashable, Watcher] = {}
        # Watchers of every run. The others see only runs that their hook's `before_run` announced.
        self.always: list[Watcher] = []
        session.run, session.close = self._run, self._close
        setattr(session, _ATTRIBUTE, self)

    @staticmethod
    def of(session: Any) -> Tap | None:
        return getattr(session, _ATTRIBUTE, None)

    def remove(self, key: Hashable) -> None:
        # Replaced, not changed: another thread may be going through them.
        watcher = self.watchers.get(key)
        self.watchers = {other: each for other, each in self.watchers.items() if other != key}
        self.always = [other for other in self.always if other is not watcher]
        session = self._session
        # If someone has wrapped the session since, their wrapper calls ours, so it must stay.
        if not self.watchers and all(vars(session).get(name) == getattr(self, "_" + name) for name in self._replaced):
            delattr(session, _ATTRIBUTE)
            for name, original in self._replaced.items():
                if original is None:
                    delattr(session, name)
                else:
                    setattr(session, name, original)
        if watcher is not None:
            watcher.is_finished = True
            watcher.guarded(watcher.finish)

    def _run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None, **more: Any
    ) -> Any:
        # Looked up each time, since `capture()` patches the class.
        run = self._replaced["run"] or type(self._session).run.__get__(self._session)
        if more:
            run = functools.partial(run, **more)
        watchers = self.always[:] if self.always and is_users_call() else []
        own_fetches = fetches
        if type(fetches) is dict and CALLER in fetches:
            own_fetches, thread = fetches[CALLER], get_ident()
            for watcher in self.watchers.values():
                if thread in watcher.announced:
                    watcher.announced.remove(thread)
                    watchers.append(watcher)
        if not watchers:
            return run(fetches, feed_dict, options, run_metadata)
        watcher = watchers[0]
        may_pass = len(watchers) == 1 and clock() < watcher.pass_until_secs and key_of(fetches) == watcher.pass_key
        state = may_pass and next(watcher.passes, None)
        if state:
            try:
                return run(fetches, feed_dict, options, run_metadata)
            except BaseException as error:
                watcher.guarded(watcher.failed, state, error)
                raise
        return watched_call(watchers, run, Call(own_fetches, fetches, feed_dict, options), run_metadata)

    def _close(self) -> None:
        try:
            (self._replaced["close"] or type(self._session).close.__get__(self._session))()
        finally:
            for key in list(self.watchers):
                self.remove(key)
