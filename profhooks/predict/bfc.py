"""A model of TensorFlow's best-fit-with-coalescing allocator, to tell which chunk each request is given."""

from __future__ import annotations

import bisect
import math
from typing import Sequence

_ROUNDING_BYTES = 256
_MOST_WASTED_BYTES = 128 * 2**20
_FIRST_REGION_BYTES = 2 * 2**20
# By default a GPU's memory is taken as one region. Its size does not matter while it is ample.
_WHOLE_DEVICE_BYTES = 2**50
# The first steps add regions, which changes the chunks of the next.
_STEPS_TO_SETTLE = 4


class Allocator:
    """It has no limit: when no free chunk is large enough, it adds a region of twice the last one's size."""

    def __init__(self, first_region_bytes: int = _FIRST_REGION_BYTES) -> None:
        self.chunk_bytes: dict[int, int] = {}  # By address, whether in use or free.
        self._free: list[tuple[int, int]] = []  # Sizes and addresses, sorted.
        self._free_starts: set[int] = set()
        self._free_by_end: dict[int, int] = {}
        self._region_bytes = first_region_bytes
        self._region_address = 0

    def allocate(self, requested_bytes: float) -> int:
        """Gives the address of the smallest free chunk that is large enough."""
        wanted = max(1, math.ceil(requested_bytes / _ROUNDING_BYTES)) * _ROUNDING_BYTES
        if not self._free or self._free[-1][0] < wanted:
            self._add_region(wanted)
        size, address = self._free[bisect.bisect_left(self._free, (wanted, 0))]
        self._take(address)
        is_split = size >= 2 * wanted or size - wanted >= _MOST_WASTED_BYTES
        if is_split:
            self._put(address + wanted, size - wanted)
        self.chunk_bytes[address] = wanted if is_split else size
        return address

    def free(self, address: int) -> None:
        end = address + self.chunk_bytes.pop(address)
        if end in self._free_starts:
            end += self._take(end)
        if address in self._free_by_end:
            address = self._free_by_end[address]
            self._take(address)
        self._put(address, end - address)

    def _add_region(self, wanted: int) -> None:
        size = self._region_bytes
        while size < wanted:
            size *= 2
        # A size that had to be raised for this request is used once more.
        self._region_bytes = size if size > self._region_bytes else 2 * size
        self._put(self._region_address, size)
        self._region_address += size + _ROUNDING_BYTES  # The gap keeps chunks of two regions from merging.

    def _put(self, address: int, size: int) -> None:
        self.chunk_bytes[address] = size
        bisect.insort(self._free, (size, address))
        self._free_starts.add(address)
        self._free_by_end[address + size] = address

    def _take(self, address: int) -> int:
        size = self.chunk_bytes.pop(address)
        del self._free[bisect.bisect_left(self._free, (size, address))]
        self._free_starts.remove(address)
        del self._free_by_end[address + size]
        return size


def warm_chunks(
    resident_bytes: Sequence[float], requests_bytes: Sequence[float], frees: Sequence[int | None], is_gpu: bool
) -> list[float]:
    """A warm step's events, with each request replaced by its chunk.

    Args:
        resident_bytes: The buffers that are allocated before the first step.
        requests_bytes: Each event's size, negative for a free. One that frees an older buffer is left as it is.
        frees: For each event, the event whose allocation it frees.
    """
    allocator = Allocator(_WHOLE_DEVICE_BYTES) if is_gpu else Allocator()
    for size in resident_bytes:
        allocator.allocate(size)
    chunks = list(requests_bytes)
    for _ in range(_STEPS_TO_SETTLE):
        addresses: dict[int, int] = {}
        for event, (size, freed) in enumerate(zip(requests_bytes, frees)):
            if size > 0:
                addresses[event] = allocator.allocate(size)
                chunks[event] = allocator.chunk_bytes[addresses[event]]
            elif freed in addresses:
                allocator.free(addresses.pop(freed))
                chunks[event] = -chunks[freed]
        for address in addresses.values():
            allocator.free(address)
    return chunks
