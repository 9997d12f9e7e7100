"""`Loop`: the runs of one session, `fit` or `StepTracer`, from the decision to trace to the queue."""

from __future__ import annotations

import dataclasses
import threading
import time
from typing import Callable

from profhooks.log import logger
from profhooks.pipeline import exit
from profhooks.recording.input.watcher import InputWatcher
from profhooks.recording.process import clock, rss_bytes
from profhooks.recording.recorder import Recorder
from profhooks.scheduling.occasional import RecentFetches
from profhooks.scheduling.schedule import Schedule
from profhooks.scheduling.scheduler import Scheduler
from profhooks.scheduling.step_counter import StepCounter
from profhooks.scheduling.step_timer import StepTimer
from profhooks.scheduling.task import current_task
from profhooks.sinks.speed_log import speed_text
from profhooks.trace.graph import GraphInfo
from profhooks.trace.records import OutOfMemory
from profhooks.trace.trace import RunInfo, Trace
from profhooks.units import plural

_MOST_LOGGED_TRAIN_OPS = 16
# A bookkeeping run takes less than this, or less than this share of the run that takes the time.
_TINY_SECS = 0.001
_TINY_SHARE = 0.1


@dataclasses.dataclass
class TrainOp:
    """A set of fetches, or a function, that a loop runs again and again."""

    names: tuple[str, ...]
    scheduler: Scheduler
    timer: StepTimer
    requests_seen: int
    recent_fetches: RecentFetches
    trains: bool
    uses_model: bool
    thread: int = dataclasses.field(default_factory=threading.get_ident)  # Of its first run.
    trace_start_secs = 0.0


class Loop:
    """`read_step` gives the global step. Without it, runs are counted."""

    def __init__(
        self, recorder: Recorder, read_step: Callable[[], int | None] | None, from_first_step: bool = False
    ) -> None:
        options = recorder.options
        self.counter = StepCounter(read_step)
        self._recorder = recorder
        self._task = current_task()
        self._from_first_step = from_first_step
        self._is_active = self._task.is_chief or not options["chief_only"]
        self._schedule = Schedule.of(options, self._task.rank, self._task.count)
        if self._schedule.every_n_steps != options["every_n_steps"]:
            period = self._schedule.every_n_steps
            recorder.warn_once(
                "stagger", f"To stagger {self._task.count} workers, every_n_steps is raised to {period}."
            )
        self._slow_factor = options["slow_step_factor"]
        self._earlier_requests = recorder.triggers.count(clock())
        self._lock = threading.Lock()
        self._train_ops: list[TrainOp] = []
        self._warm_runs = 0
        self._has_run_out = False  # Of memory.
        self.job = recorder.start_loop()
        self.input = InputWatcher(self.job, recorder.pipeline.submit, recorder.warn_once)
        exit.unfinished[self.finish] = None

    def add_train_op(
        self, names: tuple[str, ...], patience_runs: int = 1, trains: bool = True, uses_model: bool = True
    ) -> TrainOp:
        recent = RecentFetches()
        scheduler = Scheduler(
            self._schedule, self.counter, clock(), patience_runs, self._from_first_step, recent.occasional
        )
        timer = StepTimer(self._slow_factor)
        train_op = TrainOp(names, scheduler, timer, self._earlier_requests, recent, trains, uses_model)
        with self._lock:
            if len(self._train_ops) >= _MOST_LOGGED_TRAIN_OPS:
                idlest = min(self._train_ops, key=lambda each: (each.timer.total_secs, each.trains))
                self._train_ops = [each for each in self._train_ops if each is not idlest]
            self._train_ops.append(train_op)
        return train_op

    def step_to_trace(self, train_op: TrainOp, is_cold: bool, now_secs: float) -> int | None:
        """Call it as each run starts. If it gives a step, follow with `submit` or `retry`."""
        recorder = self._recorder
        if exit.sigterm.is_set:
            exit.sigterm.remove_if_idle()
        with self._lock:
            self._warm_runs += not is_cold
            if not self._is_active or recorder.is_spent:
                self.counter.count_run()
                return None
            requests = recorder.triggers.count(now_secs)
            if requests != train_op.requests_seen:
                train_op.requests_seen = requests
                train_op.scheduler.request()
            step = train_op.scheduler.step_to_trace(is_cold, now_secs)
        if step is None or self._is_bookkeeping(train_op) or not recorder.reserve_trace():
            return None
        train_op.trace_start_secs = now_secs
        return step

    @property
    def may_trace_stalls(self) -> bool:
        return self._is_active and not self._recorder.is_spent and not self._recorder.options["at_steps"]

    def _is_bookkeeping(self, train_op: TrainOp) -> bool:
        """Whether it only serves another train op: as a check of the step, a decay of the rate or an input thread."""
        if train_op.trains or self._from_first_step:
            return False
        timer = train_op.timer
        secs = timer.fastest_step_secs()
        models = [each for each in self._train_ops if each.uses_model]
        if models and not train_op.uses_model:
            is_tiny = secs < _TINY_SECS and timer.total_secs <= max(each.timer.total_secs for each in models)
            if is_tiny or all(each.thread != train_op.thread for each in models):
                return True
        busiest = max((each.timer for each in self._train_ops), key=lambda each: each.total_secs)
        return (
            0 < secs < _TINY_SHARE * busiest.fastest_step_secs() and timer.total_secs < _TINY_SHARE * busiest.total_secs
        )

    def time_untraced(self, train_op: TrainOp, start_secs: float, end_secs: float, steps: int = 1) -> None:
        train_op.timer.add(start_secs, end_secs, steps)
        self.input.note_step(train_op)
        # The sinks slow the steps beside them, and must not set off traces of their own making.
        if self._slow_factor and not self._recorder.pipeline.is_busy and train_op.timer.turned_slow():
            train_op.scheduler.request()

    def submit(
        self, train_op: TrainOp, trace: Trace, run_secs: float, size_bytes: int, names: tuple[str, ...] = ()
    ) -> None:
        """`names` are the caller's fetches in this run, where those vary."""
        occasional = train_op.recent_fetches.occasional()
        info = self._run_info(train_op, run_secs)
        if not occasional:
            train_op.timer.leave_out_tracing(clock() - train_op.trace_start_secs)
            rate, steps = train_op.timer.end_lap(info.batch_size)
            info = dataclasses.replace(info, examples_per_sec=rate, rate_steps=steps)
        trace.info = dataclasses.replace(
            info, fetches=names or train_op.names, occasional_fetches=occasional, notes=trace.info.notes
        )
        self.input.submit(train_op, trace, run_secs, size_bytes)

    def retry(self, train_op: TrainOp) -> None:
        """Moves a trace that came to nothing to the next run."""
        self._recorder.cancel_trace()
        train_op.scheduler.retry()

    def report_out_of_memory(self, message: str, graph: GraphInfo | None, interface: str = "session") -> None:
        self._has_run_out = True
        self.input.finish()
        step = self.counter.read(self.counter.runs - 1) if self.counter.runs else None
        self._recorder.report_out_of_memory(OutOfMemory(message, step, self._task.name, graph, interface))

    def finish(self, explain: bool = True) -> None:
        """Waits for the loop's traces and flushes the sinks. With `explain`, says why if there were none."""
        if self.finish not in exit.unfinished:
            return
        del exit.unfinished[self.finish]
        self.input.finish()
        why_untraced = self._why_untraced() if explain and self._is_active else None
        self._recorder.end_loop(self.job, why_untraced, self.counter.runs)
        for train_op in self._train_ops if self._is_active else ():
            info = self._run_info(train_op)
            if info.examples_per_sec is not None and not self._is_bookkeeping(train_op):
                logger.info("At the end: %s", speed_text(info))

    def _run_info(self, train_op: TrainOp, run_secs: float = 0) -> RunInfo:
        batch_size = self._recorder.options["batch_size"]
        return RunInfo(
            fetches=train_op.names,
            task=self._task.name,
            unix_time_secs=time.time() - run_secs,
            run_wall_us=round(run_secs * 1e6),
            untraced_step_us=train_op.timer.median_step_us(),
            examples_per_sec=train_op.timer.examples_per_sec(batch_size),
            batch_size=batch_size,
            rss_bytes=rss_bytes(),
            untraced_total_us=round(train_op.timer.total_secs * 1e6),
        )

    def _why_untraced(self) -> str:
        runs = self.counter.runs
        if not runs:
            return "no step ran."
        if self._has_run_out:
            return "the job ran out of memory first. Trace a smaller batch, and `profhooks predict` tells what fits."
        if runs == 1:
            return "there was one run, and a first run is never traced."
        if not self._warm_runs:
            return (
                f"each of the {plural(runs, 'run')} was the first of its fetches, and a first run is never traced. "
                "Build ops once, outside the loop."
            )
        if any(train_op.scheduler.owed_traces for train_op in self._train_ops):
            return (
                "a trace was due, but each run after that was cold, failed, did occasional work such as summaries, "
                "or was another worker's turn."
            )
        start = "" if self.counter.first_step is None else f" from step {self.counter.first_step}"
        return f"none of the {plural(runs, 'run')}{start} was due ({self._schedule.describe()}). Trace more often."
