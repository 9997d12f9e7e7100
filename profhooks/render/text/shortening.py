"""Shortens the names in a column, and keeps what tells them apart."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from typing import Sequence

_GAP = ".."
_NARROWEST_OP = 8


def shortened(texts: Sequence[str], width: int) -> list[str]:
    if all(len(text) <= width for text in texts):
        return list(texts)
    rows_with = Counter(part for text in set(texts) for part in set(text.split("/")))
    short = {text: _without_common_scopes(text, rows_with, width) for text in texts}
    alike = defaultdict(list)
    for text, result in short.items():
        alike[result].append(text)
    for same in alike.values():
        if len(same) > 1:
            short.update({text: _around_difference(text, same, width) for text in same})
    return [short[text] for text in texts]


def _without_common_scopes(text: str, rows_with: Counter, width: int) -> str:
    """The scopes that most rows have go first. A numbered one names a layer, so it goes last."""
    parts = text.split("/")
    by_worth = sorted(
        range(len(parts) - 1), key=lambda at: (-rows_with[parts[at]] // (1 + any(map(str.isdigit, parts[at]))), at)
    )
    kept: list[str | None] = list(parts)
    for position in by_worth[:-1]:
        if len(text) <= width:
            break
        kept[position] = None
        text = "/".join(
            _GAP if part is None else part for at, part in enumerate(kept) if part is not None or not at or kept[at - 1]
        )
    scopes, _, op = text.rpartition("/")
    op_width = width - len(scopes) - 1
    return f"{scopes}/{_cut_middle(op, op_width)}" if scopes and op_width >= _NARROWEST_OP else _cut_middle(text, width)


def _cut_middle(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    head = (width - len(_GAP)) // 2
    return text[:head] + _GAP + text[len(text) - (width - len(_GAP) - head) :]


def _around_difference(text: str, alike: list[str], width: int) -> str:
    if len(text) <= width:
        return text
    differs_at = max(len(os.path.commonprefix([text, other])) for other in alike if other != text)
    start = max(0, min(differs_at - width // 2, len(text) - width + len(_GAP)))
    rest = _GAP + text[start:] if start > len(_GAP) else text
    return rest if len(rest) <= width else rest[: width - len(_GAP)] + _GAP
