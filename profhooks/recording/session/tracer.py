"""Traces the due runs of one session."""

from __future__ import annotations

import functools
import threading
import weakref
from typing import Hashable, NamedTuple

import tensorflow as tf

from profhooks.recording.job.job import Origin
from profhooks.recording.job.stacks import Caller, is_called_from
from profhooks.recording.job.stopwatch import Label
from profhooks.recording.loop import Loop, TrainOp
from profhooks.recording.process import clock
from profhooks.recording.recorder import Recorder
from profhooks.recording.session import fetches as fetching
from profhooks.recording.session.global_step import GlobalStep
from profhooks.recording.session.intercept import AfterRun, Observer, Run, RunOptions
from profhooks.recording.session.purpose import Purpose, main_names, purpose_of
from profhooks.recording.session.timing import SessionTiming, TimedFetches
from profhooks.recording.session.trace_level import is_remote, safe_trace_level
from profhooks.trace.devices import is_gpu
from profhooks.trace.graph import describe_or_warn
from profhooks.trace.job_log import COLD_RUNS
from profhooks.trace.trace import Trace

# A program that builds new ops for each run must not grow our tables without end.
_MOST_EXECUTORS = 2048


class _Executor(NamedTuple):
    """TensorFlow builds one for each set of fetches and feeds, in a first run that is cold."""

    train_op: TrainOp | None  # None if it only initialises, saves or reads, or is an input thread's.
    timed: TimedFetches
    names: tuple[str, ...]  # Of the caller's fetches.
    work_names: frozenset[str]  # Of all that is computed, for the hooks too.
    fetches: object  # Kept alive, since the key is made of their ids.


class SessionTracer(Observer):
    def __init__(self, session: tf.compat.v1.Session, recorder: Recorder, from_first_step: bool = False) -> None:
        super().__init__(recorder.warn_once)
        self.is_remote = is_remote(session)
        self._session = weakref.ref(session)
        self._graph = session.graph
        self._recorder = recorder
        self._from_first_step = from_first_step
        self._global_step = GlobalStep(session)
        self._origin = Origin("estimator" if is_called_from("tensorflow_estimator") else "session", Caller())
        self._loop: Loop | None = None
        self._timing: SessionTiming | None = None
        self._train_ops: dict[frozenset[str], TrainOp] = {}
        self._executors: dict[Hashable, _Executor] = {}
        self._side_runs: dict[Hashable, object] = {}
        self._first_run_lock = threading.Lock()
        self._trace_options: tf.compat.v1.RunOptions | None = None
        wants_tensors = recorder.options["report_tensors_on_oom"]
        self._untraced_options = RunOptions(report_tensor_allocations_upon_oom=True) if wants_tensors else None
        self._is_recovering = False

    def before_run(self, run: Run) -> AfterRun:
        key = fetching.key_of([*run.feeds, run.all_fetches] if run.feeds else run.all_fetches)
        if not run.may_be_step:
            return self._before_side_run(key, run)
        executor = self._executors.get(key)
        is_cold = executor is None
        executor = executor or self._add_executor(key, run)
        train_op, loop, timing = executor.train_op, self._loop, self._timing
        if loop is None or timing is None:
            return self._note_failure
        # First, since reading the global step may be what extends a graph that has grown.
        outer = timing.start_run(executor.timed, run, is_cold)
        step = None
        if train_op is not None:
            if run.options is not None:
                self._global_step.timeout_ms = run.options.timeout_in_ms
            train_op.recent_fetches.add(executor.work_names)
            step = loop.step_to_trace(train_op, is_cold, clock())
            run.added_options = self._untraced_options if step is None else self._options_to_trace()
        if outer is not None and timing.expects_stall and loop.may_trace_stalls:
            run.added_options = self._options_to_trace()
        return functools.partial(self._after_run, loop, timing, executor, step, is_cold, outer)

    def _before_side_run(self, key: Hashable, run: Run) -> AfterRun:
        """A hook answers for its own runs, but not for the first of each, in which the graph is optimised."""
        if key in self._side_runs or len(self._side_runs) >= _MOST_EXECUTORS or self._loop is None:
            return self._note_failure
        self._side_runs[key] = run.all_fetches
        job = self._loop.job
        outer = job.enter(job.label(COLD_RUNS, "first run", job.watch.label.source))

        def after_run(run: Run) -> None:
            job.leave(outer)
            self._note_failure(run)

        return after_run

    def _after_run(
        self,
        loop: Loop,
        timing: SessionTiming,
        executor: _Executor,
        step: int | None,
        is_cold: bool,
        outer: Label | None,
        run: Run,
    ) -> None:
        if outer is not None:
            timing.end_run(executor.timed, run, outer, loop.counter.first_step)
        train_op = executor.train_op
        if run.error is not None:
            if train_op is not None and step is not None:
                loop.retry(train_op)
            self._note_failure(run)
        elif train_op is None:
            return
        elif step is not None:
            train_op.timer.skip()
            trace = Trace.from_bytes(run.metadata, step, self._graph, tf.compat.v1.RunMetadata)
            loop.submit(train_op, trace, run.end_secs - run.start_secs, len(run.metadata), executor.names)
        elif is_cold or run.metadata or (run.options is not None and run.options.trace_level):
            train_op.timer.skip()
        else:
            loop.time_untraced(train_op, run.start_secs, run.end_secs)

    def _note_failure(self, run: Run) -> None:
        if run.error is None:
            return
        # After these, a MonitoredSession makes a new session and goes on.
        self._is_recovering = isinstance(run.error, (tf.errors.AbortedError, tf.errors.UnavailableError))
        if isinstance(run.error, tf.errors.ResourceExhaustedError):
            self._started_loop().report_out_of_memory(run.error.message, describe_or_warn(self._graph))

    def finish(self) -> None:
        self._started_loop().finish(explain=self.is_on and not self._is_recovering)

    def _started_loop(self) -> Loop:
        # Not before the first step, since a plain session may be older than its graph's global step.
        if self._loop is None:
            read_step = self._global_step.read if self._global_step.exists() else None
            self._loop = Loop(self._recorder, read_step, self._from_first_step)
            self._timing = SessionTiming(self._loop.job, self._graph, self._origin)
        return self._loop

    def _add_executor(self, key: Hashable, run: Run) -> _Executor:
        with self._first_run_lock:
            if len(self._executors) >= _MOST_EXECUTORS:
                self._executors.clear()
                self._train_ops.clear()
            graph = self._graph
            purpose, names = purpose_of(run.fetches, graph), fetching.names_of(run.fetches, graph)
            is_input_thread = (
                purpose.fills_queue
                and not purpose.uses_model
                and threading.current_thread() is not threading.main_thread()
            )
            executor = self._executors[key] = _Executor(
                train_op=None if purpose.is_housekeeping or is_input_thread else self._train_op_of(run, purpose, names),
                timed=TimedFetches(names, purpose, purpose_of(run.all_fetches, graph) if run.has_hooks else purpose),
                names=names,
                work_names=fetching.work_names(run.all_fetches, graph),
                fetches=run.all_fetches,
            )
            return executor

    def _train_op_of(self, run: Run, purpose: Purpose, names: tuple[str, ...]) -> TrainOp:
        key = main_names(run.fetches, self._graph)
        train_op = self._train_ops.get(key)
        if train_op is None:
            # An evaluation's graph may hold an increment that never runs, so only training waits for the step to move.
            is_training = purpose.trains or purpose.has_gradients
            is_patient = (is_training or purpose.advances_step) and self._global_step.is_incremented()
            train_op = self._train_ops[key] = self._started_loop().add_train_op(
                names, fetching.PATIENCE_RUNS if is_patient else 1, is_training, is_training or purpose.uses_model
            )
        train_op.names = min(train_op.names, names, key=len)  # The first run often carries extras.
        return train_op

    def _options_to_trace(self) -> tf.compat.v1.RunOptions:
        if self._trace_options is None:
            options = self._recorder.options
            self._trace_options = RunOptions(
                trace_level=safe_trace_level(int(options["trace_level"]), self._session(), self.warn_once),
                output_partition_graphs=options["partition_graphs"],
                report_tensor_allocations_upon_oom=options["report_tensors_on_oom"],
            )
        if self._started_loop().input.is_measuring and self._is_local_cpu():
            # This level loses nothing on a CPU, and leaves the profiler to the input pipeline.
            lower = RunOptions()
            lower.CopyFrom(self._trace_options)
            lower.trace_level = RunOptions.SOFTWARE_TRACE
            return lower
        return self._trace_options

    def _is_local_cpu(self) -> bool:
        session = self._session()
        if session is None or session.sess_str:
            return False
        return not any(is_gpu(device.name) for device in session.list_devices())
