"""Applies the schedule to the runs of one session."""

from __future__ import annotations

import dataclasses
import threading
import time
from typing import Callable

from profhooks.log import logger
from profhooks.pipeline import writer
from profhooks.recording.process import rss_bytes
from profhooks.recording.recorder import Recorder, speed_text
from profhooks.recording.step_counter import StepCounter
from profhooks.recording.step_timer import StepTimer
from profhooks.recording.task import current_task
from profhooks.scheduling.schedule import Schedule
from profhooks.trace.trace import RunInfo
from profhooks.units import plural

clock = time.perf_counter


class Stream:
    """The runs of one set of fetches. Each train op keeps its own place in the schedule."""

    def __init__(self, fetches: tuple[str, ...], timer: StepTimer, due_secs: float, requests: int) -> None:
        self.fetches = fetches
        self.timer = timer
        self.runs = 0
        self.patience_runs = 1
        self.owed_traces = 0
        self.due_secs = due_secs
        self.requests_seen = requests
        self.check_at_run = 0.0
        # The position is the global step, or the count of runs while that stands still.
        self.counts_runs: bool | None = None
        self.position = 0
        self.due_position = 0.0
        self.warm_position = 0


class Pacer:
    """`from_first_step` counts periods from the session's first step, as TensorFlow's ProfilerHook does."""

    def __init__(
        self,
        recorder: Recorder,
        read_step: Callable[[], int | None] | None,
        from_first_step: bool = False,
    ) -> None:
        self.recorder = recorder
        self.task = current_task()
        self.counter = StepCounter(read_step)
        self._from_first_step = from_first_step
        self._is_active = self.task.is_chief or not recorder.options.chief_only
        self._schedule = self._own_schedule()
        self._triggers = recorder.triggers
        self._first_request = recorder.triggers.requests
        self._watches_slow_steps = recorder.options.slow_step_factor is not None
        self._lock = threading.Lock()
        self._streams: list[Stream] = []
        self._warm_runs = 0
        self._is_finished = False
        recorder.start_session()
        writer.unfinished.add(self.finish)

    def _own_schedule(self) -> Schedule:
        schedule, workers = self.recorder.options.schedule(), self.task.count
        if not self.recorder.options.stagger or workers == 1:
            return schedule
        least_period = workers * schedule.burst_steps
        period = schedule.every_n_steps or 0
        if period < least_period:
            self.recorder.warn_once(
                "stagger", f"To stagger {workers} workers, every_n_steps is raised to {least_period}."
            )
        return dataclasses.replace(
            schedule, every_n_steps=max(period, least_period), turn=self.task.rank, turns=workers
        )

    def new_stream(self, fetches: tuple[str, ...], patience_runs: int = 1) -> Stream:
        """After `patience_runs` with the global step standing still, as in evaluation, runs are counted instead."""
        timer = StepTimer(self.recorder.options.slow_step_factor)
        stream = Stream(fetches, timer, self._schedule.next_secs(clock()), self._first_request)
        stream.patience_runs = patience_runs
        if len(self._streams) < 16:  # Only for the closing log lines.
            self._streams.append(stream)
        return stream

    def step_to_trace(self, stream: Stream, is_cold: bool, now_secs: float) -> int | None:
        """Called as each run starts. Gives its step if it is to be traced."""
        counter, triggers = self.counter, self._triggers
        with self._lock:
            run = counter.runs
            counter.runs += 1
            stream.runs += 1
            self._warm_runs += not is_cold
            if now_secs >= triggers.next_poll_secs:
                triggers.poll(now_secs)
            is_asked = now_secs >= stream.due_secs or stream.requests_seen != triggers.requests
            if run < stream.check_at_run and not is_asked and not stream.owed_traces:
                return None
            if not self._is_active or self.recorder.is_spent:
                return None
            return self._decide(stream, run, is_cold, is_asked, now_secs)

    def _decide(self, stream: Stream, run: int, is_cold: bool, is_asked: bool, now_secs: float) -> int | None:
        step = self.counter.read(run)
        position = self._locate(stream, step)
        schedule = self._schedule
        is_due = position >= stream.due_position
        if is_due:
            stream.due_position = schedule.next_step(position + 1)
        stream.check_at_run = run + self.counter.runs_to_skip(stream.due_position - position)
        if not self.counter.has_moved and not stream.counts_runs:
            stream.check_at_run = run + 1
        if position < stream.warm_position:
            return None
        if is_asked:
            stream.due_secs, stream.requests_seen = schedule.next_secs(now_secs), self._triggers.requests
        if is_due or is_asked:
            stream.owed_traces = schedule.burst_steps
        if not stream.owed_traces or is_cold or not schedule.is_my_turn(position):
            return None
        stream.owed_traces -= 1
        return (run if step is None else step) if self.recorder.reserve() else None

    def _locate(self, stream: Stream, step: int | None) -> int:
        counter = self.counter
        counts_runs = step is None or (not counter.has_moved and stream.runs > stream.patience_runs)
        position = stream.runs - 1 if counts_runs or step is None else step
        was_restored = counter.follows_step and not counts_runs and position < stream.position
        if counts_runs != stream.counts_runs or was_restored:
            start = 0 if counts_runs else min(position, counter.first_step or 0)
            if self._from_first_step:
                self._schedule = dataclasses.replace(self._schedule, origin_step=start)
            stream.warm_position = start + self._schedule.warmup_steps
            stream.due_position = self._schedule.next_step(max(0 if counts_runs else position, stream.warm_position))
        stream.counts_runs, stream.position = counts_runs, position
        return position

    def note_untraced(self, stream: Stream, start_secs: float, end_secs: float, steps: int = 1) -> None:
        stream.timer.add(stream.runs, start_secs, end_secs, steps)
        # The writer slows the steps beside it, and must not trigger traces of its own making.
        if self._watches_slow_steps and not self.recorder.writer.is_busy and stream.timer.turned_slow():
            stream.owed_traces = self._schedule.burst_steps

    def count_ahead(self, stream: Stream, most: int) -> int:
        """Counts up to `most` coming runs of `stream` that cannot be due, and returns how many."""
        with self._lock:
            is_idle = not self._is_active or self.recorder.is_spent
            if not is_idle and (stream.owed_traces or self._watches_slow_steps):
                return 0
            count = most if is_idle else int(max(0, min(most, stream.check_at_run - self.counter.runs)))
            self.counter.runs += count
            stream.runs += count
            return count

    def count_back(self, stream: Stream, count: int) -> None:
        """Takes back runs that `count_ahead` counted and that did not happen."""
        with self._lock:
            self.counter.runs -= count
            stream.runs -= count

    def defer(self, stream: Stream) -> None:
        """Moves a trace that was granted, and came to nothing, to the next run."""
        self.recorder.cancel()
        stream.owed_traces += 1

    def run_info(self, stream: Stream, run_secs: float | None = None) -> RunInfo:
        batch_size = self.recorder.options.batch_size
        return RunInfo(
            fetches=stream.fetches,
            task=self.task.name,
            unix_time_secs=time.time() - (run_secs or 0),
            run_wall_us=None if run_secs is None else round(run_secs * 1e6),
            untraced_step_us=stream.timer.median_step_us(),
            examples_per_sec=stream.timer.examples_per_sec(batch_size),
            batch_size=batch_size,
            rss_bytes=rss_bytes(),
        )

    def finish(self, explain: bool = True) -> None:
        """Ends the session: waits for its traces and flushes the sinks."""
        if self._is_finished:
            return
        self._is_finished = True
        writer.unfinished.discard(self.finish)
        self.recorder.end_session(self._why_untraced() if explain and self._is_active else None, self.counter.runs)
        for stream in self._streams if self._is_active else ():
            info = self.run_info(stream)
            if info.examples_per_sec is not None:
                logger.info("At the end: %s", speed_text(info))

    def _why_untraced(self) -> str:
        runs = self.counter.runs
        if not runs:
            return "no step ran."
        if not self._warm_runs:
            return (
                f"each of the {plural(runs, 'run')} was the first of its fetches, and a first run is never traced. "
                "Build ops once, outside the loop."
            )
        if any(stream.owed_traces for stream in self._streams):
            return "a trace was due, but each run after that was cold, failed, or was another worker's turn."
        start = "" if self.counter.first_step is None else f" from step {self.counter.first_step}"
        return f"none of the {plural(runs, 'run')}{start} was due ({self._schedule.describe()}). Trace more often."
