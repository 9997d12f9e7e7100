"""Wraps one session's `run` and `close`, which unlike a hook see errors and every kind of ending."""

from __future__ import annotations

import functools
import threading
from typing import Any, Hashable

from profhooks.recording.watch import Call, Watcher, is_hooked, is_users_call, watched_call

_ATTRIBUTE = "_profhooks_tap"


class Tap:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._replaced = {name: vars(session).get(name) for name in ("run", "close")}
        self.watchers: dict[Hashable, Watcher] = {}
        # Watchers of every run. The others see only runs that their hook's `before_run` announced.
        self.always: list[Watcher] = []
        self.announced: dict[int, list[Watcher]] = {}  # By thread.
        session.run, session.close = self._run, self._close
        setattr(session, _ATTRIBUTE, self)

    @staticmethod
    def of(session: Any) -> Tap | None:
        return getattr(session, _ATTRIBUTE, None)

    def announce(self, watcher: Watcher) -> None:
        announced = self.announced.setdefault(threading.get_ident(), [])
        if watcher not in announced:
            announced.append(watcher)

    def withdraw(self, watcher: Watcher) -> bool:
        """True if the run that `watcher` announced never came through here."""
        announced = self.announced.get(threading.get_ident())
        if not announced or watcher not in announced:
            return False
        announced.remove(watcher)
        return True

    def remove(self, key: Hashable) -> None:
        watcher = self.watchers.pop(key, None)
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
            watcher.guarded(watcher.finish)

    def _inner(self, name: str) -> Any:
        # Looked up each time, since `capture()` patches the class.
        return self._replaced[name] or getattr(type(self._session), name).__get__(self._session)

    def _run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None, **more: Any
    ) -> Any:
        run = functools.partial(self._inner("run"), **more) if more else self._inner("run")
        watchers = self.always if self.always and is_users_call() else []
        own_fetches = fetches
        if is_hooked(fetches):
            own_fetches = fetches["caller"]
            watchers = watchers + self.announced.pop(threading.get_ident(), [])
        if not watchers:
            return run(fetches, feed_dict, options, run_metadata)
        return watched_call(watchers, run, Call(own_fetches, fetches, feed_dict, options), run_metadata)

    def _close(self) -> None:
        try:
            self._inner("close")()
        finally:
            for key in list(self.watchers):
                self.remove(key)
