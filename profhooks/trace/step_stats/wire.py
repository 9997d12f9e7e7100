"""Reads many serialised protobuf messages at once, a field of all of them in each step.

The protobuf library makes a Python call for every field of every node, which on TensorFlow 1.15 takes longer than
all four sinks may. This reads only what the library itself serialised: valid, with fields in order of number.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

_VARINT, _SIZED = 0, 2  # Wire types. Traces have no other in the messages that are read here.
_LOWEST_BITS = 0x0101010101010101
_HIGHEST_BITS = ~0x7F7F7F7F7F7F7F7F
# Below this many messages, a loop in Python is faster than a step in NumPy.
_FEWEST_IN_STEP = 100


class Messages:
    """Messages of one type, which lie between `starts` and `ends` in `data`. Fields up to `last_field` are read."""

    def __init__(self, data: bytes, starts: np.ndarray, ends: np.ndarray, last_field: int) -> None:
        self._data, self._starts, self._ends = data, starts, ends
        self._bytes = np.frombuffer(data, dtype=np.uint8)
        self._words: np.ndarray = np.ndarray((len(data) - 7,), dtype="<i8", buffer=data, strides=(1,))
        # For each field found: its message, its tag, its number or size, and where its content starts.
        self._owners, self._tags, self._values, self._bodies = map(np.concatenate, zip(*self._read_fields(last_field)))
        self._text_spans: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @classmethod
    def of(cls, data: bytes, last_field: int) -> Messages:
        """`data` as one message."""
        # Numbers are read eight bytes at a time, so the last needs room behind it.
        return cls(data + bytes(8), np.array([0]), np.array([len(data)]), last_field)

    def __len__(self) -> int:
        return len(self._starts)

    def serialized(self, index: int) -> bytes:
        return self._data[self._starts[index] : self._ends[index]]

    def numbers(self, field: int) -> np.ndarray:
        """Each message's value of an integer field."""
        return self._spread(self._values, field << 3 | _VARINT)

    def texts(self, field: int, indexes: np.ndarray | slice = slice(None)) -> list[str]:
        """The value of a string field in the messages at `indexes`."""
        if field not in self._text_spans:
            starts = self._spread(self._bodies, field << 3 | _SIZED)
            self._text_spans[field] = starts, starts + self._spread(self._values, field << 3 | _SIZED)
        data, (starts, ends) = self._data, self._text_spans[field]
        return [data[start:end].decode() for start, end in zip(starts[indexes].tolist(), ends[indexes].tolist())]

    def nested(self, field: int, last_field: int) -> tuple[np.ndarray, Messages]:
        """The messages in a field, in order, and before that the index of each one's owner."""
        found = np.flatnonzero(self._tags == field << 3 | _SIZED)
        found = found[np.argsort(self._bodies[found], kind="stable")]
        starts = self._bodies[found]
        return self._owners[found], Messages(self._data, starts, starts + self._values[found], last_field)

    def _spread(self, values: np.ndarray, tag: int) -> np.ndarray:
        found = np.flatnonzero(self._tags == tag)
        column = np.zeros(len(self), dtype=np.int64)
        column[self._owners[found]] = values[found]
        return column

    def _read_fields(self, last_field: int) -> list[tuple[np.ndarray, ...]]:
        wanted_tags = _wanted_tags(last_field)
        is_wanted = np.frombuffer(wanted_tags, dtype=bool)
        steps: list[tuple[np.ndarray, ...]] = []
        owners, positions = np.arange(len(self)), self._starts
        while True:
            tags = self._bytes[positions]
            goes_on = is_wanted[tags] & (positions < self._ends[owners])
            if not goes_on.all():
                owners, positions, tags = owners[goes_on], positions[goes_on], tags[goes_on]
            if len(owners) < _FEWEST_IN_STEP:
                break
            values, bodies = self._varints(positions + 1)
            steps.append((owners, tags, values, bodies))
            positions = bodies + values * (tags & 7 == _SIZED)
        rests = [_field_starts(self._data, *span, wanted_tags) for span in zip(positions, self._ends[owners])]
        positions = np.fromiter(itertools.chain.from_iterable(rests), dtype=np.int64)
        owners = np.repeat(owners, np.array([len(rest) for rest in rests], dtype=np.int64))
        return [*steps, (owners, self._bytes[positions], *self._varints(positions + 1))]

    def _varints(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers at `positions`, and where each ends. A byte holds seven bits, and a flag that more follow."""
        firsts = self._bytes[positions]
        if firsts.max(initial=0) < 0x80:
            return firsts.astype(np.int64), positions + 1
        words = self._words[positions]
        stops = ~words & _HIGHEST_BITS
        own_bits = stops ^ (stops - 1)
        ends = positions + ((own_bits & _LOWEST_BITS) * _LOWEST_BITS >> 56)
        words &= own_bits
        words = words & 0x007F007F007F007F | (words & 0x7F007F007F007F00) >> 1
        words = words & 0x00003FFF00003FFF | (words & 0x3FFF00003FFF0000) >> 2
        words = words & 0x000000000FFFFFFF | (words & 0x0FFFFFFF00000000) >> 4
        longer = np.flatnonzero(stops == 0)
        if len(longer):
            rests, ends[longer] = self._varints(ends[longer])
            words[longer] |= rests << 56
        return words, ends


def without_first_field(data: bytes) -> bytes:
    """The message without its field number 1."""
    starts = _field_starts(data, 0, len(data), _wanted_tags(15))
    return data[next((start for start in starts if data[start] >> 3 > 1), len(data)) :]


@functools.lru_cache(maxsize=None)
def _wanted_tags(last_field: int) -> bytes:
    """A flag for each first byte of a tag. Fields up to 15 have no second."""
    return bytes(tag >> 3 <= last_field and tag & 7 in (_VARINT, _SIZED) for tag in range(256))


def _field_starts(data: bytes, start: int, end: int, wanted_tags: bytes) -> list[int]:
    starts = []
    position, end = int(start), int(end)
    while position < end and wanted_tags[data[position]]:
        starts.append(position)
        is_sized, value, shift = data[position] & _SIZED, data[position + 1], 7
        position += 2
        while data[position - 1] > 0x7F:
            value += (data[position] - 1) << shift  # The 1 takes off the flag of the byte before.
            position, shift = position + 1, shift + 7
        if is_sized:
            position += value
    return starts
