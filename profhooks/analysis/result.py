"""What all analysis results share."""

from __future__ import annotations

from typing import NamedTuple

# Marks a dataclass field that renderers use and `--json` leaves out.
NOT_IN_JSON = {"json": False}


class Finding(NamedTuple):
    kind: str
    message: str  # What was found, with its evidence.
    advice: str  # What to try.
    ops: tuple[str, ...] = ()
    step: int | None = None  # A trace that shows it.
    task: str | None = None
    bytes_per_step: float | None = None


class Result:
    def _repr_html_(self) -> str:
        from profhooks.render.notebook import as_html

        return as_html(self)


def run_label(fetches: tuple[str, ...], task: str | None) -> str:
    """A short name for one train op on one worker."""
    fetched = ", ".join(fetches[:3]) + (f" and {len(fetches) - 3} more" if len(fetches) > 3 else "")
    return " on ".join(filter(None, [fetched, task])) or "step"
