"""A finding, and the evidence for it."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Finding(NamedTuple):
    """Users get this tuple, so its fields keep their names and order."""

    kind: str
    message: str  # What was found, with its figures.
    advice: str  # What to try.
    ops: tuple[str, ...] = ()
    step: int | None = None  # A traced step that shows it.
    task: str | None = None
    bytes_per_step: float | None = None
    source: str | None = None  # `file:line` in the user's code, where they would make the change.
    saving_share: float | None = None  # What removing the cause saves: of the loop, or with no job log of the step.


class View(enum.Enum):
    """Where a reader can see a finding for themselves."""

    ONE_STEP = enum.auto()  # Among the ops of one trace.
    ALL_STEPS = enum.auto()  # In how steps or workers differ.
    JOB = enum.auto()  # In the account of a job.


class Diagnosis(NamedTuple):
    """A finding, with where its evidence lies."""

    finding: Finding
    view: View
    trace_index: int | None  # The trace that shows it best, as an index in `Facts.symptoms`.
    job_id: str | None = None
