"""`Loop`: the runs of one session, `fit` or `StepTracer`, from the decision to trace to the queue."""

from __future__ import annotations

import dataclasses
import threading
import time
from typing import Callable

from profhooks.log import logger
from profhooks.pipeline import exit
from profhooks.recording.process import clock, rss_bytes
from profhooks.recording.recorder import Recorder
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


@dataclasses.dataclass
class TrainOp:
    """A set of fetches, or a function, that a loop runs again and again."""

    names: tuple[str, ...]
    scheduler: Scheduler
    timer: StepTimer
    requests_seen: int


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
        recorder.start_loop()
        exit.unfinished[self.finish] = None

    def add_train_op(self, names: tuple[str, ...], patience_runs: int = 1) -> TrainOp:
        scheduler = Scheduler(self._schedule, self.counter, clock(), patience_runs, self._from_first_step)
        train_op = TrainOp(names, scheduler, StepTimer(self._slow_factor), self._earlier_requests)
        if len(self._train_ops) < _MOST_LOGGED_TRAIN_OPS:
            self._train_ops.append(train_op)
        return train_op

    def step_to_trace(self, train_op: TrainOp, is_cold: bool, now_secs: float) -> int | None:
        """Call it as each run starts. If it gives a step, follow with `submit` or `retry`."""
        recorder = self._recorder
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
        return step if step is not None and recorder.reserve_trace() else None

    def time_untraced(self, train_op: TrainOp, start_secs: float, end_secs: float, steps: int = 1) -> None:
        train_op.timer.add(start_secs, end_secs, steps)
        # The sinks slow the steps beside them, and must not set off traces of their own making.
        if self._slow_factor and not self._recorder.pipeline.is_busy and train_op.timer.turned_slow():
            train_op.scheduler.request()

    def submit(self, train_op: TrainOp, trace: Trace, run_secs: float, size_bytes: int) -> None:
        trace.info = self._run_info(train_op, run_secs)
        self._recorder.pipeline.submit(trace, size_bytes)

    def retry(self, train_op: TrainOp) -> None:
        """Moves a trace that came to nothing to the next run."""
        self._recorder.cancel_trace()
        train_op.scheduler.retry()

    def report_out_of_memory(self, message: str, graph: GraphInfo | None) -> None:
        step = self.counter.read(self.counter.runs - 1) if self.counter.runs else None
        self._recorder.report_out_of_memory(OutOfMemory(message, step, self._task.name, graph))

    def finish(self, explain: bool = True) -> None:
        """Waits for the loop's traces and flushes the sinks. With `explain`, says why if there were none."""
        if self.finish not in exit.unfinished:
            return
        del exit.unfinished[self.finish]
        self._recorder.end_loop(self._why_untraced() if explain and self._is_active else None, self.counter.runs)
        for train_op in self._train_ops if self._is_active else ():
            info = self._run_info(train_op)
            if info.examples_per_sec is not None:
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
        )

    def _why_untraced(self) -> str:
        runs = self.counter.runs
        if not runs:
            return "no step ran."
        if not self._warm_runs:
            return (
                f"each of the {plural(runs, 'run')} was the first of its fetches, and a first run is never traced. "
                "Build ops once, outside the loop."
            )
        if any(train_op.scheduler.owed_traces for train_op in self._train_ops):
            return "a trace was due, but each run after that was cold, failed, or was another worker's turn."
        start = "" if self.counter.first_step is None else f" from step {self.counter.first_step}"
        return f"none of the {plural(runs, 'run')}{start} was due ({self._schedule.describe()}). Trace more often."
