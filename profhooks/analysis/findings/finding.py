"""A finding, and the evidence for it."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from profhooks.analysis.job.account import PartTime


class _FindingTuple(NamedTuple):
    kind: str
    message: str  # What was found, with its figures.
    advice: str  # What to try.
    ops: tuple[str, ...] = ()
    step: int | None = None  # A traced step that shows it.
    task: str | None = None
    bytes_per_step: float | None = None


class Finding(_FindingTuple):
    """Users may unpack its seven fields, so the rest are attributes only, as in `os.stat_result`."""

    source: str | None = None  # `file:line` in the user's code, where they would make the change.
    saving_share: float | None = None  # What removing the cause saves: of the loop, or with no job log of the step.

    def __new__(
        cls, *fields: Any, source: str | None = None, saving_share: float | None = None, **named: Any
    ) -> Finding:
        finding = super().__new__(cls, *fields, **named)
        vars(finding).update(source=source, saving_share=saving_share)
        return finding

    def _asdict(self) -> dict[str, Any]:
        return {**super()._asdict(), **vars(self)}

    def _replace(self, **changes: Any) -> Finding:
        return Finding(**{**self._asdict(), **changes})

    def __repr__(self) -> str:
        return f"Finding({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


class View(enum.Enum):
    """Where a reader can see a finding for themselves."""

    ONE_STEP = enum.auto()  # Among the ops of one trace.
    ALL_STEPS = enum.auto()  # In how steps or workers differ.
    MEMORY = enum.auto()  # In the memory that is kept between steps.
    JOB = enum.auto()  # In the account of a job's loop.
    START = enum.auto()  # In the account of its start-up.
    HISTORY = enum.auto()  # In the time of each of its steps.


class Diagnosis(NamedTuple):
    """A finding, with where its evidence lies."""

    finding: Finding
    view: View
    trace_index: int | None  # The trace that shows it best, as an index in `Facts.symptoms`.
    job_id: str | None = None
    may_be_the_work: bool = False  # Little of that time may be waste, so it gives way to a cause that surely is.
    parts: tuple[PartTime, ...] = ()  # Those of the job's account that it explains.
