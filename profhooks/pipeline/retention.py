"""Keeps a long job's output within bounds."""

from __future__ import annotations

import contextlib
from collections import deque

from profhooks import files
from profhooks.sinks.base import Written
from profhooks.storage import store


class Retention:
    """Deletes the oldest traces' files. It knows only those that this hook wrote, and keeps the newest."""

    def __init__(self, keep_last: int | None, keep_bytes: int | None) -> None:
        self._keep_last = keep_last
        self._keep_bytes = keep_bytes
        self._traces: deque[dict[str, int]] = deque()
        self._own_bytes = 0
        self._shared_bytes: dict[str, int] = {}

    def add(self, written: list[Written]) -> None:
        own = _sizes([path for each in written for path in each.own])
        self._shared_bytes.update(_sizes([path for each in written for path in each.shared]))
        if own:  # A trace that could not be written must not push out one that was.
            self._traces.append(own)
            self._own_bytes += sum(own.values())
        while len(self._traces) > 1 and self._is_over():
            for path, size_bytes in self._traces.popleft().items():
                self._own_bytes -= size_bytes
                store.remove(path)

    def _is_over(self) -> bool:
        if self._keep_last is not None and len(self._traces) > self._keep_last:
            return True
        return self._keep_bytes is not None and self._own_bytes + sum(self._shared_bytes.values()) > self._keep_bytes


def _sizes(paths: list[str]) -> dict[str, int]:
    sizes = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            sizes[path] = files.size_bytes(path)
    return sizes
