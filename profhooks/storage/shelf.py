"""Keeps the bytes of a long job's traces out of memory until each is needed."""

from __future__ import annotations

import functools
import tempfile
import weakref
import zlib
from typing import IO, Any, Callable

from profhooks.trace.trace import Trace

_IN_MEMORY_BYTES = 4 * 2**20


class Shelf:
    """A nameless temporary file, which goes with its last trace.

    The job's own files would not do: while it runs, retention may delete one between two looks at it.
    """

    def __init__(self) -> None:
        self._room_bytes = _IN_MEMORY_BYTES
        self._file: IO[bytes] | None = None

    def put(self, trace: Trace) -> Trace:
        """The trace to use in its place. The first few stay as they are."""
        data = trace.source.data if trace.source else trace.serialized()
        if self._room_bytes > 0 or (trace.xplane and trace.xplane.span_ns):  # Such steps share their bytes.
            self._room_bytes -= len(data)
            return trace
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it outlives this call.
            weakref.finalize(self, self._file.close)
        packed = zlib.compress(data, 1)
        start = self._file.seek(0, 2)
        self._file.write(packed)
        self._file.flush()
        return _ShelvedTrace(trace, functools.partial(self._take, start, len(packed)))

    def _take(self, start: int, size_bytes: int) -> bytes:
        assert self._file
        self._file.seek(start)
        return zlib.decompress(self._file.read(size_bytes))


class _ShelvedTrace(Trace):
    """Holds its bytes only from their first use until `compact`."""

    def __init__(self, trace: Trace, take: Callable[[], bytes]) -> None:
        vars(self).update(vars(trace), source=None, _serialized=None, _computed={})
        self._take = take
        source = trace.xplane._replace(decoded=None) if trace.xplane else trace.source
        self._empty_source = source and source._replace(data=b"")

    @property
    def source(self) -> Any:  # type: ignore[override]
        return self._empty_source and self._empty_source._replace(data=self.once(_taken))

    def serialized(self) -> bytes:
        return super().serialized() if self._empty_source else self.once(_taken)


def _taken(trace: Any) -> bytes:
    return trace._take()
