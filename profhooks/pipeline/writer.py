"""The background thread that feeds the sinks, behind a bounded queue."""

from __future__ import annotations

import atexit
import functools
import os
import threading
import weakref
from collections import deque
from typing import Any, Callable, NamedTuple, Sequence

from profhooks import files
from profhooks.log import WarnOnce, logger
from profhooks.pipeline.retention import Retention
from profhooks.sinks.base import FolderSink, Written
from profhooks.units import plural

_MOST_QUEUED_BYTES = 128 * 2**20


class _Job(NamedTuple):
    work: Callable[[], None]
    size_bytes: int | None = None  # None for a job that is not an item for the sinks.


class Writer:
    def __init__(
        self,
        sinks: Sequence[Any],
        capacity: int,
        timeout_secs: float,
        retention: Retention | None = None,
        noun: str = "trace",
    ) -> None:
        self.is_closed = False
        self.is_busy = False
        self._sinks = sinks
        self._capacity = capacity
        self._timeout_secs = timeout_secs
        self._retention = retention
        self._noun = noun
        self._warn_once = WarnOnce()
        self._changed = threading.Condition()
        self._jobs: deque[_Job] = deque()  # The first is the one under way.
        self._current_sink: Any = None
        self._stuck_on: _Job | None = None
        self._seen_folders: set[str] = set()
        self._process_id = os.getpid()
        _writers.add(self)
        if any(hasattr(sink, "close") for sink in sinks):
            _kept_until_exit.add(self)

    def has_room(self) -> bool:
        with self._changed:
            sizes = [job.size_bytes for job in self._jobs if job.size_bytes is not None]
        return len(sizes) < self._capacity and sum(sizes) < _MOST_QUEUED_BYTES

    def submit(self, make_item: Callable[[], Any], size_bytes: int = 0) -> None:
        """Hands `make_item()` to each sink, unless it is None. It is called on the background thread."""
        self._add(_Job(functools.partial(self._deliver, make_item), size_bytes))

    def run(self, work: Callable[[], None]) -> None:
        self._add(_Job(work))

    def flush(self) -> None:
        self._call_and_wait("flush")

    def close(self) -> None:
        if not self.is_closed and os.getpid() == self._process_id:
            self.is_closed = True
            _kept_until_exit.discard(self)
            self._call_and_wait("close")

    def _call_and_wait(self, method: str) -> None:
        done = threading.Event()

        def call() -> None:
            for sink in self._sinks:
                if callable(getattr(sink, method, None)):
                    self._guarded(sink, getattr(sink, method))
            done.set()

        if not self.is_busy and not any(hasattr(sink, method) for sink in self._sinks):
            return
        with self._changed:
            # One wait for a sink that hangs is enough.
            is_stuck = bool(self._jobs) and self._jobs[0] is self._stuck_on
        self.run(call)
        if is_stuck or done.wait(self._timeout_secs):
            return
        with self._changed:
            self._stuck_on = self._jobs[0] if self._jobs else None
            waiting = sum(job.size_bytes is not None for job in self._jobs)
        logger.warning(
            "Gave up waiting after %g s for the sink %s. %s not fully written, and will be lost if the process "
            "exits now. Raise flush_timeout_secs, or fix the sink.",
            self._timeout_secs,
            _name_of(self._current_sink),
            plural(waiting, self._noun) + (" was" if waiting == 1 else " were"),
        )

    def _add(self, job: _Job) -> None:
        with self._changed:
            if os.getpid() != self._process_id:  # Threads do not survive a fork.
                self._process_id, self.is_busy = os.getpid(), False
                self._jobs.clear()
            self._jobs.append(job)
            if self.is_busy:
                return
            self.is_busy = True
        # A daemon, so that a sink that hangs cannot keep the process alive.
        try:
            threading.Thread(target=self._work, name="profhooks-writer", daemon=True).start()
        except RuntimeError:  # Python 3.12 starts no thread once it is exiting.
            self._work()

    def _work(self) -> None:
        while True:
            self._guarded(self, self._jobs[0].work)
            with self._changed:
                self._jobs.popleft()
                if not self._jobs:
                    self.is_busy = False
                    return

    def _deliver(self, make_item: Callable[[], Any]) -> None:
        item = make_item()
        if item is None:
            return
        self._check_folders()
        results = [self._guarded(sink, functools.partial(sink, item)) for sink in self._sinks]
        if self._retention:
            self._retention.add([result for result in results if isinstance(result, Written)])

    def _check_folders(self) -> None:
        for folder in {sink.output_dir for sink in self._sinks if isinstance(sink, FolderSink)}:
            if files.is_remote(folder):
                continue
            if not os.path.isdir(folder) and folder in self._seen_folders:
                self._warn_once(
                    folder, f"The output folder {folder} is gone, with what it held. Trying to make it again."
                )
            self._seen_folders.add(folder)

    def _guarded(self, sink: Any, work: Callable[[], Any]) -> Any:
        self._current_sink = sink
        try:
            return work()
        except BaseException as error:  # A sink's sys.exit() must not end this thread.
            if isinstance(sink, FolderSink) and isinstance(error, OSError):
                message = (
                    f"Cannot write to {sink.output_dir}: {error}. Training goes on; output is lost until that is fixed."
                )
                self._warn_once(sink.output_dir, message)
            else:
                what = "Writing in the background" if sink is self else f"The sink {_name_of(sink)}"
                self._warn_once(id(sink), f"{what} failed with {error!r}. Training goes on; this is said only once.")
            logger.debug("The failure in full:", exc_info=True)
            return None


def _name_of(sink: Any) -> str:
    return getattr(sink, "__qualname__", type(sink).__name__)


_writers: weakref.WeakSet[Writer] = weakref.WeakSet()
_kept_until_exit: set[Writer] = set()
# Sessions that were never closed end first, so that their summaries and flushes are not lost.
unfinished: set[Callable[[], None]] = set()


@atexit.register
def close_all() -> None:
    for finish in list(unfinished):
        finish()
    for writer in list(_writers):
        writer.close()
