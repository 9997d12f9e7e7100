"""Times each hook and Keras callback, through a stand-in in TensorFlow's list. The user's objects are not changed."""

from __future__ import annotations

from typing import Any, Callable

from profhooks.recording.job.job import Job, Origin
from profhooks.recording.job.stopwatch import Label
from profhooks.trace import job_log
from profhooks.trace.source import is_users_file

SUMMARY_SETTING = r"save_summar(y|ies)_(steps|secs)|SummarySaverHook\("
# TensorFlow makes these hooks itself, from a setting.
_SETTINGS = {
    "CheckpointSaverHook": r"|save_checkpoints?_(steps|secs)",
    "SummarySaverHook": "|" + SUMMARY_SETTING,
    "StepCounterHook": r"|log_step_count_steps",
    "ProgbarLogger": r"|verbose",
}
_WRITING_SUMMARIES = {"SummarySaverHook", "TensorBoard"}


class TimedHook:
    """Equal to its hook, since TensorFlow keeps each hook's fetches under that hook."""

    def __init__(self, base: type, methods: tuple[str, ...], job: Job, origin: Origin, hook: Any) -> None:
        self.hook = hook
        users = hook
        while isinstance(users, TimedHook):  # Another job's.
            users = users.hook
        for name in methods:
            method = getattr(hook, name)
            # Keras's `on_train_batch_end` only calls `on_batch_end`, unless it is overridden.
            own = [each for each in (name, name.replace("train_batch", "batch")) if _overrides(users, base, each)]
            setattr(self, name, _timed(method, _label(users, own[0], job, origin), job) if own else method)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.hook, name)

    def __hash__(self) -> int:
        return hash(self.hook)

    def __eq__(self, other: object) -> bool:
        return self.hook == other


def _overrides(hook: Any, base: type, name: str) -> bool:
    method = getattr(hook, name, None)
    return getattr(method, "__func__", method) is not getattr(base, name, None)


def _label(hook: Any, name: str, job: Job, origin: Origin) -> Label:
    class_name, code = type(hook).__name__, getattr(getattr(hook, name), "__code__", None)
    if code is not None and is_users_file(code.co_filename):
        source: str | None = f"{code.co_filename}:{code.co_firstlineno}"
    else:
        source = origin.caller.line_with(rf"\b{class_name}\({_SETTINGS.get(class_name, '')}")
    activity = job_log.SUMMARY if class_name in _WRITING_SUMMARIES else ""
    return job.label(job_log.HOOK, f"{class_name}.{name}", source, activity)


def _timed(method: Callable[..., Any], label: Label, job: Job) -> Callable[..., Any]:
    def timed_hook(*arguments: Any, **keywords: Any) -> Any:  # `stacks` knows it by this name.
        outer = job.enter(label)
        try:
            return method(*arguments, **keywords)
        finally:
            job.leave(outer)

    return timed_hook
