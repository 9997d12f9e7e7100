"""What a sink is, and what the package's own sinks share."""

from __future__ import annotations

from typing import Callable, Iterable, NamedTuple, Sequence, Union

from typing_extensions import Protocol

from profhooks import files
from profhooks.trace.trace import Trace


class Sink(Protocol):
    """Takes each trace, on a background thread. A plain function will do, as `flush` and `close` are optional."""

    def __call__(self, trace: Trace) -> object: ...

    def flush(self) -> object:
        """Called when each session or loop ends."""
        return None

    def close(self) -> object:
        """Called once, by the hook's `close()` or at exit."""
        return None


AnySink = Union[Sink, Callable[[Trace], object]]


def checked_sinks(sinks: Iterable[AnySink] | None) -> list[AnySink]:
    if sinks is None:
        return []
    if isinstance(sinks, str) or not isinstance(sinks, Iterable):
        raise TypeError(f"sinks must be a list, as in sinks=[my_sink], not {sinks!r}")
    listed = list(sinks)
    for sink in listed:
        if isinstance(sink, type):
            raise TypeError(f"sinks holds the class {sink.__name__}; give an instance, as in {sink.__name__}(folder)")
        if not callable(sink):
            raise TypeError(f"a sink must be a callable that takes a Trace, not {sink!r}")
    return listed


class Written(NamedTuple):
    """The files that a sink wrote for a trace. Only files named here are ever deleted to make room."""

    own: Sequence[str] = ()  # They go with the last trace that needs them.
    shared: Sequence[str] = ()  # The trace needs these too, and they were there before it.
    lasting: Sequence[str] = ()  # They are about the whole job, and stay for as long as it runs.


class FolderSink:
    def __init__(self, output_dir: files.PathLike) -> None:
        self.output_dir = files.output_folder(output_dir)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.output_dir!r})"
