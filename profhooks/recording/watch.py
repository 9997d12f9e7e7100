"""Runs a session call on behalf of watchers, leaving the caller's options and metadata as they were.

Options that a hook returns are merged into the caller's own `RunOptions`, and stay there. So the raw
session's `run` is wrapped instead, and a traced run gets private copies of both.
"""

from __future__ import annotations

import threading
import weakref
from typing import Any, Callable, Sequence

import tensorflow as tf

from profhooks.log import WarnOnce, logger
from profhooks.recording import fetches as fetching
from profhooks.recording.pacer import clock
from profhooks.trace.columns import without_step_stats

_local = threading.local()


# These three are made for every run, so they are plain classes: named tuples take twice as long to build.


class Call:
    __slots__ = ("fetches", "all_fetches", "feeds", "options")

    def __init__(self, fetches: Any, all_fetches: Any, feeds: Any, options: Any) -> None:
        self.fetches = fetches  # The caller's.
        self.all_fetches = all_fetches  # With those that hooks added.
        self.feeds = feeds
        self.options = options


class Ticket:
    __slots__ = ("state", "options")

    def __init__(self, state: Any, options: Any = None) -> None:
        self.state = state
        self.options = options  # The `RunOptions` that the watcher wants for this run.


class Outcome:
    __slots__ = ("start_secs", "end_secs", "was_traced", "serialized")

    def __init__(self, start_secs: float, end_secs: float, was_traced: bool, serialized: bytes) -> None:
        self.start_secs = start_secs
        self.end_secs = end_secs
        self.was_traced = was_traced
        self.serialized = serialized  # The RunMetadata, if a watcher asked for a trace.


class _RawMetadata:
    """Passes for a `RunMetadata`, and keeps the bytes that the session gives it to parse.

    Parsing them and serialising them again would cost 300 ms for 10,000 ops on TensorFlow 1.15.
    """

    def __init__(self) -> None:
        self._data = b""

    def ParseFromString(self, data: bytes) -> None:
        self._data = data

    def SerializeToString(self) -> bytes:
        return self._data


class Watcher:
    """Follows one session. Whatever it raises is logged, and never reaches training."""

    def __init__(self, session: Any, warn_once: WarnOnce) -> None:
        self._session = weakref.ref(session)
        self.graph = session.graph
        self.warn_once = warn_once
        self.global_step: Any = None
        self.timeout_ms = 0
        # By thread, the ticket and start of each run under way. Set only if its runs bypass the tap.
        self.direct_runs: dict[int, tuple[Ticket | None, float]] | None = None

    @property
    def session(self) -> Any:
        return self._session()

    def before(self, call: Call) -> Ticket | None:
        """None leaves the run alone."""
        raise NotImplementedError

    def after(self, state: Any, outcome: Outcome) -> None:
        raise NotImplementedError

    def failed(self, state: Any, error: BaseException) -> None:
        pass

    def finish(self) -> None:
        pass

    def read_global_step(self) -> int | None:
        """In a run of its own: fetched beside the train op, it comes before or after the increment at random."""
        options = tf.compat.v1.RunOptions(timeout_in_ms=self.timeout_ms) if self.timeout_ms > 0 else None
        try:
            return int(unwatched(self.session.run, self.global_step, options=options))
        except (tf.errors.OpError, TypeError, ValueError):
            return None  # Not yet initialised, or the run that follows will report the same fault.

    def guarded(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception as error:
            self.report_fault(error)
            return None

    def report_fault(self, error: Exception) -> None:
        self.warn_once("fault", f"Profiling failed with {error!r}. Training goes on; this is said only once.")
        logger.debug("The failure in full:", exc_info=True)


def unwatched(run: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Makes a session call of our own, which no watcher sees."""
    _local.is_ours = True
    try:
        return run(*arguments, **keywords)
    finally:
        _local.is_ours = False


def is_users_call() -> bool:
    return not getattr(_local, "is_ours", False) and not fetching.on_service_thread()


def is_hooked(fetches: Any) -> bool:
    """Whether a MonitoredSession made this call. It puts the caller's fetches under one key."""
    return type(fetches) is dict and "caller" in fetches


def watched_call(watchers: Sequence[Watcher], run: Callable[..., Any], call: Call, run_metadata: Any) -> Any:
    """`run` takes the arguments of `Session.run`."""
    tickets = []
    options, ours = call.options, None
    for watcher in watchers:
        try:
            ticket = watcher.before(call)
            if ticket is not None:
                tickets.append((watcher, ticket.state))
                if ticket.options is not None:
                    options = _merged(options, ticket.options)
                    if ticket.options.trace_level:
                        # Someone else's wrapper may expect the real thing.
                        is_tensorflows = getattr(run, "__module__", "").endswith("python.client.session")
                        ours = _RawMetadata() if is_tensorflows else tf.compat.v1.RunMetadata()
        except Exception as error:
            watcher.report_fault(error)

    start_secs = clock()
    try:
        result = run(call.all_fetches, call.feeds, options, run_metadata if ours is None else ours)
    except BaseException as error:
        for watcher, state in tickets:
            watcher.guarded(watcher.failed, state, error)
        raise
    outcome = Outcome(start_secs, clock(), options is not None and options.trace_level > 0, b"")
    if ours is not None:
        outcome.serialized = ours.SerializeToString()
        if run_metadata is not None:
            _hand_back(outcome.serialized, run_metadata, call.options)
    for watcher, state in tickets:
        try:
            watcher.after(state, outcome)
        except Exception as error:
            watcher.report_fault(error)
    return result


def _merged(options: Any, wanted: Any) -> Any:
    merged = tf.compat.v1.RunOptions()
    if options is not None:
        merged.CopyFrom(options)
    level = max(merged.trace_level, wanted.trace_level)
    merged.MergeFrom(wanted)
    merged.trace_level = level
    return merged


def _hand_back(serialized: bytes, callers: Any, options: Any) -> None:
    """Fills the caller's metadata with what its own options would have put there."""
    wants_steps = options is not None and options.trace_level
    callers.ParseFromString(serialized if wants_steps else without_step_stats(serialized))
    if options is None or not options.output_partition_graphs:
        callers.ClearField("partition_graphs")
