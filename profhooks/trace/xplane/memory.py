"""Gives each op of an XPlane its allocations, frees and outputs."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict

from profhooks.trace.details import Output
from profhooks.trace.devices import LOCAL_TASK
from profhooks.trace.entries import AllocatorUse, Entry
from profhooks.trace.rows import HOLDER_TYPE, OP, OTHER
from profhooks.trace.xplane.events import Event

ALLOCATION = "MemoryAllocation"
MEMORY_EVENTS = (ALLOCATION, "MemoryDeallocation")

_GPU_ALLOCATOR = re.compile(r"GPU_(\d{1,9})_")


def events_by_allocator(events: list[Event]) -> dict[str, list[Event]]:
    found = defaultdict(list)
    for event in events:
        if event.name in MEMORY_EVENTS:
            found[_allocator(event)].append(event)
    return found


def allocator_gpu(event: Event) -> int | None:
    """The number that TensorFlow gives the GPU whose memory `event` is about."""
    match = _GPU_ALLOCATOR.match(_allocator(event))
    return int(match.group(1)) if match else None


def add_memory(ops: list[Entry], allocator: str, events: list[Event], span_ns: tuple[int, int]) -> list[Entry]:
    """Returns further rows: a `_SOURCE` op that holds the starting level, and a holder where an op has no row."""
    gpu = allocator_gpu(events[0])
    device = LOCAL_TASK + ("/device:CPU:0" if gpu is None else f"/device:GPU:{gpu}")
    before_ns = min(events[0].start_ns, span_ns[0] // 1000 * 1000) - 1000
    older = AllocatorUse(events[0].stats.get("bytes_allocated", 0) - _delta_bytes(events[0]))
    names = {event.stats.get("tf_op") for event in events}
    owners = _Owners([op for op in ops if op.name in names], device, span_ns)

    uses: dict[object, AllocatorUse] = {}  # By address.
    time_us, was_allocation = 0, False
    for event in events:
        is_allocation, address = event.name == ALLOCATION, event.stats.get("addr", 0)
        # Within a microsecond frees are replayed first, so a free that follows an allocation needs a later time.
        time_us = max(event.start_ns // 1000, time_us + (was_allocation and not is_allocation))
        was_allocation = is_allocation
        if is_allocation:
            owner = owners.of(event)
            use = uses[address] = owner.uses.setdefault(allocator, AllocatorUse())
            if event.stats.get("region_type") == "output":
                owner.outputs.append(_output(len(owner.outputs), allocator, event))
        else:
            use = uses.pop(address, older)
        use.events.append((time_us, _delta_bytes(event)))
    return [Entry(OP, "_SOURCE", "NoOp", device, before_ns, before_ns, uses={allocator: older}), *owners.holders]


class _Owners:
    """Finds the row that made an allocation."""

    def __init__(self, ops: list[Entry], device: str, span_ns: tuple[int, int]) -> None:
        self._device, self._span_ns = device, span_ns
        self._named: dict[str, list[Entry]] = defaultdict(list)
        for op in sorted(ops, key=lambda op: op.start_ns):
            self._named[op.name].append(op)
        self._starts_ns = {name: [op.start_ns for op in runs] for name, runs in self._named.items()}
        self._latest_holder: dict[str, Entry] = {}  # By thread.
        self.holders: list[Entry] = []

    def of(self, event: Event) -> Entry:
        name = str(event.stats.get("tf_op", "")).replace("(null)", "") or "(outside any op)"
        if event.line.startswith("tf_data"):
            name = f"tf.data/{name}"
        started = bisect.bisect(self._starts_ns.get(name, ()), event.start_ns)
        if started and "planned_for" not in event.stats:  # XLA takes an op's memory before the op runs.
            return self._named[name][started - 1]
        holder = self._latest_holder.get(event.line)
        if holder is None or holder.name != name or holder.outputs:
            at_ns = min(max(event.start_ns, self._span_ns[0]), self._span_ns[1])
            holder = Entry(OTHER, name, HOLDER_TYPE, self._device, at_ns, at_ns, thread=event.line)
            holder.description = str(event.stats.get("planned_for", ""))
            self._latest_holder[event.line] = holder
            self.holders.append(holder)
        return holder


def _allocator(event: Event) -> str:
    # Builds for Windows overwrite the first byte of a short text.
    return str(event.stats.get("allocator_name", "")).replace("\0PU", "GPU").replace("\0pu_host", "gpu_host")


def _delta_bytes(event: Event) -> int:
    return event.stats.get("allocation_bytes", 0) * (1 if event.name == ALLOCATION else -1)


def _output(slot: int, allocator: str, event: Event) -> Output:
    stats, text = event.stats, str(event.stats.get("shape", ""))
    # Those builds also cut a shape at its first comma.
    shape = tuple(map(int, re.findall(r"\d+", text))) if text.endswith("]") else None
    sizes = stats.get("requested_bytes", 0), stats.get("allocation_bytes", 0)
    return Output(slot, stats.get("data_type", 0), shape, *sizes, allocator, address=0)
