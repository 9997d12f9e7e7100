"""Keeps a long job's output within bounds."""

from __future__ import annotations

import math

from profhooks import files
from profhooks.log import WarnOnce
from profhooks.sinks.base import Written
from profhooks.storage import store
from profhooks.storage.kept_files import KeptFile, KeptFiles
from profhooks.units import format_bytes

_WHOLE_JOB = math.inf


class Retention:
    """Deletes the oldest traces' files, and keeps the newest. A file goes only if it is still as this hook wrote it.

    With `stored`, that covers what this task wrote before it was restarted.
    """

    def __init__(self, keep_last: int | None, keep_bytes: int | None, stored: KeptFiles | None = None) -> None:
        self._keep_last = keep_last or math.inf
        self._keep_bytes = keep_bytes or math.inf
        self._stored = stored
        self._files: dict[str, KeptFile] = {}
        self._oldest = self._newest = 0  # Traces are numbered from 1, as they come.
        self._warn_once = WarnOnce()

    def add(self, written: list[Written]) -> None:
        """Takes what the sinks wrote for one record."""
        if self._stored and not self._files:
            self._files = self._stored.read()
            numbers = [int(kept.last_trace) for kept in self._files.values()]
            self._oldest, self._newest = min(numbers, default=0), max(numbers, default=0)
        # A trace that could not be written must not push out one that was.
        self._newest += any(each.own for each in written)
        self._oldest = self._oldest or self._newest
        for each in written:
            for path in each.own:
                self._note(path, self._newest, is_ours=True)
            for path in each.shared:
                known = self._files.get(path)
                self._note(
                    path, self._newest, is_ours=bool(known and known.is_ours and known.stamp == files.stamp(path))
                )
            for path in each.lasting:
                self._note(path, _WHOLE_JOB, is_ours=True)
        while self._oldest < self._newest and (self._newest - self._oldest >= self._keep_last or self._is_too_large()):
            self._delete_oldest()
        if self._is_too_large():
            limit = format_bytes(int(self._keep_bytes))
            self._warn_once("size", f"The newest trace and the logs are always kept, and exceed keep_bytes ({limit}).")
        if self._stored and written:
            ours = {path: kept for path, kept in self._files.items() if kept.is_ours}
            self._stored.write(
                {path: kept._replace(last_trace=min(kept.last_trace, self._newest)) for path, kept in ours.items()}
            )

    def _note(self, path: str, last_trace: float, is_ours: bool) -> None:
        stamp = files.stamp(path)
        if stamp:
            self._files[path] = KeptFile(stamp, last_trace, is_ours)

    def _is_too_large(self) -> bool:
        return sum(kept.stamp.size_bytes for kept in self._files.values()) > self._keep_bytes

    def _delete_oldest(self) -> None:
        paths = [path for path, kept in self._files.items() if kept.last_trace <= self._oldest]
        self._oldest += 1
        # A graph goes last, and only once no trace in the folder names it.
        for path in sorted(paths, key=store.is_graph_file):
            kept = self._files.pop(path)
            if kept.is_ours and kept.stamp == files.stamp(path) and not store.is_graph_in_use(path):
                store.remove(path)
