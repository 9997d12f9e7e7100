"""What all analysis results share."""

from __future__ import annotations

from typing import Callable, ClassVar


class Result:
    """A result that can display itself.

    Layout belongs to `render/`, which imports this package and so cannot be imported by it.
    `profhooks/__init__.py` joins the two, by setting the functions below.
    """

    _as_html: ClassVar[Callable[[Result], str]]
    _as_text: ClassVar[Callable[[Result], str]]

    def _repr_html_(self) -> str:
        return Result._as_html(self)


def run_label(fetches: tuple[str, ...], task: str | None) -> str:
    """A short name for one train op on one worker."""
    fetched = ", ".join(fetches[:3]) + (f" and {len(fetches) - 3} more" if len(fetches) > 3 else "")
    return " on ".join(filter(None, [fetched, task])) or "step"
