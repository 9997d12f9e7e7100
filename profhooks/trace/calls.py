"""Calls that TensorFlow did not inline. Such a call's row spans those of its ops, and time must count once."""

from __future__ import annotations

import bisect

from profhooks.trace.rows import Row
from profhooks.trace.table import Table

_LOOP_TYPES = frozenset({"While", "StatelessWhile", "For"})
_CALL_TYPES = _LOOP_TYPES | {
    *("PartitionedCall", "StatefulPartitionedCall", "RemoteCall", "MapDefun"),
    *("If", "StatelessIf", "Case", "StatelessCase"),
}


def open_calls(table: Table, sees_into_all: bool) -> dict[int, int]:
    """By row, for each call whose ops have rows of their own: the microseconds until the first of them started.

    Args:
        sees_into_all: True of TensorFlow 2's profiler. A session's trace leaves out the ops of some calls.
    """
    if _CALL_TYPES.isdisjoint(table.columns.type):
        return {}
    indexes = table.op_indexes.tolist()
    ops = [table.rows[index] for index in indexes]
    starts_us = [op.start_us for op in ops]
    calls = {}
    for index, call in zip(indexes, ops):
        if call.type in _CALL_TYPES:
            end_us = call.start_us + call.duration_us
            during = ops[bisect.bisect_left(starts_us, call.start_us) : bisect.bisect_left(starts_us, end_us)]
            inside = [op for op in during if op is not call and op.start_us + op.duration_us <= end_us]
            if inside and (sees_into_all or _has_own_ops(call, inside)):
                calls[index] = inside[0].start_us - call.start_us
    return calls


def _has_own_ops(call: Row, inside: list[Row]) -> bool:
    """Other ops may merely have run beside it. A function shows by its arguments and results."""
    # A session's own feeds and fetches have these types too.
    has_function = any(
        op.type in ("_Arg", "_Retval") and not op.name.startswith(("_arg_", "_retval_")) for op in inside
    )
    return has_function and (call.type not in _LOOP_TYPES or any(op.name.startswith(call.name + "/") for op in inside))
