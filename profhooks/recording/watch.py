"""Runs a session call on behalf of watchers, leaving the caller's options and metadata as they were.

Options that a hook returns are merged into the caller's own `RunOptions`, and stay there. So the raw
session's `run` is wrapped instead, and a traced run gets private copies of both.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from typing import Any, Callable, ContextManager, Iterator, Sequence, Tuple

import tensorflow as tf

from profhooks.log import WarnOnce
from profhooks.recording import fetches as fetching
from profhooks.recording import profiler_slot
from profhooks.recording.pacer import clock
from profhooks.trace.step_stats.wire import without_first_field

_local = threading.local()
_NO_CLAIM = contextlib.nullcontext()
# A MonitoredSession passes on a dictionary, with the caller's own fetches under this key.
CALLER = "caller"


class Call:
    """One `Session.run`. It is made for every run, and a named tuple takes twice as long to build."""

    __slots__ = ("fetches", "all_fetches", "feeds", "options")

    def __init__(self, fetches: Any, all_fetches: Any, feeds: Any, options: Any) -> None:
        self.fetches = fetches  # The caller's.
        self.all_fetches = all_fetches  # With those that hooks added.
        self.feeds = feeds
        self.options = options


# A watcher's own note on a run, and the `RunOptions` that it wants for it, or None.
Ticket = Tuple[Any, Any]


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
        self.session: Any = weakref.ref(session)
        self.graph = session.graph
        self.warn_once = warn_once
        self.global_step: Any = None
        self.timeout_ms = 0
        self.announced: set[int] = set()  # The threads whose next hooked run is this watcher's to see.
        self.is_finished = False
        # Runs of the fetches with this key may go unwatched, one for each pass. A pass is the state to fail with.
        self.pass_key: Any = None
        self.pass_until_secs = 0.0
        self.passes: Iterator[Any] = iter(())  # Threads can share an iterator without a lock.
        # By thread, the ticket and start of each run under way. Set only if its runs bypass the tap.
        self.direct_runs: dict[int, tuple[Ticket | None, float]] | None = None

    def before(self, call: Call) -> Ticket | None:
        """None leaves the run alone."""
        raise NotImplementedError

    def after(self, state: Any, start_secs: float, end_secs: float, serialized: bytes | None) -> None:
        """`serialized` is the RunMetadata: empty if only the caller asked for a trace, None if nobody did."""
        raise NotImplementedError

    def failed(self, state: Any, error: BaseException) -> None:
        pass

    def finish(self) -> None:
        pass

    def read_global_step(self) -> int | None:
        """In a run of its own: fetched beside the train op, it comes before or after the increment at random."""
        options = tf.compat.v1.RunOptions(timeout_in_ms=self.timeout_ms) if self.timeout_ms > 0 else None
        try:
            return int(unwatched(self.session().run, self.global_step, options=options))
        except (tf.errors.OpError, TypeError, ValueError):
            return None  # Not yet initialised, or the run that follows will report the same fault.

    def guarded(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception as error:
            self.warn_once.fault(error)
            return None


def unwatched(run: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Makes a session call of our own, which no watcher sees."""
    _local.is_ours = True
    try:
        return run(*arguments, **keywords)
    finally:
        _local.is_ours = False


def is_users_call() -> bool:
    return not getattr(_local, "is_ours", False) and not fetching.on_service_thread()


def watched_call(watchers: Sequence[Watcher], run: Callable[..., Any], call: Call, run_metadata: Any) -> Any:
    """`run` takes the arguments of `Session.run`."""
    tickets = []
    options, ours = call.options, None
    for watcher in watchers:
        try:
            ticket = watcher.before(call)
            if ticket is not None:
                state, wanted = ticket
                tickets.append((watcher, state))
                if wanted is not None:
                    options = _merged(options, wanted)
                    if wanted.trace_level:
                        # Someone else's wrapper may expect the real thing.
                        is_tensorflows = getattr(run, "__module__", "").endswith("python.client.session")
                        ours = _RawMetadata() if is_tensorflows else tf.compat.v1.RunMetadata()
        except Exception as error:
            watcher.warn_once.fault(error)

    try:
        with _claim(watchers[0], options, call.options) if ours is not None else _NO_CLAIM:
            start_secs = clock()
            result = run(call.all_fetches, call.feeds, options, run_metadata if ours is None else ours)
    except BaseException as error:
        for watcher, state in tickets:
            watcher.guarded(watcher.failed, state, error)
        raise
    end_secs = clock()
    serialized = b"" if options is not None and options.trace_level else None
    if ours is not None:
        serialized = ours.SerializeToString()
        if run_metadata is not None:
            _hand_back(serialized, run_metadata, call.options)
    for watcher, state in tickets:
        try:
            watcher.after(state, start_secs, end_secs, serialized)
        except Exception as error:
            watcher.warn_once.fault(error)
    return result


def _claim(watcher: Watcher, options: Any, callers_options: Any) -> ContextManager[None]:
    """Claims the profiler if it is we who need it."""
    least = tf.compat.v1.RunOptions.HARDWARE_TRACE
    is_needed = options.trace_level >= least > getattr(callers_options, "trace_level", 0)
    return profiler_slot.claimed(options, watcher.warn_once) if is_needed else _NO_CLAIM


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
    callers.ParseFromString(serialized if wants_steps else without_first_field(serialized))  # It is `step_stats`.
    if options is None or not options.output_partition_graphs:
        callers.ClearField("partition_graphs")
