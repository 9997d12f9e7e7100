"""`profhooks diff --json`."""

from __future__ import annotations

from profhooks.analysis.diff import Change, Diff, GroupDiff, Shift
from profhooks.render.json_output.common import Json


def diff_json(diff: Diff) -> Json:
    return {"groups": [_group(each) for each in diff.groups], "failures": diff.failures, "notes": diff.notes}


def _group(group: GroupDiff) -> Json:
    return {
        "label": group.label,
        "old_traces": group.old_traces,
        "new_traces": group.new_traces,
        "wall_us": _change(group.wall_us),
        "peak_bytes": [_change(each) for each in group.peak_bytes],
        "op_us": [_shift(each) for each in group.op_us],
        "scope_us": [_shift(each) for each in group.scope_us],
        "op_bytes": [_shift(each) for each in group.op_bytes],
        "scope_bytes": [_shift(each) for each in group.scope_bytes],
        "added_ops": group.added_ops,
        "removed_ops": group.removed_ops,
    }


def _change(change: Change) -> Json:
    return {
        "name": change.name,
        "old": change.old,
        "new": change.new,
        "increase_pct": change.increase_pct,
        "verdict": change.verdict,
    }


def _shift(shift: Shift) -> Json:
    return {"name": shift.name, "old": shift.old, "new": shift.new, "change": shift.change}
