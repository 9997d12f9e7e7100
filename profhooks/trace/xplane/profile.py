"""An XPlane file as the source of one or more traces."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple

from profhooks.trace.table import Table
from profhooks.trace.xplane.decode import decode, problems_of
from profhooks.trace.xplane.events import Contents, read_contents
from profhooks.trace.xplane.steps import Steps, step_marks

_START = re.compile(
    rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f](\x08[\x80-\xff]{0,9}[\x00-\x7f])?\x12.(/host:|/device:|Task Env|#Chip)", re.S
)


class UnusableProfile(ValueError):
    """The message says why, and what to do."""


class XPlaneStep(NamedTuple):
    """A profile's bytes, and the part of it that is one step."""

    data: bytes
    span_ns: tuple[int, int] | None = None  # None for all of it.
    decoded: Table | None = None  # Kept where steps share a file, so that it is not parsed again for each.

    def table(self) -> Table:
        if self.decoded is not None:
            return self.decoded
        contents = read_contents(self.data)
        return decode(Steps(contents).within(self.span_ns) if self.span_ns else contents)


def is_xplane(head: bytes) -> bool:
    return _START.match(head) is not None


def split_steps(data: bytes) -> list[tuple[int | None, XPlaneStep]]:
    """Each marked step in which an op ran, with its number. If there is none, all of the profile is one step."""
    contents = read_contents(data)
    if contents.has_tpu:
        raise UnusableProfile("it is a TPU profile, and profhooks reads only CPUs and GPUs; open it in xprof")
    steps = list(_marked_steps(data, contents))
    if steps:
        return steps
    table = decode(contents)
    if not table.count:
        cause = "it is an XPlane in which no op ran; profile a step that runs TensorFlow ops"
        raise UnusableProfile(". ".join([cause, *problems_of(contents)]))
    return [(None, XPlaneStep(data, None, table))]


def _marked_steps(data: bytes, contents: Contents) -> Iterator[tuple[int | None, XPlaneStep]]:
    marks = step_marks(contents.events)
    if not marks:
        return
    steps = Steps(contents)
    for mark in marks:
        span_ns = mark.start_ns, mark.end_ns
        table = decode(steps.within(span_ns))
        if table.count:
            yield mark.stats["step_num"], XPlaneStep(data, span_ns, table)
