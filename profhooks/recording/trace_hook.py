from __future__ import annotations

from typing import Any, Hashable, Iterable

from profhooks import files
from profhooks.options import make_options
from profhooks.recording.recorder import Recorder
from profhooks.recording.session_hook import WatchingHook
from profhooks.recording.trace_watcher import TraceWatcher
from profhooks.recording.watch import Watcher
from profhooks.sinks.base import Sink


class TraceHook(WatchingHook):
    """Traces some steps of a `MonitoredSession` or an Estimator, and hands each `Trace` to the sinks.

    Args:
        output_dir: Where the four standard sinks write.
        every_n_steps: Trace steps N, 2N and so on. With no schedule or trigger, N is 100.
        every_n_secs: Trace by the clock instead.
        sinks: More callables that take a `Trace`. They run on a background thread.
        standard_sinks: False keeps the folder for out-of-memory reports, without the standard sinks.
        **options: `at_steps`, `warmup_steps`, `burst_steps`, `max_traces`, `trace_level`, `partition_graphs`,
            `batch_size`, `keep_last`, `keep_bytes`, `trigger_file`, `trigger_signal`, `slow_step_factor`,
            `chief_only`, `stagger`, `report_tensors_on_oom`, `max_queued_traces` and `flush_timeout_secs`.
            See docs/recording.md.
    """

    def __init__(
        self,
        output_dir: files.PathLike | None = None,
        *,
        every_n_steps: int | None = None,
        every_n_secs: float | None = None,
        sinks: Iterable[Sink] | None = None,
        standard_sinks: bool = True,
        **options: Any,
    ) -> None:
        checked = make_options(dict(options, every_n_steps=every_n_steps, every_n_secs=every_n_secs))
        self._recorder = Recorder.create(output_dir, sinks, checked, standard_sinks)

    def close(self) -> None:
        """Writes what is pending and closes the sinks. Without this call, that happens at exit."""
        self._recorder.close()

    def _watcher_key(self) -> Hashable:
        return self._recorder

    def _new_watcher(self, session: Any) -> Watcher:
        return TraceWatcher(session, self._recorder)
