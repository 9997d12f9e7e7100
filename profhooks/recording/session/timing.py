"""Enters one session's runs and hooks in the job log."""

from __future__ import annotations

import functools

import tensorflow as tf

from profhooks import tf_internals
from profhooks.recording.job.job import ANY_RUN, TRAINS, USES_MODEL, Job, Origin
from profhooks.recording.job.stacks import users_line
from profhooks.recording.job.stall_traces import explain_stall, is_stall_due
from profhooks.recording.job.stopwatch import Label
from profhooks.recording.job.timed_hooks import SUMMARY_SETTING, TimedHook
from profhooks.recording.job.timesheet import StepRun
from profhooks.recording.session import graph_facts
from profhooks.recording.session.hook import SessionHook
from profhooks.recording.session.intercept import Run
from profhooks.recording.session.purpose import Purpose
from profhooks.trace import job_log
from profhooks.trace.job_log import COLD_RUNS, EVALUATION, HOOK, OTHER_RUNS, STEPS
from profhooks.trace.trace import Trace

# After this many other runs in a row, the run that ended each step has been given up, as when pre-training ends.
_PATIENCE_RUNS = 16
_MOST_NAMED_FETCHES = 3


class TimedFetches:
    """What the log knows of one set of fetches and feeds."""

    def __init__(self, names: tuple[str, ...], purpose: Purpose, with_hooks: Purpose) -> None:
        """`names` and `purpose` are those of the caller's own fetches."""
        self.names = frozenset(names)
        self.name = ", ".join(names[:_MOST_NAMED_FETCHES])
        self.purpose = purpose
        self.has_summaries = with_hooks.has_summaries
        self.source = users_line()
        updates = purpose.trains or purpose.advances_step
        is_chore = purpose.is_housekeeping or purpose.fills_queue
        self.claim = TRAINS if updates else 0 if is_chore else USES_MODEL if purpose.uses_model else ANY_RUN
        self.rank = self.claim, purpose.trains, purpose.advances_step
        self.step_label: Label | None = None
        self.latest_step = -1
        self.steps_in_a_row = 0
        self.latest_secs = 0.0


class SessionTiming:
    def __init__(self, job: Job, graph: tf.Graph, origin: Origin) -> None:
        self._job = job
        self._graph = graph
        self._origin = origin
        self._lead: TimedFetches | None = None  # Its run ends a step.
        self._runs_since_lead = 0
        self._graph_version = 0
        self._has_hooks = False  # If so, the last of them ends each step.
        self._latest_label: Label | None = None
        self._is_step = False

    def start_run(self, fetches: TimedFetches, run: Run, is_cold: bool) -> Label | None:
        """Follow it with `end_run`, unless it gives None."""
        job = self._job
        if job.watch.label.kind == HOOK and not is_cold:
            return None  # The hook answers for its own runs.
        is_step = job.watch.label.kind != HOOK and job.take_claim(fetches.claim) and self._leads(fetches, is_cold)
        if is_cold and run.has_hooks and not self._has_hooks and is_step:
            self._time_hooks()
        if is_cold:
            label = job.label(COLD_RUNS, "first run", fetches.source)
        elif is_step or fetches.purpose.trains or fetches.purpose.has_gradients:
            label = fetches.step_label or self._step_label(fetches)
        else:
            label = self._other_label(fetches)
        outer = job.enter(label, joins_previous=label.kind == EVALUATION and label == self._latest_label)
        if outer is not None:
            self._latest_label, self._is_step = label, is_step
        return outer

    @property
    def expects_stall(self) -> bool:
        return self._is_step and is_stall_due(self._job)

    def end_run(self, fetches: TimedFetches, run: Run, outer: Label, first_step: int | None) -> None:
        job, label = self._job, self._job.watch.label
        job.leave(outer)
        fetches.latest_secs = run.end_secs - run.start_secs
        if not self._is_step or run.error is not None:
            return
        if job.origin is not self._origin or self._graph.version != self._graph_version or run.metadata:
            with job.our_work():
                self._look_at_graph(run, first_step)
                if run.metadata and self.expects_stall:
                    trace = Trace.from_bytes(run.metadata, None, None, tf.compat.v1.RunMetadata)
                    explain_stall(job, label, trace, lambda op: graph_facts.source_of(self._graph, op), self._graph)
        job.note_step(self._origin, StepRun(label, 1, len(run.metadata) or None))
        if not (run.has_hooks and self._has_hooks):
            job.end_step()

    def _leads(self, fetches: TimedFetches, is_cold: bool) -> bool:
        lead = self._lead
        if fetches is not lead and lead is not None:
            is_variant = fetches.rank == lead.rank and (
                fetches.purpose.advances_step
                or not fetches.names.isdisjoint(lead.names)
                or (is_cold and self._graph.version != self._graph_version)
            )
            self._runs_since_lead += 1
            if not (is_variant or fetches.rank > lead.rank or self._runs_since_lead > _PATIENCE_RUNS):
                return False
        self._lead, self._runs_since_lead = fetches, 0
        return True

    def _step_label(self, fetches: TimedFetches) -> Label:
        by_hook = fetches.has_summaries and not fetches.purpose.has_summaries
        source = self._origin.caller.line_with(SUMMARY_SETTING) if by_hook else fetches.source
        fetches.step_label = self._job.label(STEPS, fetches.name, source, job_log.SUMMARY * fetches.has_summaries)
        return fetches.step_label

    def _other_label(self, fetches: TimedFetches) -> Label:
        job, purpose = self._job, fetches.purpose
        if fetches.latest_step != job.sheet.steps:
            fetches.steps_in_a_row = fetches.steps_in_a_row + 1 if fetches.latest_step == job.sheet.steps - 1 else 0
            fetches.latest_step = job.sheet.steps
        if purpose.has_summaries:
            return job.label(OTHER_RUNS, fetches.name, fetches.source, job_log.SUMMARY)
        # A quick forward pass at every step, as when an agent acts, is a part of training.
        is_routine = fetches.steps_in_a_row > 1 and self._lead and fetches.latest_secs < 2 * self._lead.latest_secs
        if purpose.uses_model and job.claim == TRAINS and not is_routine:
            return job.label(EVALUATION, fetches.name, fetches.source)
        is_input = purpose.takes_input and not purpose.uses_model
        return job.label(OTHER_RUNS, fetches.name, fetches.source, job_log.INPUT * is_input)

    def _look_at_graph(self, run: Run, first_step: int | None) -> None:
        job, version = self._job, self._graph.version
        if not job.sheet.steps:
            job.sheet.first_step = first_step or 0
            job.feeds = graph_facts.feeds_of(run.feeds, self._graph)
            job.constants = graph_facts.large_constants(self._graph)
        elif job.origin is self._origin and version != self._graph_version:
            job.note_growth(version - self._graph_version, graph_facts.newest_source(self._graph))
        self._graph_version = version

    def _time_hooks(self) -> None:
        monitored = tf_internals.calling_monitored_session()
        if monitored is None:
            return
        timed = functools.partial(
            TimedHook, tf.compat.v1.train.SessionRunHook, ("before_run", "after_run"), self._job, self._origin
        )
        ours = SessionHook, _StepEnd
        hooks = [hook if isinstance(hook, ours) else timed(hook) for hook in tf_internals.hooks_of(monitored)]
        tf_internals.replace_hooks(monitored, [*hooks, _StepEnd(self._job)])
        self._has_hooks = True


class _StepEnd(tf.compat.v1.train.SessionRunHook):
    def __init__(self, job: Job) -> None:
        self._job = job

    def after_run(self, run_context: object, run_values: object) -> None:
        self._job.end_step()
