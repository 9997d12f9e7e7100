"""The process's open jobs, and what serves them all: the sampler, and the timing of saves and evaluations."""

from __future__ import annotations

import functools
import os
import threading
from typing import Any, Callable, Hashable

from profhooks import tf_internals
from profhooks.recording.job.job import TRAINS, Job
from profhooks.recording.job.sampler import Sampler
from profhooks.recording.job.stacks import users_line
from profhooks.recording.job.stopwatch import Label
from profhooks.trace.job_log import CHECKPOINT, EVALUATION

# A sweep over many folders must not have them all sampled.
_MOST_IDLE_JOBS = 4
_EVALUATION_SETTING = r"validation_(data|split|freq)|EvalSpec\("

_jobs: dict[Hashable, Job] = {}
_patches: dict[tuple[type, str], tf_internals.Patch] = {}
_lock = threading.RLock()


def job_for(key: Hashable | None) -> Job:
    """Profilers that write to one folder share a job, as when each `Estimator.train` is given a new hook.

    With no key, the job is closed, and so times nothing.
    """
    if key is None:
        job = Job()
        job.close()
        return job
    with _lock:
        idle = [job for job in _still_open() if not job.open_loops and job is not _jobs.get(key)]
        for job in idle[:-_MOST_IDLE_JOBS]:
            job.close()
        job = _jobs[key] = _jobs.get(key) or Job()
        # The user may have imported more since the last call.
        for kind, methods in ((CHECKPOINT, tf_internals.SAVING_METHODS), (EVALUATION, tf_internals.EVALUATING_METHODS)):
            for owner, name in tf_internals.imported_methods(methods):
                if (owner, name) not in _patches:
                    around = functools.partial(_timed_call, kind, f"{owner.__name__}.{name.lstrip('_')}")
                    _patches[owner, name] = tf_internals.Patch(owner, name, around)
    _sampler.start()
    return job


def close_job(job: Job) -> None:
    job.close()
    _still_open()


def _still_open() -> list[Job]:
    with _lock:
        for key in [key for key, job in _jobs.items() if job.thread_id is None]:
            del _jobs[key]
        while _patches and not _jobs:
            _patches.popitem()[1].undo()
        return list(_jobs.values())


def _timed_call(_kind: str, _name: str, _method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """The underscores keep its own arguments apart from the method's keywords, such as `name`."""
    entered = [(job, _enter(job, _kind, _name)) for job in list(_jobs.values())]
    try:
        return _method(*arguments, **keywords)
    finally:
        for job, outer in entered:
            job.leave(outer)


def _enter(job: Job, kind: str, name: str) -> Label | None:
    try:
        # In a job that does not train, an evaluation's runs are the steps.
        if job.watch.label.kind == kind or (kind == EVALUATION and job.claim < TRAINS):
            return None
        # Inside one of TensorFlow's own hooks there is no line of the user's, but the hook's label has one.
        line = users_line()
        source = line or job.watch.label.source
        if kind == EVALUATION and job.origin and line in (None, job.origin.caller.source):
            source = job.origin.caller.line_with(_EVALUATION_SETTING)
        return job.enter(job.label(kind, name, source))
    except Exception as error:
        job.fail(error)
        return None


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for job in list(_jobs.values()):
        job.disown()
    _still_open()


_sampler = Sampler(_still_open)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
