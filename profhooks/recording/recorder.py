"""What all ways of capturing share: options, sinks, triggers, counts and the writer."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from typing import Any, Callable, Iterable

from profhooks import files
from profhooks.analysis.memory.analysis import analyze_memory
from profhooks.analysis.names import source_of
from profhooks.analysis.result import run_label
from profhooks.log import WarnOnce, logger
from profhooks.options import Options
from profhooks.pipeline.retention import Retention
from profhooks.pipeline.writer import Writer
from profhooks.recording.task import task_among
from profhooks.recording.triggers import Triggers
from profhooks.render.text.oom import failing_op, oom_report
from profhooks.sinks.base import Sink
from profhooks.sinks.by_name import STANDARD_NAMES, make_sinks
from profhooks.sinks.closing_summary import ClosingSummary
from profhooks.storage.store import TRIGGER_FILE_NAME, file_stem
from profhooks.trace import graph as graphs
from profhooks.trace.trace import RunInfo, Trace
from profhooks.units import format_us, plural

_MOST_OOM_REPORTS = 10


def checked_sinks(sinks: Any) -> list[Sink]:
    if sinks is None:
        return []
    if isinstance(sinks, str) or not isinstance(sinks, Iterable):
        raise TypeError(f"sinks must be a list, as in sinks=[my_sink], not {sinks!r}")
    sinks = list(sinks)
    for sink in sinks:
        if isinstance(sink, type):
            raise TypeError(f"sinks holds the class {sink.__name__}; give an instance, as in {sink.__name__}(folder)")
        if not callable(sink):
            raise TypeError(f"a sink must be a callable that takes a Trace, not {sink!r}")
    return sinks


class Recorder:
    """Serves any number of sessions, also at the same time."""

    def __init__(self, output_dir: str | None, sinks: list[Sink], options: Options, log_summary: bool = True) -> None:
        self.options = options
        self.output_dir = output_dir
        self.warn_once = WarnOnce()
        self._arguments = (output_dir, sinks, options, log_summary)
        self._local_dir = output_dir if output_dir and not files.is_remote(output_dir) else None
        default_trigger = self._local_dir and files.join(self._local_dir, TRIGGER_FILE_NAME)
        self.triggers = Triggers(options.trigger_file or default_trigger, options.trigger_signal)
        keeps_some = options.keep_last or options.keep_bytes
        self._summary = ClosingSummary(output_dir) if output_dir and log_summary else None
        self.writer = Writer(
            [*sinks, self._summary] if self._summary else sinks,
            options.max_queued_traces,
            options.flush_timeout_secs,
            Retention(options.keep_last, options.keep_bytes) if keeps_some else None,
        )
        self._lock = threading.Lock()
        self._open_sessions = 0
        self._taken = 0
        self._skipped = 0
        self._oom_reports = 0
        self._why_untraced = (-1, "")
        self._last_trace: Trace | None = None

    @classmethod
    def create(cls, output_dir: Any, sinks: Any, options: Options, standard_sinks: bool = True) -> Recorder:
        """From a user's arguments."""
        folder = None if output_dir is None else files.output_folder(output_dir)
        chosen = checked_sinks(sinks)
        if folder and standard_sinks:
            chosen = make_sinks(STANDARD_NAMES, folder) + chosen
        if not chosen:
            raise ValueError("traces would go nowhere; give an output folder, or sinks=[...], or both")
        return cls(folder, chosen, options)

    def __reduce__(self) -> tuple:
        return type(self), self._arguments

    def __deepcopy__(self, memo: dict) -> Recorder:
        return self

    @property
    def is_spent(self) -> bool:
        limit = self.options.max_traces
        return self.writer.is_closed or (limit is not None and self._taken >= limit)

    def start_session(self) -> None:
        with self._lock:
            self._open_sessions += 1
        if self.writer.is_closed:
            self.warn_once("closed", "This profiler was closed, so it traces nothing. Build a new one.")
        elif self._local_dir:
            # So that the trigger file can be touched. The sinks report a folder that cannot be made.
            with contextlib.suppress(OSError):
                files.make_folder(self._local_dir)

    def reserve(self) -> bool:
        """Whether a due trace may be taken. Training never waits for room."""
        with self._lock:
            if self.is_spent:
                return False
            if self.writer.has_room():
                self._taken += 1
                return True
            self._skipped += 1
        self.warn_once("full", "The sinks are behind, so due traces are being skipped. Trace less often.")
        return False

    def cancel(self) -> None:
        """Gives back a reservation that yielded no trace."""
        with self._lock:
            self._taken -= 1

    def submit(self, make_trace: Callable[[], Trace], info: RunInfo, size_bytes: int) -> None:
        def finished_trace() -> Trace | None:
            trace = make_trace()
            if not trace.table.count:
                self.warn_once(
                    "empty",
                    f"The trace of step {trace.step} came back empty: no op ran in it, or this kind of session or "
                    "trace level reports no step stats.",
                )
                return None
            task = info.task or task_among(trace.table.columns.device)
            trace.info = dataclasses.replace(
                info, task=task, notes=trace.info.notes, memory_notes=trace.info.memory_notes
            )
            self._last_trace = trace
            _log_speed(trace.info, trace.step)
            return trace

        self.writer.submit(finished_trace, size_bytes)

    def report_oom(self, error_text: str, step: int | None, task: str | None, graph: Any) -> None:
        self._oom_reports += 1
        if self._oom_reports > _MOST_OOM_REPORTS or self.writer.is_closed:
            return

        def write_report() -> None:
            sources = {}
            with contextlib.suppress(Exception):  # The report matters more than its source line.
                sources = graphs.describe(graph).sources if graph is not None else {}
            source = source_of(failing_op(error_text) or "", sources)
            text = oom_report(error_text, step, source, analyze_memory(self._last_trace) if self._last_trace else None)
            if self.output_dir:
                path = files.write_new(self.output_dir, file_stem("oom", step, task), ".txt", text.encode())
                logger.warning("Out of memory. The evidence is in %s", path)
            else:
                logger.warning("%s", text)

        self.writer.run(write_report)
        self.writer.flush()

    def end_session(self, why_untraced: str | None, runs: int) -> None:
        """`why_untraced` is logged if this was the last open session and nothing was ever traced."""
        with self._lock:
            self._open_sessions -= 1
            is_last = self._open_sessions == 0
            skipped, self._skipped = self._skipped, 0
            # Of sessions that overlap, the one that ran longest has the most to tell.
            self._why_untraced = max(self._why_untraced, (runs, why_untraced or ""))
        if self.writer.is_closed:
            return
        if is_last and self._summary:
            self.writer.run(self._summary.log)
        self.writer.flush()
        if skipped:
            logger.info("Skipped %s while the queue to the sinks was full.", plural(skipped, "due trace"))
        if is_last:
            if self._why_untraced[1] and not self._taken:
                logger.warning("No step was traced: %s", self._why_untraced[1])
            self._last_trace, self._why_untraced = None, (-1, "")

    def close(self) -> None:
        self.triggers.close()
        if self._open_sessions and not self.writer.is_closed:
            if self._summary:
                self.writer.run(self._summary.log)
            self.writer.flush()
        self.writer.close()


def _log_speed(info: RunInfo, step: int | None) -> None:
    if info.untraced_step_us is not None:
        logger.info("Step %s: %s", step, speed_text(info))


def speed_text(info: RunInfo) -> str:
    rate = "" if info.examples_per_sec is None else f", {info.examples_per_sec:,.1f} examples/sec"
    return f"untraced step time {format_us(info.untraced_step_us)}{rate} ({run_label(info.fetches, info.task)})"
