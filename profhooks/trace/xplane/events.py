"""An XPlane's events as one list in time order."""

from __future__ import annotations

import bisect
from typing import Any, NamedTuple

from profhooks.trace.xplane.messages import parse_space


class Event(NamedTuple):
    start_ns: int
    end_ns: int
    name: str
    stats: dict[str, Any]
    gpu: str  # Such as "/device:GPU:0"; empty on the host.
    line: str  # The GPU's stream, or the host's thread.


def read_events(data: bytes) -> list[Event]:
    planes = parse_space(data).planes
    epoch_ns = 0
    for plane in planes:
        epoch_ns = _stats(plane.stats, _names(plane.stat_metadata)).get("profile_start_time", epoch_ns)
    events = []
    for plane in planes:
        gpu = plane.name if plane.name.startswith("/device:GPU:") else ""
        stat_names, event_names = _names(plane.stat_metadata), _names(plane.event_metadata)
        for line in plane.lines:
            # A GPU's other lines are summaries that were derived from its streams.
            if not (line.name.startswith("Stream") if gpu else plane.name.startswith("/host:")):
                continue
            base_ns = line.timestamp_ns + (epoch_ns if line.timestamp_ns < epoch_ns // 2 else 0)
            line_name = f"stream:{line.id}" if gpu else line.name
            for event in line.events:
                name = event_names.get(event.metadata_id, "")
                if not name.startswith("Threadpool"):
                    start_ns = base_ns + event.offset_ps // 1000
                    end_ns = start_ns + event.duration_ps // 1000
                    events.append(Event(start_ns, end_ns, name, _stats(event.stats, stat_names), gpu, line_name))
    return sorted(events, key=lambda event: event.start_ns)


def starting_within(events: list[Event], span_ns: tuple[int, int]) -> list[Event]:
    first, last = (bisect.bisect_left(events, (at_ns,)) for at_ns in span_ns)
    return events[first:last]


def _names(metadata: Any) -> dict[int, str]:
    return {entry.key: entry.value.name for entry in metadata}


def _stats(stats: Any, names: dict[int, str]) -> dict[str, Any]:
    values = {}
    for stat in stats:
        field = stat.WhichOneof("value")
        if field:
            value = getattr(stat, field)
            values[names.get(stat.metadata_id, "")] = names.get(value, "") if field == "ref_value" else value
    return values
