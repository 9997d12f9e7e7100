"""Gives each op of an XPlane its allocations, frees and outputs."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict

from profhooks.trace.details import Output
from profhooks.trace.devices import LOCAL_TASK
from profhooks.trace.entries import AllocatorUse, Entry
from profhooks.trace.rows import OP
from profhooks.trace.xplane.events import Event

_ALLOCATION, _FREE = "MemoryAllocation", "MemoryDeallocation"


def events_by_allocator(events: list[Event]) -> dict[str, list[Event]]:
    found = defaultdict(list)
    for event in events:
        if event.name in (_ALLOCATION, _FREE):
            found[event.stats.get("allocator_name", "")].append(event)
    return found


def add_memory(ops: list[Entry], allocator: str, events: list[Event], step_start_us: int) -> Entry:
    """Returns a `_SOURCE` op from before the step, which holds the starting level and what no op accounts for."""
    gpu = re.match(r"GPU_(\d+)_", allocator)
    device = LOCAL_TASK + (f"/device:GPU:{gpu.group(1)}" if gpu else "/device:CPU:0")
    before_ns = min(events[0].start_ns, step_start_us * 1000) - 1000
    unowned = AllocatorUse(events[0].stats.get("bytes_allocated", 0) - _delta_bytes(events[0]))
    named: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(ops, key=lambda entry: entry.start_ns):
        named[entry.name].append(entry)
    starts_ns = {name: [entry.start_ns for entry in entries] for name, entries in named.items()}

    holders: dict[int, AllocatorUse] = {}  # By address.
    time_us, was_allocation = 0, False
    for event in events:
        is_allocation, address = event.name == _ALLOCATION, event.stats.get("addr", 0)
        # Within a microsecond frees are replayed first, so a free that follows an allocation needs a later time.
        time_us = max(event.start_ns // 1000, time_us + (was_allocation and not is_allocation))
        was_allocation = is_allocation
        if is_allocation:
            name = str(event.stats.get("tf_op", ""))
            started = bisect.bisect(starts_ns.get(name, ()), event.start_ns)
            op = named[name][started - 1] if started else None
            use = holders[address] = op.uses.setdefault(allocator, AllocatorUse()) if op else unowned
            if op and event.stats.get("region_type") == "output":
                op.outputs.append(_output(len(op.outputs), allocator, event))
        else:
            use = holders.pop(address, unowned)
        use.events.append((time_us, _delta_bytes(event)))
    return Entry(OP, "_SOURCE", "NoOp", device, before_ns, before_ns, uses={allocator: unowned})


def _delta_bytes(event: Event) -> int:
    return event.stats.get("allocation_bytes", 0) * (1 if event.name == _ALLOCATION else -1)


def _output(slot: int, allocator: str, event: Event) -> Output:
    stats = event.stats
    shape = tuple(map(int, re.findall(r"\d+", str(stats["shape"])))) if "shape" in stats else None
    sizes = stats.get("requested_bytes", 0), stats.get("allocation_bytes", 0)
    return Output(slot, stats.get("data_type", 0), shape, *sizes, allocator, address=0)
