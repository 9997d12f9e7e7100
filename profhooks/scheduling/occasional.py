"""Tells a train op's ordinary runs from those that carry occasional work, such as summaries."""

from __future__ import annotations

from collections import Counter, deque

_WINDOW = 16


class RecentFetches:
    """What a train op's latest runs fetched, by name."""

    def __init__(self) -> None:
        self._runs: deque[frozenset[str]] = deque(maxlen=_WINDOW)
        self.add = self._runs.append

    def occasional(self) -> tuple[str, ...]:
        """What the latest run fetches and most runs do not. Nothing, if no run does without such extras."""
        runs = self._runs.copy()
        counts = Counter(name for fetched in runs for name in fetched)
        usual = {name for name, count in counts.items() if 2 * count > len(runs)}
        return tuple(sorted(runs[-1] - usual)) if any(fetched <= usual for fetched in runs) else ()
