"""Adds up laps, and turns their labels and samples into the parts of a job log."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Iterator

from profhooks.recording.job.stacks import Place
from profhooks.recording.job.stopwatch import BETWEEN, OUR_WORK, Label, Lap
from profhooks.tf_internals import Doing
from profhooks.trace import job_log
from profhooks.trace.job_log import COLD_RUNS, EVALUATION, HOOK, OTHER_RUNS, PYTHON, SESSION_SETUP, STEPS, Part

_MOST_PLACES = 512  # For each label.
_MOST_SAMPLED_PARTS = 24  # For each label.
_LEAST_MISSED_FACTOR = 1.5
_SAMPLED_KINDS = frozenset({PYTHON, STEPS, HOOK, SESSION_SETUP})
_MODEL_RUNS = (Doing.CALL, Doing.LAYERS)
_FRAMEWORK = Label(STEPS, job_log.FRAMEWORK_LOOP)
_DEVICE_WAIT = Label(STEPS, "waiting for the device", None, job_log.DEVICE_WAIT)


class _Total:
    __slots__ = ("disturbed_laps", "disturbed_secs", "laps", "secs")

    def __init__(self) -> None:
        self.secs = self.disturbed_secs = 0.0
        self.laps = self.disturbed_laps = 0

    def excess_secs(self) -> float:
        """How much longer it took in disturbed laps than in as many quiet ones."""
        quiet_laps = self.laps - self.disturbed_laps
        usual_secs = (self.secs - self.disturbed_secs) / quiet_laps if quiet_laps else self.disturbed_secs
        return max(0.0, self.disturbed_secs - usual_secs * self.disturbed_laps)


class _Seen:
    """The samples of one line."""

    __slots__ = ("long_laps", "secs", "secs_in_long_laps")

    def __init__(self) -> None:
        self.secs = self.secs_in_long_laps = self.long_laps = 0.0


class Ledger:
    def __init__(self) -> None:
        self._totals: dict[Label, _Total] = defaultdict(_Total)
        # By the label that was timed, and then by the label that a sample gives it.
        self._seen: dict[Label, dict[Label, _Seen]] = defaultdict(lambda: defaultdict(_Seen))

    def add(self, lap: Lap, long_secs: float = math.inf, is_disturbed: bool = False) -> None:
        """A label that took over `long_secs` was unusually long. `is_disturbed`: our thread competed for the GIL."""
        for label, secs in lap.secs.items():
            total = self._totals[label]
            total.secs += secs
            total.laps += 1
            if is_disturbed:
                total.disturbed_secs += secs
                total.disturbed_laps += 1
        for label, samples in lap.samples.items():
            if label.kind in _SAMPLED_KINDS:
                self._add_samples(label, samples, lap.secs[label], lap.secs[label] > long_secs)

    def _add_samples(self, label: Label, samples: dict[Place, float], label_secs: float, is_long: bool) -> None:
        evaluation = evaluation_in(samples) if is_long and label == BETWEEN else None
        known, named = self._seen[label], set()
        for place, secs in samples.items():
            line = evaluation or _label_of_sample(label, place, is_long)
            if line not in known and len(known) >= _MOST_PLACES:
                line = label
            seen = known[line]
            seen.secs += secs
            if is_long:
                seen.secs_in_long_laps += secs
                # A lap shorter than the sampling period stands for those that were missed.
                seen.long_laps += 0 if line in named else max(1.0, secs / max(label_secs, 1e-3))
                named.add(line)

    def parts(self, disturbing_secs: float = 0) -> tuple[Part, ...]:
        """What disturbed laps lost is ours, up to `disturbing_secs`, the CPU time of our own thread."""
        excess = {label: total.excess_secs() for label, total in self._totals.items() if label.kind in _SAMPLED_KINDS}
        our_share = min(1.0, disturbing_secs / sum(excess.values())) if any(excess.values()) else 0.0
        merged: dict[Label, tuple[float, int]] = {}
        pieces = [(OUR_WORK, our_share * sum(excess.values()), 1)]
        for label, total in self._totals.items():
            pieces += self._split(label, total.secs - our_share * excess.get(label, 0), total.laps)
        for label, secs, count in pieces:
            secs_so_far, count_so_far = merged.get(label, (0.0, 0))
            merged[label] = secs_so_far + secs, max(count_so_far, count)
        parts = [
            Part(label.kind, label.name, label.source, count, round(secs * 1e6), label.activity)
            for label, (secs, count) in merged.items()
        ]
        return tuple(sorted((part for part in parts if part.total_us), key=lambda part: -part.total_us))

    def _split(self, label: Label, secs: float, laps: int) -> Iterator[tuple[Label, float, int]]:
        """Shares a label's time among functions, as its samples fell. Each is named by its heaviest line."""
        lines = self._seen.get(label, {})
        sampled_secs = sum(seen.secs for seen in lines.values())
        if not sampled_secs:
            yield label, secs, laps
            return
        functions: dict[tuple[str, ...], list[Label]] = defaultdict(list)
        for line in sorted(lines, key=lambda line: -lines[line].secs):
            functions[line.kind, line.name, line.activity].append(line)
        for rank, members in enumerate(functions.values()):
            seen_secs = sum(lines[line].secs for line in members)
            is_rare = members[0][:2] != label[:2] and (
                sum(lines[line].secs_in_long_laps for line in members) > 0.8 * seen_secs
            )
            # A call that holds the GIL to the end of its lap is often missed.
            missed = secs / sampled_secs if secs > _LEAST_MISSED_FACTOR * sampled_secs else 1
            count = min(laps, round(missed * max(lines[line].long_laps for line in members))) if is_rare else laps
            yield members[0] if rank < _MOST_SAMPLED_PARTS else label, secs * seen_secs / sampled_secs, count


def evaluation_in(samples: dict[Place, float]) -> Label | None:
    """A long pause between steps that runs the model is an evaluation, with its input and its Python."""
    runs = {place: secs for place, secs in samples.items() if place.doing in _MODEL_RUNS and place.function}
    if not runs or sum(runs.values()) < 0.2 * sum(samples.values()):
        return None
    place = max(runs, key=runs.__getitem__)
    return Label(EVALUATION, place.function or "", place.source)


def is_users_time(place: Place) -> bool:
    """For a sample inside a step: whether the step itself is standing still."""
    return place.doing in (None, Doing.CONVERTING)


def _label_of_sample(label: Label, place: Place, is_long: bool) -> Label:
    doing, name, source = place.doing, place.function or label.name, place.source
    if doing is Doing.PROFILING:
        return OUR_WORK
    if doing is Doing.WAITING and label.kind != SESSION_SETUP:
        return label if label.kind == STEPS else _DEVICE_WAIT
    if doing is Doing.TRACING and label.kind != SESSION_SETUP:
        return Label(COLD_RUNS, name, source, job_log.RETRACING)
    if label.kind == HOOK:
        activity = job_log.SUMMARY if doing is Doing.SUMMARIES else label.activity
        return label._replace(source=source or label.source, activity=activity)
    if label.kind == SESSION_SETUP:
        return label if doing or not source else Label(PYTHON, name, source)
    if doing is None:
        return Label(PYTHON, name, source)
    if doing is Doing.CONVERTING:
        return Label(PYTHON, name, source, job_log.FEED)
    if doing is Doing.SUMMARIES:
        return Label(PYTHON, name, source, job_log.SUMMARY)
    # A rare wait inside the step is a stall, as it is where the iterator is in the graph.
    if doing is Doing.INPUT and not (is_long and label.kind == STEPS):
        return Label(OTHER_RUNS, name, source, job_log.INPUT)
    if doing is Doing.LOOP and label.kind != STEPS:
        return _FRAMEWORK
    is_eager = doing in (Doing.LAYERS, Doing.OPS)
    if label.kind == STEPS:
        return Label(STEPS, name, source or label.source, job_log.OPS) if is_eager and not label.activity else label
    if doing in _MODEL_RUNS:
        return Label(OTHER_RUNS, name, source)
    return Label(PYTHON, name, source, job_log.OPS if is_eager else "")
