from __future__ import annotations

from typing import Generic, TypeVar

T = TypeVar("T")


class EvenSample(Generic[T]):
    """All items at first, and then an evenly spaced sample of them. It always holds the first and the latest."""

    def __init__(self, most: int) -> None:
        self.count = 0
        self._most = most
        self._stride = 1
        self._spaced: list[T] = []
        self._latest: list[T] = []

    def add(self, item: T) -> None:
        self._latest = [item]
        if self.count % self._stride == 0:
            self._spaced.append(item)
        if len(self._spaced) > self._most:
            self._spaced, self._stride = self._spaced[::2], self._stride * 2
        self.count += 1

    def items(self) -> list[T]:
        return self._spaced + [item for item in self._latest if item is not self._spaced[-1]]
