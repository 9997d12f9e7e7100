"""Traces the due runs of one session."""

from __future__ import annotations

import functools
import itertools
import threading
from typing import Any, NamedTuple

import tensorflow as tf

from profhooks.recording import fetches as fetching
from profhooks.recording.cupti import safe_trace_level
from profhooks.recording.pacer import Pacer, Stream, clock
from profhooks.recording.recorder import Recorder
from profhooks.recording.watch import Call, Ticket, Watcher
from profhooks.trace.trace import Trace

# Gradient accumulation holds the global step still for several runs.
_PATIENCE_RUNS = 16
# A program that builds new ops for each run must not grow these tables without end.
_MOST_KEYS = 2048
# Watching a run costs a tenth of a step this short, so most of those that cannot be due go unwatched.
_TINY_STEP_SECS = 0.002
_MOST_PASSES = 49
_PASS_LIFE_SECS = 0.02  # So that the clock and requests are heeded if the loop pauses.


class _Run(NamedTuple):
    stream: Stream | None  # None for housekeeping.
    traced_step: int | None
    is_cold: bool
    fetches: Any


class TraceWatcher(Watcher):
    def __init__(self, session: Any, recorder: Recorder, from_first_step: bool = False) -> None:
        super().__init__(session, recorder.warn_once)
        self._recorder = recorder
        self._from_first_step = from_first_step
        self._pacer: Pacer | None = None
        self._by_names: dict[tuple[str, ...], Stream] = {}
        # Other fetches or feeds make TensorFlow build a new executor, whose first run is cold.
        # Each entry holds on to its fetches, so that their ids are not used again.
        self._executors: dict[Any, tuple[Stream | None, Any]] = {}
        self._trace_options: Any = None
        wants_tensors = recorder.options.report_tensors_on_oom
        self._untraced_options = (
            tf.compat.v1.RunOptions(report_tensor_allocations_upon_oom=True) if wants_tensors else None
        )
        self._is_recovering = False
        self._first_run_lock = threading.Lock()
        self._passes_lock = threading.Lock()

    @property
    def pacer(self) -> Pacer:
        # Made at the first step, since a plain session may be older than its graph's global step.
        if self._pacer is None:
            step = self.global_step = fetching.global_step_of(self.graph)
            read_step = None if step is None else self.read_global_step
            self._pacer = Pacer(self._recorder, read_step, self._from_first_step)
        return self._pacer

    def before(self, call: Call) -> Ticket | None:
        key = fetching.key_of([*call.feeds, call.all_fetches] if call.feeds else call.all_fetches)
        if self.pass_until_secs:
            self._return_passes()
        known = self._executors.get(key)
        if known:
            stream = known[0]
        else:
            with self._first_run_lock:
                stream = self._first_run(key, call)
        if stream is None:
            return _Run(None, None, True, None), None
        if call.options is not None:
            self.timeout_ms = call.options.timeout_in_ms
        step = self.pacer.step_to_trace(stream, known is None, clock())
        options = self._untraced_options if step is None else self._options()
        return _Run(stream, step, known is None, call.all_fetches), options

    def _first_run(self, key: Any, call: Call) -> Stream | None:
        if len(self._executors) >= _MOST_KEYS:
            self._executors.clear()
            self._by_names.clear()
        stream = None
        if not fetching.is_housekeeping(call.fetches, self.graph):
            names = fetching.names_of(call.fetches, self.graph)
            if names not in self._by_names:
                pacer = self.pacer
                step = self.global_step
                may_advance = step is not None and fetching.is_incremented(step, self.graph)
                is_patient = may_advance and fetching.has_update(call.fetches, self.graph)
                self._by_names[names] = pacer.new_stream(names, _PATIENCE_RUNS if is_patient else 1)
            stream = self._by_names[names]
        self._executors[key] = stream, call.all_fetches
        return stream

    def _options(self) -> Any:
        if self._trace_options is None:
            options = self._recorder.options
            self._trace_options = tf.compat.v1.RunOptions(
                trace_level=safe_trace_level(options.trace_level, self.session(), self.warn_once),
                output_partition_graphs=options.partition_graphs,
                report_tensor_allocations_upon_oom=options.report_tensors_on_oom,
            )
        return self._trace_options

    def after(self, state: Any, start_secs: float, end_secs: float, serialized: bytes | None) -> None:
        stream, step, is_cold, _ = state
        if not is_cold and serialized is None:
            self.pacer.note_untraced(stream, start_secs, end_secs)
            if end_secs - start_secs < _TINY_STEP_SECS and self._untraced_options is None:
                self._give_passes(state, end_secs + _PASS_LIFE_SECS)
        elif stream is not None:
            stream.timer.skip()
        if step is not None:
            data = serialized or b""
            make_trace = functools.partial(Trace.from_bytes, data, step, self.graph, tf.compat.v1.RunMetadata)
            self._recorder.submit(make_trace, self.pacer.run_info(stream, end_secs - start_secs), len(data))

    def _give_passes(self, run: Any, until_secs: float) -> None:
        with self._passes_lock:
            if not self.pass_until_secs:
                self.passes = itertools.repeat(run, self.pacer.count_ahead(run.stream, _MOST_PASSES))
                self.pass_key, self.pass_until_secs = fetching.key_of(run.fetches), until_secs

    def _return_passes(self) -> None:
        with self._passes_lock:
            unused, self.pass_until_secs = list(self.passes), 0.0
        if unused:
            self.pacer.count_back(unused[0].stream, len(unused))

    def failed(self, state: Any, error: BaseException) -> None:
        stream, step, *_ = state
        self._return_passes()
        self._is_recovering = isinstance(error, (tf.errors.AbortedError, tf.errors.UnavailableError))
        if step is not None:
            self.pacer.defer(stream)
        if isinstance(error, tf.errors.ResourceExhaustedError):
            if step is None and stream is not None:
                step = self.pacer.counter.read(self.pacer.counter.runs - 1)
            self._recorder.report_oom(error.message, step, self.pacer.task.name, self.graph)

    def finish(self) -> None:
        self._return_passes()
        self.pacer.finish(explain=not self._is_recovering)
