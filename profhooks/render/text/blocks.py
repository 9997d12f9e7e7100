"""A result laid out as headings, paragraphs and tables, and those as terminal text or HTML."""

from __future__ import annotations

import html
import textwrap
from typing import Iterable, NamedTuple, Sequence, Union

from profhooks.units import printable

_NARROWEST_COLUMN = 20
_GUTTER = "  "


class Heading(NamedTuple):
    text: str


class Table(NamedTuple):
    # A header that starts with ">" aligns its column to the right.
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    hidden_rows: int = 0


Block = Union[Heading, Table, str]


def as_text(blocks: Iterable[Block], width: int = 100) -> str:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Table):
            lines += _table_lines(block, width)
        elif isinstance(block, Heading):
            lines += ["", *textwrap.wrap(printable(block.text), width)]
        else:
            hanging = "    " if block.startswith("- ") else "  "
            lines += textwrap.wrap(
                printable(block), width, initial_indent="  ", subsequent_indent=hanging, break_on_hyphens=False
            )
    return "\n".join(lines).lstrip("\n")


def _table_lines(table: Table, width: int) -> list[str]:
    # A column with nothing in it is left out.
    kept = [column for column in range(len(table.headers)) if any(row[column] for row in table.rows)]
    if not kept:
        return []
    right = [table.headers[column].startswith(">") for column in kept]
    cells = [[table.headers[column].lstrip(">") for column in kept]]
    cells += [[printable(row[column]) for column in kept] for row in table.rows]
    widths = [min(width, max(map(len, column))) for column in zip(*cells)]
    widths = _fitted(widths, right, width)
    lines = []
    for row in cells:
        fitted = [_shorten(cell, size) for cell, size in zip(row, widths)]
        padded = [
            cell.rjust(size) if is_right else cell.ljust(size) for cell, size, is_right in zip(fitted, widths, right)
        ]
        lines.append((_GUTTER + _GUTTER.join(padded)).rstrip())
    return lines + ([f"{_GUTTER}... and {table.hidden_rows:,} more"] if table.hidden_rows > 0 else [])


def _fitted(widths: list[int], right: list[bool], width: int) -> list[int]:
    """Shortens text columns as far as they stay readable, and then drops columns from the end."""
    name_column = right.index(False) if False in right else -1
    floors = [
        size if right[column] else min(size, width * 9 // 20 if column == name_column else _NARROWEST_COLUMN)
        for column, size in enumerate(widths)
    ]
    while len(floors) > 2 and sum(floors) + len(_GUTTER) * len(floors) > width:
        floors.pop()
    spare = width - sum(floors) - len(_GUTTER) * len(floors)
    for column in range(len(floors)):
        extra = max(0, min(spare, widths[column] - floors[column]))
        floors[column] += extra
        spare -= extra
    return floors


def _shorten(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    head = (width - 2) // 2
    return text[:head] + ".." + text[len(text) - (width - 2 - head) :]


def as_html(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Table):
            parts.append(_table_html(block) if block.rows else "")
        elif isinstance(block, Heading):
            parts.append(f"<h3>{html.escape(block.text)}</h3>")
        else:
            parts.append(f"<p>{html.escape(block)}</p>")
    return "\n".join(parts)


def _table_html(table: Table) -> str:
    def row_html(tag: str, cells: Iterable[str]) -> str:
        sides = ("right" if header.startswith(">") else "left" for header in table.headers)
        inner = "".join(
            f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>' for side, cell in zip(sides, cells)
        )
        return f"<tr>{inner}</tr>"

    head = row_html("th", (header.lstrip(">") for header in table.headers))
    body = "".join(row_html("td", row) for row in table.rows)
    more = f"<p>... and {table.hidden_rows:,} more</p>" if table.hidden_rows > 0 else ""
    return f'<div class="scroll"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>{more}'
