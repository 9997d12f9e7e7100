"""Puts rows whose clock wrapped, or has another base, back on the step's own clock."""

from __future__ import annotations

from profhooks.trace.rows import KERNEL, OP, SET_ASIDE, Columns, Row, as_columns, as_rows
from profhooks.units import plural

# No step sits idle for this long, so a gap of this size separates two clocks.
CLOCK_GAP_US = 3600 * 10**6
_LONGEST_ROW_US = 7 * 24 * CLOCK_GAP_US
_WRAP_US = 2**64 // 1000


def repair(columns: Columns) -> tuple[Columns, list[str]]:
    """The rows on one clock, and a warning for each kind of repair."""
    starts, durations = columns.start_us, columns.duration_us
    if not starts or (
        max(starts) - min(starts) < CLOCK_GAP_US and 0 <= min(durations) <= max(durations) < _LONGEST_ROW_US
    ):
        return columns, []

    rows = as_rows(columns)
    warnings = []
    broken = [index for index, duration in enumerate(durations) if not 0 <= duration < _LONGEST_ROW_US]
    for index in broken:
        rows[index] = rows[index]._replace(kind=SET_ASIDE, duration_us=0)
    if broken:
        warnings.append(f"{plural(len(broken), 'row')} with an impossible duration set aside; their time is unknown.")

    clocks = _group_by_clock(rows)
    step = max(clocks, key=lambda clock: (sum(rows[index].kind == OP for index in clock), len(clock)))
    step_start_us = rows[step[0]].start_us
    dispatched_us = {rows[index].name: rows[index].start_us for index in reversed(step) if rows[index].kind == OP}
    for clock in clocks:
        if clock is step:
            continue
        first_us = rows[clock[0]].start_us
        if abs(first_us - _WRAP_US - step_start_us) < CLOCK_GAP_US:
            shift_us, how = -_WRAP_US, "timestamps that had wrapped by 2^64 ns; repaired"
        else:
            # The earliest position at which no kernel starts before its op was dispatched.
            launched_us = {rows[i].name: rows[i].start_us for i in reversed(clock) if rows[i].kind == KERNEL}
            shifts = [dispatched_us[name] - at for name, at in launched_us.items() if name in dispatched_us]
            shift_us = max([step_start_us - first_us, *shifts])
            how = "timestamps from another clock; moved into the step, so positions are approximate"
        for index in clock:
            rows[index] = rows[index]._replace(start_us=rows[index].start_us + shift_us)
        warnings.append(f"Some rows had {how}. Durations are as recorded.")
    return as_columns(rows), list(dict.fromkeys(warnings))


def _group_by_clock(rows: list[Row]) -> list[list[int]]:
    clocks: list[list[int]] = []
    end_us = 0
    for index in sorted(range(len(rows)), key=lambda index: rows[index].start_us):
        row = rows[index]
        if not clocks or row.start_us - end_us > CLOCK_GAP_US:
            clocks.append([])
            end_us = row.start_us
        clocks[-1].append(index)
        end_us = max(end_us, row.start_us + row.duration_us)
    return clocks
