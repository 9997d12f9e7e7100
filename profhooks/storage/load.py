"""`load`: traces from a file or a folder, whoever wrote them."""

from __future__ import annotations

import collections
import contextlib
import gzip
import io
import os
import re
import zlib
from typing import Any, Callable, Hashable, Iterator, NamedTuple

from google.protobuf.message import DecodeError

from profhooks import files
from profhooks.log import logger
from profhooks.storage import events, formats, store
from profhooks.storage.formats import NotATrace
from profhooks.storage.job_logs import read_job_logs
from profhooks.storage.memory_stats import read_memory_stats
from profhooks.storage.shelf import Shelf
from profhooks.storage.store import SIZE_LIMIT_BYTES
from profhooks.storage.timelines import TimelineReader
from profhooks.trace.job_log import JobLog
from profhooks.trace.records import MemoryStats
from profhooks.trace.trace import Trace, TraceError
from profhooks.trace.xplane.profile import UnusableProfile, is_xplane, split_steps
from profhooks.units import format_bytes, printable

# Real traces pack to a thirtieth at best. Past this much, a file that packs far better would only exhaust memory.
_LARGEST_PACKING_RATIO, _ALWAYS_UNPACKED_BYTES = 200, 16 * 2**20
_HEAD_BYTES, _CHUNK_BYTES = 4096, 2**22
_OUR_OTHER_FILES = re.compile(
    store.TRIGGER_FILE_NAME + r"|.*\.info\.json|graph-[0-9a-f]{12}\.pb|(memory|allocator-stats).*\.jsonl"
)
# In a folder, a foreign file with such a name is worth a mention. Checkpoints and the like are not.
_TRACE_LIKE_NAME = re.compile(
    r"(?!job-|graph\.pbtxt|saved_model\.pb)(.*\.(pb|pbtxt|json)(\.gz)?|.*(trace|timeline|meta_?data|stats).*)"
)

Progress = Callable[[int, int], None]
Keep = Callable[[Trace], Trace]  # Gives what is kept of a trace that has been read.


class Saved(NamedTuple):
    """All that findings rest on. Every command that gives findings reads this, so that they agree."""

    traces: list[Trace]
    logs: list[JobLog]
    memory_stats: list[MemoryStats]


def load(path: files.PathLike) -> list[Trace]:
    """Reads the traces in a file, or in a folder and those under it, in step order.

    Takes profhooks' own output; a `RunMetadata` or `StepStats` as binary, text proto or JSON, gzipped or not;
    TensorBoard event files; XPlane files; and Chrome timelines. In a folder, a bad file is logged and the rest
    are read.

    Raises:
        TraceError: A `ValueError` that names the cause, if there is no trace to read.
    """
    return load_with_progress(os.fspath(path), lambda done, total: None)


def load_saved(path: str, progress: Progress = lambda done, total: None) -> Saved:
    """Any one kind of record is enough. A trace takes little memory until it is used, and again after `compact`."""
    try:
        logs, stats = read_job_logs(path), read_memory_stats(path)
    except OSError as error:
        raise TraceError(_problem(path, error)) from None
    if (logs or stats) and not files.is_folder(path):
        return Saved([], logs, stats)
    return Saved(load_with_progress(path, progress, bool(logs or stats), Shelf().put), logs, stats)


def load_with_progress(
    path: str, progress: Progress, may_be_empty: bool = False, keep: Keep = lambda trace: trace
) -> list[Trace]:
    reader = _Reader(keep)
    try:
        if not files.is_folder(path):
            reader.read(path)
            return reader.in_step_order()
        paths = [found for found in files.walk(path) if not _OUR_OTHER_FILES.fullmatch(os.path.basename(found))]
    except (OSError, TraceError) as error:
        raise TraceError(_problem(path, error)) from None

    problems = []
    queue = collections.deque(sorted(paths, key=_reading_order))
    put_off = set()
    while queue:
        progress(len(paths) - len(queue), len(paths))
        file_path = queue.popleft()
        try:
            # Timelines come last, when it is known which of them only repeat another file.
            if not reader.read(file_path, with_timelines=file_path in put_off):
                put_off.add(file_path)
                queue.append(file_path)
        except (OSError, TraceError) as error:
            name = os.path.basename(file_path)
            is_expected = isinstance(error, NotATrace) and ("tfevents" in name or not _TRACE_LIKE_NAME.fullmatch(name))
            if not is_expected:
                problems.append(_problem(file_path, error))
    progress(len(paths), len(paths))
    traces = reader.in_step_order()
    if not traces and not may_be_empty:
        cause = (
            "; ".join(problems[:3]) or "it has no RunMetadata, StepStats, XPlane or timeline file, nor events with one"
        )
        raise TraceError(f"no trace in {printable(path)}: {cause}")
    for problem in problems:
        logger.warning("%s", problem)
    return traces


def is_input(path: str) -> bool:
    """Whether a file in a folder is read with it, and cannot be made again by `profhooks chrome`."""
    name = os.path.basename(path)
    if _OUR_OTHER_FILES.fullmatch(name) or re.match(r"job-.*\.json|timeline-(\d|nostep)", name):
        return True
    try:
        with _unzipped(path) as (_, head, _):
            is_our_timeline = head.startswith(b'{"traceEvents":[\n{"ph"')
            return not is_our_timeline and bool(events.is_event_file(head) or is_xplane(head) or formats.sniff(head))
    except (TraceError, EOFError, zlib.error):
        return False


def _problem(path: str, error: Exception) -> str:
    return printable(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")


def _reading_order(path: str) -> tuple[bool, bool, list[Any]]:
    """By name, with numbers as numbers. Events and XPlanes come last, when it is known which repeat a trace."""
    parts = re.split(r"([0-9]+)", path)
    name = [int(part) if at % 2 else part for at, part in enumerate(parts)]
    return path.endswith(store.XPLANE_SUFFIX), "tfevents" in os.path.basename(path), name


class _Reader:
    def __init__(self, keep: Keep) -> None:
        self._keep = keep
        self._store = store.Reader()
        self._events = events.EventReader()
        self._timelines = TimelineReader(keep)
        self._from_files: list[Trace] = []
        self._from_events: list[tuple[Hashable, Trace]] = []
        self._in_files: set[Hashable] = set()
        self._first_forms: dict[Hashable, str] = {}

    def in_step_order(self) -> list[Trace]:
        # The standard sinks save each trace twice. The copy among the events knows less.
        traces = self._from_files + [trace for key, trace in self._from_events if key not in self._in_files]
        traces += self._timelines.traces
        return sorted(traces, key=lambda t: (t.step is None, t.step or 0, t.info.unix_time_secs or 0))

    def read(self, path: str, with_timelines: bool = True) -> bool:
        """False for a timeline that was left unread."""
        if self._store.has_read_xplane(path):
            return True
        try:
            with _unzipped(path) as (stream, head, size_bytes):
                if events.is_event_file(head):
                    self._read_events(stream, path)
                    return True
                form = "xplane" if is_xplane(head) else formats.sniff(head)
                if form == "timeline" and (not with_timelines or self._timelines.was_saved_with_trace(path, head)):
                    return with_timelines
                data = _read_within_limit(stream, size_bytes)
            if form in ("json", "timeline"):
                formats.require_parsable_json(data)
            if form == "xplane":
                self._read_xplane(data)
            elif form == "timeline":
                self._timelines.read(data, path)
            else:
                self._read_step_stats(data, form, path)
        except (EOFError, zlib.error, DecodeError) as error:
            raise TraceError(f"it is truncated or damaged ({error}); copy it again") from None
        return True

    def _read_xplane(self, data: bytes) -> None:
        try:
            steps = split_steps(data)
        except UnusableProfile as error:
            raise TraceError(str(error)) from None
        for step, source in steps:
            self._from_files.append(self._keep(Trace.from_xplane(source, step)))
            self._timelines.note(self._from_files[-1])

    def _read_step_stats(self, data: bytes, form: str, path: str) -> None:
        run_metadata = formats.parse(data, form)
        trace, identity = Trace(run_metadata), _identity(run_metadata)
        self._store.restore(trace, path)
        self._in_files.add(identity)
        # A trace that was saved both as binary and as text counts once.
        if self._first_forms.setdefault((identity, repr(trace)), form) == form:
            self._from_files.append(self._keep(trace))
            self._timelines.note(self._from_files[-1], path, identity)

    def _read_events(self, stream: Any, path: str) -> None:
        count = 0
        try:
            for trace in self._events.traces(stream, os.path.dirname(path), SIZE_LIMIT_BYTES):
                count += 1
                key = _identity(trace.run_metadata)
                if key not in self._in_files:
                    trace.compact()
                    trace = self._keep(trace)
                    self._from_events.append((key, trace))
                    self._timelines.note(trace, path, key)
        except (TraceError, DecodeError, EOFError) as error:
            if not count:
                raise
            logger.warning("%s; kept the traces before that", _problem(path, error))
        if not count:
            raise NotATrace("it is an event file with no traced run in it (no run metadata with step stats)")


def _identity(run_metadata: Any) -> Hashable:
    nodes = [device.node_stats for device in run_metadata.step_stats.dev_stats if device.node_stats]
    return formats.node_count(run_metadata), nodes[0][0].all_start_micros, nodes[-1][-1].all_start_micros


@contextlib.contextmanager
def _unzipped(path: str) -> Iterator[tuple[Any, bytes, int]]:
    """The content as a stream, its first bytes, and its size on disk."""
    with files.opened(path) as stream:
        size_bytes = files.size_bytes(path)
        if not stream.seekable():  # A pipe.
            stream = io.BytesIO(_read_within_limit(stream, 0))
        head = stream.read(_HEAD_BYTES)
        stream.seek(0)
        if head[:3] == b"\x1f\x8b\x08" and not events.is_event_file(head):
            stream = gzip.GzipFile(fileobj=stream, mode="rb")
            head = stream.read(_HEAD_BYTES)
            stream.seek(0)
        yield stream, head, size_bytes


def _read_within_limit(stream: Any, size_bytes: int) -> bytes:
    chunks: list[bytes] = []
    total_bytes = 0
    while max(size_bytes, total_bytes) <= SIZE_LIMIT_BYTES:
        chunk = stream.read(_CHUNK_BYTES)
        if not chunk:
            return b"".join(chunks)
        chunks.append(chunk)
        total_bytes += len(chunk)
        if size_bytes and total_bytes > max(_ALWAYS_UNPACKED_BYTES, _LARGEST_PACKING_RATIO * size_bytes):
            raise TraceError(
                f"it unpacks to over {_LARGEST_PACKING_RATIO} times its size, which is the limit; "
                "if it really is a trace, unpack it first"
            )
    raise TraceError(f"it is over the size limit of {format_bytes(SIZE_LIMIT_BYTES)} for one trace, once unpacked")
