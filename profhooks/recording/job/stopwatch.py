"""Splits one thread's time, without gaps, among labels. It is given the time, and reads no clock."""

from __future__ import annotations

from collections import defaultdict
from typing import Callable, NamedTuple

from profhooks.recording.job.stacks import Place
from profhooks.trace.job_log import PROFILER, PYTHON


class Label(NamedTuple):
    """What the thread is doing. The fields are those of a `Part`."""

    kind: str
    name: str
    source: str | None = None
    activity: str = ""


BETWEEN = Label(PYTHON, "between runs")
OUR_WORK = Label(PROFILER, "profhooks")


class Lap:
    """The time from the end of one step to the end of the next."""

    __slots__ = ("samples", "secs")

    def __init__(self) -> None:
        self.secs: dict[Label, float] = defaultdict(float)
        self.samples: dict[Label, dict[Place, float]] = {}  # The time that the samples of each place stand for.

    def add_samples(self, label: Label, samples: dict[Place, float]) -> None:
        known = self.samples.setdefault(label, {})
        for place, secs in samples.items():
            known[place] = known.get(place, 0) + secs

    def move(self, secs: float, source: Label, target: Label) -> None:
        secs = min(secs, self.secs[source])
        self.secs[source] -= secs
        self.secs[target] += secs

    def relabelled(self, new_label: Callable[[Label], Label]) -> Lap:
        lap = Lap()
        for label, secs in self.secs.items():
            lap.secs[new_label(label)] += secs
        for label, samples in self.samples.items():
            lap.add_samples(new_label(label), samples)
        return lap


class Stopwatch:
    """Setting `label` renames the time since the last switch. Only samples may come from another thread."""

    def __init__(self, now_secs: float) -> None:
        self.label = BETWEEN
        self.since_secs = now_secs
        self.lap = Lap()
        self._samples: dict[Place, float] = {}  # Since the last switch.
        self._is_sampling = False
        self._overtaken: tuple[Label, dict[Place, float]] | None = None  # A switch came while one was being added.

    def switch(self, label: Label, now_secs: float) -> Label:
        """Gives the label that it leaves."""
        previous = self.label
        self.lap.secs[previous] += now_secs - self.since_secs
        if self._is_sampling and self._overtaken is None:
            self._overtaken, self._samples = (previous, self._samples), {}
        elif self._samples:
            samples, self._samples = self._samples, {}
            self.lap.add_samples(previous, samples.copy())
        self.label, self.since_secs = label, now_secs
        return previous

    def end_lap(self, now_secs: float) -> Lap:
        self.switch(self.label, now_secs)
        lap, self.lap = self.lap, Lap()
        if self._overtaken is not None:
            (label, samples), self._overtaken = self._overtaken, None
            lap.add_samples(label, samples.copy())
        return lap

    def start_sample(self) -> dict[Place, float]:
        """Gives the samples to add to. They stay with the present label, even if that is left before `end_sample`."""
        self._is_sampling = True
        return self._samples

    def end_sample(self) -> None:
        self._is_sampling = False
