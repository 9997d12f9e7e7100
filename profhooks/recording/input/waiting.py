"""Quick tests of whether a job waits for tf.data. They run on the training thread, so they decode no whole trace."""

from __future__ import annotations

import numpy as np

from profhooks.analysis.input.stages import LEAST_WAIT_SHARE, LEAST_WAIT_US
from profhooks.recording.job.job import Job
from profhooks.tf_internals import Doing, has_python_ops
from profhooks.trace.job_log import INPUT, PROFILER
from profhooks.trace.step_stats.nodes import Nodes
from profhooks.trace.trace import Trace
from profhooks.trace.xplane.events import read_contents

_GET_NEXT = "IteratorGetNext"


def may_wait_for_gil(trace: Trace) -> bool:
    """A stage that runs Python can hold up every step, and yet have each batch ready."""
    return _GET_NEXT.encode() in _data_of(trace) and has_python_ops()


def _data_of(trace: Trace) -> bytes:
    return trace.xplane.data if trace.xplane else trace.serialized()


def waits_in_step(trace: Trace, run_secs: float) -> bool:
    data = _data_of(trace)
    least_us = max(LEAST_WAIT_US, LEAST_WAIT_SHARE * run_secs * 1e6)
    if _GET_NEXT.encode() not in data:
        return False
    # Buffers fill while a trace is being started. A traced run that beats the others has been spared their wait.
    if (trace.info.untraced_step_us or 0) >= run_secs * 1e6 + least_us:
        return True
    if trace.xplane:
        return sum(wait.end_ns - wait.start_ns for wait in read_contents(data, only=_GET_NEXT).events) >= least_us * 1e3
    nodes = Nodes(data)
    return any(_GET_NEXT in label for label in nodes.labels(np.flatnonzero(nodes.durations_us >= least_us)))


def waits_between_steps(job: Job) -> bool:
    """In the loop so far, with the step that is ending."""
    parts, lap = [part for part in job.sheet.loop.parts() if part.kind != PROFILER], job.watch.lap
    laps = [(label, secs) for label, secs in list(lap.secs.items()) if label.kind != PROFILER]
    samples = [sample for places in list(lap.samples.values()) for sample in list(places.items())]
    wait_us = sum(part.total_us for part in parts if part.activity == INPUT)
    wait_us += round(1e6 * sum(secs for label, secs in laps if label.activity == INPUT))
    wait_us += round(1e6 * sum(secs for place, secs in samples if place.doing is Doing.INPUT))
    all_us = sum(part.total_us for part in parts) + 1e6 * sum(secs for _, secs in laps)
    return wait_us >= max(LEAST_WAIT_US, LEAST_WAIT_SHARE * all_us)
