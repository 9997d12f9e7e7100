"""Says what a stalled run waited on, from a trace that was taken for that alone."""

from __future__ import annotations

from typing import Any, Callable

from profhooks.analysis.input.matching import refilling_shuffle
from profhooks.analysis.time.symptoms import symptoms_of
from profhooks.recording.input.datasets import written_pipelines
from profhooks.recording.job.job import Job
from profhooks.recording.job.stopwatch import Label
from profhooks.trace.trace import Trace


def is_stall_due(job: Job) -> bool:
    return job.sheet.stalls.next_step == job.sheet.steps


def explain_stall(
    job: Job, label: Label, trace: Trace, source_of: Callable[[str], str | None], graph: Any = None
) -> None:
    """`graph` is a session's."""
    job.sheet.stalls.use_trace()
    stall_us = job.sheet.usual_runs[label].stall_secs(job.watch.lap.secs[label]) * 1e6
    if not stall_us or trace.is_huge or not trace.table.count:
        return
    symptoms = symptoms_of(trace)
    suspects = [(op, symptoms.input_wait.duration_us) for op in symptoms.input_wait.ops[:1]] + list(symptoms.slowest)
    op, total_us = max(suspects, key=lambda suspect: suspect[1], default=("", 0))
    # Tracing slows a run too, so the op must account for most of the stall.
    if total_us > stall_us / 2:
        op_type = next(row.type for row in trace.table.rows if row.name == op)
        shuffle = refilling_shuffle(written_pipelines(graph)) if "IteratorGetNext" in op_type else None
        job.sheet.stalls.explain(op, op_type, shuffle or source_of(op))
