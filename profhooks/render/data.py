"""Results as JSON and CSV."""

from __future__ import annotations

import csv
import dataclasses
import io
import json
from typing import Any, Iterable, Sequence


def plain(value: Any) -> Any:
    """`value` as dictionaries, lists and scalars."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))  # Rows hold only scalars and plain tuples.
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value) if field.metadata.get("json", True)]
        return {name: plain(getattr(value, name)) for name in fields}
    return value


def as_json(value: Any) -> str:
    return json.dumps(plain(value), allow_nan=False)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Unknown values are empty cells."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    # A spreadsheet would run such text as a formula.
    return "'" + cell if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
