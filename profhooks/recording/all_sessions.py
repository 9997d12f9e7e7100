"""Watches every session in the process, by patching the class that they share."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from typing import Any, Callable, Iterator

from tensorflow.python.client.session import BaseSession

from profhooks.log import logger
from profhooks.recording.watch import CALLER, Call, Watcher, is_users_call, watched_call


class _Subscription:
    def __init__(self, new_watcher: Callable[[Any], Watcher]) -> None:
        self.new_watcher = new_watcher
        self.watchers: weakref.WeakKeyDictionary[Any, Watcher | None] = weakref.WeakKeyDictionary()


_lock = threading.RLock()
_subscriptions: list[_Subscription] = []
_originals: dict[str, Any] = {}


@contextlib.contextmanager
def watch_all_sessions(new_watcher: Callable[[Any], Watcher]) -> Iterator[None]:
    subscription = _Subscription(new_watcher)
    patches = {
        "run": _run,
        "close": _close,
        "make_callable": _make_callable,
        "_make_callable_from_options": _make_from_options,
    }
    with _lock:
        if not _subscriptions:
            for name, patch in patches.items():
                if getattr(BaseSession, name) is not patch:
                    _originals[name] = getattr(BaseSession, name)
                    setattr(BaseSession, name, patch)
        _subscriptions.append(subscription)
    try:
        yield
    finally:
        with _lock:
            _subscriptions.remove(subscription)
            for name, patch in () if _subscriptions else patches.items():
                if getattr(BaseSession, name) is patch:
                    setattr(BaseSession, name, _originals[name])


def _watchers(session: Any) -> list[Watcher]:
    if not is_users_call():
        return []
    with _lock:
        for subscription in _subscriptions:
            if session not in subscription.watchers:
                try:
                    subscription.watchers[session] = subscription.new_watcher(session)
                except Exception as error:
                    subscription.watchers[session] = None
                    logger.warning("Cannot profile this session: %r. Training goes on.", error)
        return list(filter(None, (subscription.watchers[session] for subscription in _subscriptions)))


def _run(session: Any, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
    call = Call(fetches.get(CALLER, fetches) if type(fetches) is dict else fetches, fetches, feed_dict, options)
    return watched_call(_watchers(session), _originals["run"].__get__(session), call, run_metadata)


def _close(session: Any) -> None:
    try:
        _originals["close"](session)
    finally:
        # A job may open thousands of sessions, and a watcher keeps its session's graph alive.
        with _lock:
            ended = [subscription.watchers.pop(session, None) for subscription in _subscriptions]
        for watcher in filter(None, ended):
            watcher.guarded(watcher.finish)


def _make_callable(session: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False) -> Any:
    original = _originals["make_callable"](session, fetches, feed_list, accept_options)
    if feed_list is not None or not is_users_call():
        return original  # With feeds it calls `run` by itself.

    def call(options: Any = None, run_metadata: Any = None) -> Any:
        def run(_fetches: Any, _feeds: Any, used_options: Any, metadata: Any) -> Any:
            if used_options is None and metadata is None:
                return original()
            return _originals["run"](session, fetches, None, used_options, metadata)

        return watched_call(_watchers(session), run, Call(fetches, fetches, None, options), run_metadata)

    return call


def _make_from_options(session: Any, callable_options: Any) -> Any:
    """Graph-mode Keras runs these. Their options are fixed, so a traced run needs a twin."""
    make = functools.partial(_originals["_make_callable_from_options"], session)
    own_options = callable_options.run_options
    made = {own_options.SerializeToString(): make(callable_options)}
    fetches = [*callable_options.fetch, *callable_options.target]

    def call(*feeds: Any, run_metadata: Any = None) -> Any:
        def run(_fetches: Any, _feeds: Any, options: Any, metadata: Any) -> Any:
            key = options.SerializeToString()
            if key not in made:
                twin = type(callable_options)()
                twin.CopyFrom(callable_options)
                twin.run_options.CopyFrom(options)
                made[key] = make(twin)
            return made[key](*feeds, run_metadata=metadata)

        return watched_call(_watchers(session), run, Call(fetches, fetches, None, own_options), run_metadata)

    return call
