"""Shares a profile's events out between its steps. A GPU lags behind the host, so its events go by their ids."""

from __future__ import annotations

import bisect
import itertools

from profhooks.trace.xplane.events import Contents, Event
from profhooks.trace.xplane.gpu import launches_by_id
from profhooks.trace.xplane.memory import MEMORY_EVENTS


def step_marks(events: list[Event]) -> list[Event]:
    return [event for event in events if isinstance(event.stats.get("step_num"), int) and not event.gpu]


class Steps:
    """Each event has an origin: a time on the host that lies within the step that caused it."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        events = contents.events
        origins_ns = _origins_ns(events)
        self._by_origin = sorted(range(len(events)), key=origins_ns.__getitem__)
        self._origins_ns = sorted(origins_ns)
        # How late the GPUs work on all that comes up to each position.
        gpu_ends_ns = (events[index].end_ns if events[index].gpu else 0 for index in self._by_origin)
        self._busy_until_ns = list(itertools.accumulate(gpu_ends_ns, max))

    def within(self, span_ns: tuple[int, int]) -> Contents:
        events = self._contents.events
        first, last = (bisect.bisect_left(self._origins_ns, at_ns) for at_ns in span_ns)
        first_unfinished = bisect.bisect_right(self._busy_until_ns, span_ns[0])
        earlier = (events[index] for index in sorted(self._by_origin[first_unfinished:first]))
        return self._contents._replace(
            events=[events[index] for index in sorted(self._by_origin[first:last])],
            backlog=[event for event in earlier if event.gpu and event.end_ns > span_ns[0]],
        )


def _origins_ns(events: list[Event]) -> list[int]:
    group_starts_ns = {
        mark.stats["group_id"]: mark.start_ns for mark in reversed(step_marks(events)) if "group_id" in mark.stats
    }
    launches = launches_by_id(events)
    first_id = min(launches, default=0)

    def origin_ns(event: Event) -> int:
        if event.name in MEMORY_EVENTS or "step_num" in event.stats:
            return event.start_ns  # An allocator's level needs all that happened in the span, whoever caused it.
        if event.stats.get("group_id") in group_starts_ns:
            return group_starts_ns[event.stats["group_id"]]
        launch_id = event.stats.get("correlation_id") if event.gpu else None
        if launch_id in launches:
            return origin_ns(launches[launch_id])
        # Ids count up, so this one was launched before the profile began.
        return 0 if isinstance(launch_id, int) and launch_id < first_id else event.start_ns

    return list(map(origin_ns, events))
