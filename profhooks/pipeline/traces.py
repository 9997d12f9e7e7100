"""What a trace needs before the sinks see it, and that takes too long for the training thread."""

from __future__ import annotations

import dataclasses

from profhooks.log import WarnOnce
from profhooks.scheduling.task import TRAINING_JOBS
from profhooks.trace.devices import short_task, split_device
from profhooks.trace.trace import Trace


def complete(trace: Trace, warn_once: WarnOnce) -> bool:
    """Decodes the trace, and names its task where the environment did not. False if it is empty."""
    if not trace.table.count:
        warn_once(
            "empty",
            f"The trace of step {trace.step} came back empty: no op ran in it, or this kind of session or "
            "trace level reports no step stats.",
        )
        return False
    if trace.task is None:
        tasks = {short_task(split_device(device)[0]) for device in set(trace.table.columns.device)}
        workers = [task for task in tasks if task.partition(":")[0] in TRAINING_JOBS]
        if len(workers) == 1:
            trace.info = dataclasses.replace(trace.info, task=workers[0])
    return True
