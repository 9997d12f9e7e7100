"""Finds memory that grows steadily from step to step."""

from __future__ import annotations

import statistics
from collections import defaultdict
from typing import Iterable, NamedTuple

from profhooks.analysis.memory.peaks import Holder, allocator_peaks, holders
from profhooks.analysis.memory.replay import replays
from profhooks.analysis.result import Finding
from profhooks.trace.trace import Trace
from profhooks.units import format_bytes

PROCESS = "the process's resident set"
_SEGMENTS = 4
# Below these, a rise is as likely to be rounding in the allocator, or the heap settling.
_LEAST_ALLOCATOR_GROWTH_BYTES = 2**14
_LEAST_PROCESS_GROWTH_BYTES = 2**24


class MemorySample(NamedTuple):
    series: tuple  # Samples of one series are compared. Its first item names what was measured.
    task: str | None
    step: int
    bytes: int
    never_freed: tuple[Holder, ...] | None = None  # None where no trace could tell.


def samples_of(trace: Trace) -> list[MemorySample]:
    if trace.step is None:
        return []
    samples = []
    untold: list[Holder] = []
    for peak, replay in zip(allocator_peaks(trace), replays(trace)):
        kept = tuple(holders(trace, replay, len(replay.owners) - 1, 3))
        level = peak.resident_bytes
        if level is None:
            # A variable that grows shows as an ever larger allocation that outlives the step.
            level = sum(holder.bytes for holder in kept)
            untold += kept
        samples.append(MemorySample((peak.label, trace.fetches), trace.task, trace.step, level, kept))
    if untold and trace.info.rss_bytes is not None:
        samples.append(
            MemorySample((PROCESS, trace.fetches), trace.task, trace.step, trace.info.rss_bytes, tuple(untold))
        )
    return samples


def polled_samples(record: dict) -> list[MemorySample]:
    """From one record of `MemoryStatsHook`."""
    levels = {device["name"]: device["bytes_in_use"] for device in record["devices"]}
    levels[PROCESS] = record["rss_bytes"]
    return [
        MemorySample((name, record["session"]), record["task"], record["step"], level)
        for name, level in levels.items()
        if level is not None
    ]


def find_growth(samples: Iterable[MemorySample]) -> list[Finding]:
    series: dict[tuple, dict[int, MemorySample]] = defaultdict(dict)
    for sample in samples:
        series[sample.series, sample.task].setdefault(sample.step, sample)
    found: dict[str | None, list[tuple[bool, Finding]]] = defaultdict(list)
    for (key, task), by_step in series.items():
        finding = _growth([by_step[step] for step in sorted(by_step)])
        if finding:
            found[task].append((key[0] == PROCESS, finding))
    # One leak shows in several series. Report each task's most telling one.
    return [
        min(findings, key=lambda pair: (not pair[1].ops, pair[0], -(pair[1].bytes_per_step or 0)))[1]
        for findings in found.values()
    ]


def _growth(samples: list[MemorySample]) -> Finding | None:
    if len(samples) < _SEGMENTS:
        return None
    # The first quarter is warm-up. After it, each segment's low point must rise at a like rate.
    samples = samples[min(len(samples) // 4, len(samples) - _SEGMENTS) :]
    edges = [len(samples) * part // _SEGMENTS for part in range(_SEGMENTS + 1)]
    lows = [min(samples[start:end], key=lambda sample: sample.bytes) for start, end in zip(edges, edges[1:])]
    rates = [(b.bytes - a.bytes) / (b.step - a.step) for a, b in zip(lows, lows[1:])]
    first, last = lows[0], lows[-1]
    name = first.series[0]
    rate = (last.bytes - first.bytes) / (last.step - first.step)
    least_bytes = _LEAST_PROCESS_GROWTH_BYTES if name == PROCESS else _LEAST_ALLOCATOR_GROWTH_BYTES
    if last.bytes - first.bytes < least_bytes or min(rates) < rate / 2:
        return None
    op = _leaking_op(samples, rate)
    if name == PROCESS and first.never_freed is not None and op is None:
        return None  # Tracing itself moves the resident set, so it needs an op to bear it out.
    message = (
        f"Memory in {name}{' of ' + first.task if first.task else ''} grows by {format_bytes(rate)} a step "
        f"({rate:,.0f} bytes), from step {samples[0].step} to {samples[-1].step}."
    )
    if op:
        message += f" What {op} allocates is never freed."
    advice = (
        "Look for a queue, table or variable that gains an element each step, results kept in a Python list, "
        "or ops added to the graph inside the loop (graph.finalize() exposes those)."
    )
    return Finding("memory_growth", message, advice, (op,) if op else (), samples[-1].step, first.task, rate)


def _leaking_op(samples: list[MemorySample], rate: float) -> str | None:
    """The op that keeps, in most traces, the amount closest to the growth of one step."""
    kept: dict[str, list[int]] = defaultdict(list)
    for sample in samples:
        for holder in sample.never_freed or ():
            kept[holder.op].append(holder.bytes)
    misfits = {}
    for op, sizes in kept.items():
        if len(sizes) * 2 > len(samples):
            # It keeps one step's growth, or it replaces a buffer with one that much larger.
            amounts = (statistics.median(sizes), (sizes[-1] - sizes[0]) / (samples[-1].step - samples[0].step))
            misfits[op] = min(max(amount / rate, rate / amount) for amount in amounts if amount > 0)
    return min((op for op in misfits if misfits[op] <= 3), key=misfits.__getitem__, default=None)
