"""The compact forms in which the page holds its data."""

from __future__ import annotations

import base64
import gzip
import itertools
import json
from typing import Any, Dict, Iterable, Sequence

Columns = Dict[str, Sequence[Any]]


class Strings:
    """Each text is stored once, and referred to by number."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def __call__(self, text: str | None) -> int:
        return self.numbers.setdefault(text or "", len(self.numbers))


def columns(names: str, rows: Iterable[Sequence[Any]]) -> Columns:
    # Slicing one flat list beats zip(*rows), whose tuple and iterator for each row keep the garbage collector busy.
    cells, keys = list(itertools.chain.from_iterable(rows)), names.split()
    return {key: cells[place :: len(keys)] for place, key in enumerate(keys)}


def compressed(value: Any) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value, separators=(",", ":")).encode(), compresslevel=4)).decode()


def evenly_spaced(count: int, most: int) -> list[int]:
    return list(range(count)) if count <= most else [(count - 1) * place // (most - 1) for place in range(most)]
