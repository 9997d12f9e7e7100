"""What the package's own sinks share."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

from profhooks import files
from profhooks.trace.trace import Trace

Sink = Callable[[Trace], Any]


class Written(NamedTuple):
    """The files that a sink wrote for a trace. Only files named here are ever deleted to make room."""

    own: Sequence[str] = ()
    shared: Sequence[str] = ()  # Other traces need these too.


class FolderSink:
    def __init__(self, output_dir: files.PathLike) -> None:
        self.output_dir = files.output_folder(output_dir)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.output_dir!r})"
