"""Finds memory that grows steadily from step to step."""

from __future__ import annotations

import statistics
from collections import defaultdict
from typing import Iterable, NamedTuple

from profhooks.analysis.memory.dataset_cache import Cache, filling_cache
from profhooks.analysis.memory.peaks import OUTSIDE_ANY_OP, Holder, allocator_peaks, holders
from profhooks.analysis.memory.replay import replays
from profhooks.analysis.structure import sources_of
from profhooks.trace.records import MemoryStats
from profhooks.trace.trace import Trace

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
    sources: dict[str, str | None] | None = None  # The lines that made those ops.
    cache: Cache | None = None


class Growth(NamedTuple):
    measured: str  # An allocator, a device or `PROCESS`.
    task: str | None
    first_step: int
    last_step: int
    bytes_per_step: float
    op: str | None  # The op whose allocations account for it.
    source: str | None
    is_cache: bool = False  # A dataset's `cache()` holds it.


def samples_of(trace: Trace) -> list[MemorySample]:
    if trace.step is None:
        return []
    samples, cache = [], filling_cache(trace)
    sources: dict[str, str | None] = {}
    kept_without_level: list[Holder] = []
    for peak, replay in zip(allocator_peaks(trace), replays(trace)):
        kept = tuple(holders(trace, replay, len(replay.owners) - 1, 3))
        sources.update(sources_of((holder.op for holder in kept), trace.graph_info))
        level = peak.resident_bytes
        if level is None:
            # A variable that grows shows as an ever larger allocation that outlives the step.
            level = sum(holder.bytes for holder in kept)
            kept_without_level += kept
        samples.append(MemorySample((peak.label, trace.fetches), trace.task, trace.step, level, kept, sources, cache))
    if (kept_without_level or cache) and trace.info.rss_bytes is not None:
        samples.append(
            MemorySample(
                (PROCESS, trace.fetches),
                trace.task,
                trace.step,
                trace.info.rss_bytes,
                tuple(kept_without_level),
                sources,
                cache,
            )
        )
    return samples


def polled_samples(record: MemoryStats) -> list[MemorySample]:
    """From one record of `MemoryStatsHook`."""
    levels = {device.name: device.bytes_in_use for device in record.devices}
    levels[PROCESS] = record.rss_bytes
    return [
        MemorySample((name, record.session), record.task, record.step, level)
        for name, level in levels.items()
        if level is not None
    ]


def steady_growth(samples: Iterable[MemorySample]) -> list[Growth]:
    """At most one for each task."""
    series: dict[tuple, dict[int, MemorySample]] = defaultdict(dict)
    for sample in samples:
        series[sample.series, sample.task].setdefault(sample.step, sample)
    by_task: dict[str | None, list[Growth]] = defaultdict(list)
    for by_step in series.values():
        growth = _growth([by_step[step] for step in sorted(by_step)])
        if growth:
            by_task[growth.task].append(growth)
    # One leak shows in several series. Prefer one with a cause, then an allocator to the process, then the fastest.
    return [
        min(
            found,
            key=lambda growth: (not (growth.op or growth.is_cache), growth.measured == PROCESS, -growth.bytes_per_step),
        )
        for found in by_task.values()
    ]


def _growth(samples: list[MemorySample]) -> Growth | None:
    if len(samples) < _SEGMENTS:
        return None
    # The first quarter is warm-up. After it, the lowest level of each segment must keep rising steadily.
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
    caches = [sample.cache for sample in samples[len(samples) // 2 :] if sample.cache]
    if caches and caches[-1].may_explain(rate) and (op in (None, OUTSIDE_ANY_OP) or str(op).startswith("tf.data/")):
        source = next(filter(None, (cache.source for cache in caches)), None)
        return Growth(name, first.task, samples[0].step, samples[-1].step, rate, None, source, is_cache=True)
    if name == PROCESS and first.never_freed is not None and op is None:
        return None  # Tracing itself enlarges the process, so in traces this counts only if it has a cause.
    sources = (sample.sources[op] for sample in samples if op and sample.sources and op in sample.sources)
    return Growth(name, first.task, samples[0].step, samples[-1].step, rate, op, next(sources, None))


def _leaking_op(samples: list[MemorySample], rate: float) -> str | None:
    """The op that keeps, in most traces, the amount closest to the growth of one step."""
    kept: dict[str, list[int]] = defaultdict(list)
    for sample in samples:
        for holder in sample.never_freed or ():
            kept[holder.op].append(holder.bytes)
    misfits = {}
    for op, sizes in kept.items():
        if len(sizes) * 2 > len(samples):
            # A leaking op either keeps one step's growth each time, or replaces a buffer with one that much larger.
            amounts = (statistics.median(sizes), (sizes[-1] - sizes[0]) / (samples[-1].step - samples[0].step))
            misfits[op] = min(max(amount / rate, rate / amount) for amount in amounts if amount > 0)
    return min((op for op in misfits if misfits[op] <= 3), key=misfits.__getitem__, default=None)
