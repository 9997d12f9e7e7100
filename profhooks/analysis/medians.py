"""Exact medians by name over many traces, at a few bytes for each name in each trace."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

import numpy as np

_CELLS_AT_ONCE = 2**18


class TypicalTime(NamedTuple):
    name: str
    median_us: float
    lowest_us: int
    highest_us: int


class Medians:
    """A name that is missing from a trace counts as 0 in it. Names stay in the order in which they were first seen."""

    def __init__(self) -> None:
        self._columns: dict[str, int] = {}
        self._rows: list[np.ndarray] = []

    def add(self, amounts: Iterable[tuple[str, int | None]]) -> None:
        """Of one trace. Amounts of the same name add up, and unknown ones are left out."""
        columns = self._columns
        known = [pair for pair in amounts if pair[1] is not None]
        indexes = [columns.setdefault(name, len(columns)) for name, _ in known]
        row = np.zeros(len(columns), dtype=np.int64)
        np.add.at(row, indexes, np.array([amount for _, amount in known], dtype=np.int64))
        self._rows.append(row.astype(np.min_scalar_type(-1 - int(np.abs(row).max(initial=0)))))

    def by_name(self) -> dict[str, float]:
        return dict(zip(self._columns, self._figures()[0]))

    def largest_first(self) -> tuple[TypicalTime, ...]:
        rows = map(TypicalTime, self._columns, *self._figures())
        return tuple(sorted(rows, key=lambda row: -row.median_us))

    def _figures(self) -> tuple[list[float], list[int], list[int]]:
        medians, lowest, highest = [], [], []
        middle, is_odd = divmod(len(self._rows), 2)
        for block in self._sorted_blocks():
            medians += (block[middle] if is_odd else (block[middle - 1] + block[middle]) / 2).tolist()
            lowest += block[0].tolist()
            highest += block[-1].tolist()
        return medians, lowest, highest

    def _sorted_blocks(self) -> Iterator[np.ndarray]:
        """A few columns at a time, since a copy of all would take more memory than the rows do."""
        width = max(1, _CELLS_AT_ONCE // (len(self._rows) or 1))
        for start in range(0, len(self._columns), width):
            block = np.zeros((len(self._rows), min(width, len(self._columns) - start)), dtype=np.int64)
            for cells, row in zip(block, self._rows):
                part = row[start : start + width]
                cells[: len(part)] = part
            block.sort(axis=0)
            yield block
