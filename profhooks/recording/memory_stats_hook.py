from __future__ import annotations

import time
import uuid
from typing import Any, Hashable

from profhooks import files
from profhooks.checks import whole_number
from profhooks.log import WarnOnce
from profhooks.options import Options
from profhooks.pipeline import writer
from profhooks.recording import fetches as fetching
from profhooks.recording.allocator_stats import AllocatorStats
from profhooks.recording.process import rss_bytes
from profhooks.recording.session_hook import WatchingHook
from profhooks.recording.step_counter import StepCounter
from profhooks.recording.task import current_task
from profhooks.recording.watch import Call, Ticket, Watcher
from profhooks.scheduling.schedule import DEFAULT_EVERY_N_STEPS, Schedule
from profhooks.sinks.memory_stats import MemoryStatsFiles, MemoryStatsLog
from profhooks.storage.store import FORMAT_VERSION

_MOST_QUEUED_RECORDS = 1000


class MemoryStatsHook(WatchingHook):
    """Records each device's bytes in use and highest so far, and the process's resident set, without tracing.

    Args:
        output_dir: Where `allocator-stats.jsonl` and TensorBoard scalars go. Without it, only the log is written.
        every_n_steps: Record after steps N, 2N and so on.
    """

    def __init__(self, output_dir: files.PathLike | None = None, every_n_steps: int = DEFAULT_EVERY_N_STEPS) -> None:
        self._schedule = Schedule(whole_number("every_n_steps", every_n_steps))
        self._output_dir = None if output_dir is None else files.output_folder(output_dir)
        sinks: list[Any] = [MemoryStatsLog()] + ([MemoryStatsFiles(self._output_dir)] if self._output_dir else [])
        self._writer = writer.Writer(sinks, _MOST_QUEUED_RECORDS, Options.flush_timeout_secs, noun="memory record")
        self._warn_once = WarnOnce()

    def __copy__(self) -> MemoryStatsHook:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __reduce__(self) -> tuple:
        return type(self), (self._output_dir, self._schedule.every_n_steps)

    def close(self) -> None:
        """Writes what is pending. Without this call, that happens as each session ends."""
        self._writer.flush()
        self._writer.close()

    def _watcher_key(self) -> Hashable:
        return self._writer

    def _new_watcher(self, session: Any) -> Watcher:
        return _StatsWatcher(session, self._warn_once, self._schedule, self._writer)


class _StatsWatcher(Watcher):
    def __init__(self, session: Any, warn_once: WarnOnce, schedule: Schedule, records: writer.Writer) -> None:
        super().__init__(session, warn_once)
        self._schedule = schedule
        self._records = records
        self._task = current_task().name
        self._stats = AllocatorStats(session, self._task)
        self._id = uuid.uuid4().hex[:8]
        self._counter: StepCounter | None = None
        self._is_step: dict[Any, bool] = {}
        self._due_step: float | None = None
        self._check_at_run = 0.0
        writer.unfinished.add(self.finish)

    def before(self, call: Call) -> Ticket | None:
        key = fetching.key_of(call.fetches)
        if key not in self._is_step:
            if len(self._is_step) > 2048:
                self._is_step.clear()
            self._is_step[key] = not fetching.is_housekeeping(call.fetches, self.graph)
        if not self._is_step[key] or self._records.is_closed:
            return None
        if self._counter is None:
            step = self.global_step = fetching.global_step_of(self.graph)
            # Evaluation does not advance the global step, so it counts runs.
            follows_step = step is not None and fetching.is_incremented(step, self.graph)
            self._counter = StepCounter(self.read_global_step if follows_step else None)
        run = self._counter.runs
        self._counter.runs += 1
        step = self._counter.read(run) if run >= self._check_at_run else None
        if step is None:
            return None
        is_due = step >= (self._schedule.next_step(step) if self._due_step is None else self._due_step)
        if is_due or self._due_step is None:
            self._due_step = self._schedule.next_step(step + 1)
        self._check_at_run = run + self._counter.runs_to_skip(self._due_step - step)
        return (step, None) if is_due else None

    def after(self, state: Any, start_secs: float, end_secs: float, serialized: bytes | None) -> None:
        if not self._records.has_room():
            self.warn_once("full", "Memory records are being skipped, because writing them is behind.")
            return
        record = {
            "format_version": FORMAT_VERSION,
            "step": state,
            "task": self._task,
            "session": self._id,
            "unix_time_secs": time.time(),
            "devices": self._stats.read(),
            "rss_bytes": rss_bytes(),
        }
        self._records.submit(lambda: record)

    def finish(self) -> None:
        writer.unfinished.discard(self.finish)
        self._records.flush()
