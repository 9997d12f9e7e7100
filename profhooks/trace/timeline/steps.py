"""A timeline as the source of one or more traces."""

from __future__ import annotations

import bisect
import json
from collections import defaultdict
from typing import NamedTuple

from profhooks.trace.devices import split_device
from profhooks.trace.rows import OP
from profhooks.trace.step_stats.tracer_rows import is_host, is_stream
from profhooks.trace.table import Table
from profhooks.trace.timeline.decode import decode
from profhooks.trace.timeline.slices import Part, Slice


class TimelineStep(NamedTuple):
    """One step's share of a timeline. The file itself is mostly arrows and white space, and may hold many steps."""

    data: bytes  # The slices, as JSON.
    is_own: bool
    missed_gpu: bool
    counter_tops_bytes: dict[str, int]

    def table(self) -> Table:
        slices = list(map(Slice._make, json.loads(self.data)))
        return decode(slices, self.is_own, self.missed_gpu, self.counter_tops_bytes)


def split_steps(part: Part) -> list[TimelineStep]:
    by_task: dict[str, list[Slice]] = defaultdict(list)
    tasks = {device: split_device(device)[0] for device in {piece.device for piece in part.slices}}
    traced = {device for device in tasks if is_stream(device) or is_host(device)}
    for piece in part.slices:
        if piece.device not in traced and piece.kind == OP:
            by_task[tasks[piece.device]].append(piece)
    # Each task has its own clock, so one that took part in every step is cut by it.
    cuts_us = {task: _later_starts_us(ops) for task, ops in by_task.items()}
    most: list[int] = max(cuts_us.values(), key=len, default=[])
    cuts_us = {task: cuts for task, cuts in cuts_us.items() if len(cuts) == len(most)}
    steps: list[list[Slice]] = [[] for _ in range(len(most) + 1)]
    for piece in part.slices:
        # By its middle, as the host's row for a whole run starts before the first op.
        middle_us = piece.start_us + piece.duration_us // 2
        steps[bisect.bisect(cuts_us.get(tasks[piece.device], most), middle_us)].append(piece)
    tops = {} if most else part.counter_tops_bytes
    encoded = [json.dumps(step, ensure_ascii=False).encode(errors="replace") for step in steps]
    return [TimelineStep(data, part.is_own, part.missed_gpu, tops) for data in encoded]


def _later_starts_us(ops: list[Slice]) -> list[int]:
    """When each step after the first began.

    A step runs `_SOURCE` once on each device. A function does too, but while the op that called it is under way.
    """
    starts_us = []
    begun: set[str] = set()
    busy_until_us = -(2**63)
    for op in sorted(ops, key=lambda op: (op.start_us, op.name == "_SOURCE")):
        if op.name == "_SOURCE":
            if op.device in begun and op.start_us >= busy_until_us:
                starts_us.append(op.start_us)
                begun.clear()
            begun.add(op.device)
        else:
            busy_until_us = max(busy_until_us, op.start_us + op.duration_us)
    return starts_us
