"""Runs a session call on behalf of watchers, leaving the caller's options and metadata as they were.

Options that a hook returns are merged into the caller's own `RunOptions`, and stay there. So the raw
session's `run` is wrapped instead, and a traced run gets private copies of both.
"""

from __future__ import annotations

import threading
import time
import weakref
from typing import Any, Callable, NamedTuple, Sequence

import tensorflow as tf

from profhooks.log import WarnOnce, logger
from profhooks.recording import fetches as fetching

_local = threading.local()


class Call(NamedTuple):
    fetches: Any  # The caller's.
    all_fetches: Any  # With those that hooks added.
    feeds: Any
    options: Any


class Ticket(NamedTuple):
    state: Any
    options: Any = None  # The `RunOptions` that the watcher wants for this run.


class Outcome(NamedTuple):
    start_secs: float
    end_secs: float
    was_traced: bool
    run_metadata: Any  # Private to the watchers, if one of them asked for a trace.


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


def watched_call(watchers: Sequence[Watcher], run: Callable[[Any, Any], Any], call: Call, run_metadata: Any) -> Any:
    """`run` takes the options and the metadata to use."""
    tickets = []
    options, metadata = call.options, run_metadata
    for watcher in watchers:
        try:
            ticket = watcher.before(call)
            if ticket is not None:
                tickets.append((watcher, ticket.state))
                if ticket.options is not None:
                    options = _merged(options, ticket.options)
                    if ticket.options.trace_level and metadata is run_metadata:
                        metadata = tf.compat.v1.RunMetadata()
        except Exception as error:
            watcher.report_fault(error)

    start_secs = time.perf_counter()
    try:
        result = run(options, metadata)
    except BaseException as error:
        for watcher, state in tickets:
            watcher.guarded(watcher.failed, state, error)
        raise
    outcome = Outcome(start_secs, time.perf_counter(), options is not None and options.trace_level > 0, metadata)
    if metadata is not run_metadata and run_metadata is not None:
        _hand_back(metadata, run_metadata, call.options)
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


def _hand_back(ours: Any, callers: Any, options: Any) -> None:
    """Fills the caller's metadata with what its own options would have put there."""
    asked = {
        "step_stats": options is not None and options.trace_level,
        "partition_graphs": options is not None and options.output_partition_graphs,
    }
    callers.Clear()
    for field, value in ours.ListFields():
        if asked.get(field.name, True):
            getattr(callers, field.name).MergeFrom(value)
