"""An XPlane file as the source of one or more traces."""

from __future__ import annotations

import re
from typing import NamedTuple

from profhooks.trace.table import Table
from profhooks.trace.xplane.decode import decode
from profhooks.trace.xplane.events import read_events, starting_within

_START = re.compile(
    rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f](\x08[\x80-\xff]{0,9}[\x00-\x7f])?\x12.(/host:|/device:|Task Env)", re.S
)


class XPlaneStep(NamedTuple):
    """A profile's bytes, and the part of it that is one step."""

    data: bytes
    span_ns: tuple[int, int] | None = None  # None for all of it.
    decoded: Table | None = None  # Kept where steps share a file, so that it is not parsed again for each.

    def table(self) -> Table:
        if self.decoded is not None:
            return self.decoded
        events = read_events(self.data)
        return decode(starting_within(events, self.span_ns) if self.span_ns else events)


def is_xplane(head: bytes) -> bool:
    return _START.match(head) is not None


def split_steps(data: bytes) -> list[tuple[int | None, XPlaneStep]]:
    """Each marked step in which an op ran, with its number. If there is none, all of the profile is one step."""
    events = read_events(data)
    steps: list[tuple[int | None, XPlaneStep]] = []
    for mark in events:
        if isinstance(mark.stats.get("step_num"), int):
            span_ns = mark.start_ns, mark.end_ns
            table = decode(starting_within(events, span_ns))
            if table.count:
                steps.append((mark.stats["step_num"], XPlaneStep(data, span_ns, table)))
    if steps:
        return steps
    table = decode(events)
    return [(None, XPlaneStep(data, None, table))] if table.count else []
