"""A figure before and after, and whether the difference is more than noise."""

from __future__ import annotations

import bisect
import math
import statistics
from typing import NamedTuple

from profhooks.analysis.groups import spread_of

LEAST_TRACES = 3
INCREASE, DECREASE, NOISE, TOO_FEW, UNKNOWN = "increase", "decrease", "within noise", "too few traces", "unknown"
TOO_FEW_STEPS = "too few steps"
STANDARD_ERRORS = 3
_CLEAR_RATIO = 2
_RANK_Z = 2.33  # Chance alone gets this far in one direction once in 100 times.


class Change(NamedTuple):
    name: str
    old: float | None
    new: float | None
    increase_pct: float | None
    verdict: str

    @property
    def is_judged(self) -> bool:
        return self.verdict in (INCREASE, DECREASE, NOISE)


def change_of_medians(name: str, old: list[int], new: list[int], clear_share: float) -> Change:
    """`clear_share` is the relative change that counts even with too few traces."""
    if not old or not new or not statistics.median(old):
        before, after = (statistics.median(side) if side else None for side in (old, new))
        return Change(name, before, after, None, UNKNOWN)
    before, after = statistics.median(old), statistics.median(new)
    share = after / before - 1
    direction = INCREASE if share > 0 else DECREASE
    if min(len(old), len(new)) < LEAST_TRACES:
        verdict = direction if abs(share) > clear_share else TOO_FEW
    else:
        is_real = _is_above(new, old) if share > 0 else _is_above(old, new)
        verdict = direction if share and is_real else NOISE
    return Change(name, before, after, 100 * share, verdict)


def _is_above(higher: list[int], lower: list[int]) -> bool:
    if _rank_z(higher, lower) > _RANK_Z:
        return True
    # Ranks cannot decide with a handful of values, or with an outlier among few. A wide gap can.
    high, low = spread_of(higher), spread_of(lower)
    noise = STANDARD_ERRORS * math.hypot(_error_of_median(higher), _error_of_median(lower))
    is_wide = high.median - low.median > noise or high.median > _CLEAR_RATIO * low.median
    return is_wide and high.lower_quartile > low.upper_quartile


def _rank_z(higher: list[int], lower: list[int]) -> float:
    """Mann and Whitney's U, in standard deviations above chance, with the continuity correction."""
    ordered, pairs = sorted(lower), len(higher) * len(lower)
    wins = sum(bisect.bisect_left(ordered, value) + bisect.bisect_right(ordered, value) for value in higher) / 2
    return (wins - pairs / 2 - 0.5) / math.sqrt(pairs * (len(higher) + len(lower) + 1) / 12)


def _error_of_median(values: list[int]) -> float:
    """The standard error of the median, from the median absolute deviation, which outliers do not move.

    For normal noise, 1.4826 turns that into a standard deviation, and a median's error is 1.2533 times a mean's.
    The last factor widens the error for small samples.
    """
    middle, count = statistics.median(values), len(values)
    deviation = 1.4826 * statistics.median(abs(value - middle) for value in values)
    return 1.2533 * deviation / math.sqrt(count) * count / (count - 2)
