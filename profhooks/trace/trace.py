"""`Trace`: one traced step, and what is known about it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, TypeVar

from tensorboard.compat.proto import config_pb2

from profhooks.checks import whole_number
from profhooks.trace import graph as graphs
from profhooks.trace.table import Table

T = TypeVar("T")


class TraceError(ValueError):
    """Input that cannot be read or analysed. The message names the cause."""


@dataclass(frozen=True)
class RunInfo:
    """What the recorder knew about a run. None is unknown."""

    fetches: tuple[str, ...] = ()
    task: str | None = None
    unix_time_secs: float | None = None
    run_wall_us: int | None = None  # The whole call, tracing included.
    untraced_step_us: int | None = None  # Median of the latest untraced runs.
    examples_per_sec: float | None = None
    batch_size: int | None = None
    rss_bytes: int | None = None
    # What the source of the trace cannot tell, about time and about memory.
    notes: tuple[str, ...] = ()
    memory_notes: tuple[str, ...] = ()


class Trace:
    """One traced step.

    Args:
        run_metadata: A `RunMetadata`, TensorFlow's or TensorBoard's. It is read, never changed.
        step: The global step when the run started.
        graph: The `tf.Graph` or `GraphDef` that was run, for source lines and variables.
    """

    def __init__(self, run_metadata: Any, step: int | None = None, graph: Any = None) -> None:
        if not hasattr(run_metadata, "step_stats"):
            raise TypeError(
                f"Trace takes a RunMetadata, not {type(run_metadata).__name__}; use profhooks.load for files"
            )
        if not (graph is None or isinstance(graph, graphs.GraphInfo) or hasattr(graph, "version")):
            raise TypeError(f"graph must be a tf.Graph or a GraphDef, not {type(graph).__name__}")
        self.step = None if step is None else whole_number("step", step, minimum=-(2**63))
        self.graph = graph
        self.info = RunInfo()
        self._run_metadata = run_metadata
        self._serialized: bytes | None = None
        self._message_class: Any = None
        self._computed: dict[Callable[[Trace], Any], Any] = {}

    @classmethod
    def from_bytes(cls, serialized: bytes, step: int | None, graph: Any, message_class: Any) -> Trace:
        """Parses `serialized` as a `message_class` only if someone asks for `run_metadata`."""
        trace = cls(message_class(), step, graph)
        trace._run_metadata, trace._serialized, trace._message_class = None, serialized, message_class
        return trace

    @classmethod
    def from_xplane(cls, data: bytes, step: int | None) -> Trace:
        from profhooks.trace import xplane

        return xplane.read_step(data, step)

    @property
    def run_metadata(self) -> Any:
        if self._run_metadata is None:
            self._run_metadata = (self._message_class or config_pb2.RunMetadata).FromString(self._serialized)
        return self._run_metadata

    @property
    def fetches(self) -> tuple[str, ...]:
        """The names of what was run, which tells one train op from another."""
        return self.info.fetches

    @property
    def task(self) -> str | None:
        """The process that took the trace, such as "worker:1"; None outside a cluster."""
        return self.info.task

    def serialized(self) -> bytes:
        if self._serialized is None:
            self._serialized = self._run_metadata.SerializeToString()
        return self._serialized

    def once(self, compute: Callable[[Trace], T]) -> T:
        """`compute(self)`, shared between all who ask."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return self._computed[compute]

    def compact(self) -> None:
        """Keeps only the bytes, which take a tenth of the space, so that long jobs can be read."""
        self.serialized()
        self._run_metadata = None
        self._computed = {}

    @property
    def table(self) -> Table:
        return self.once(_decode)

    @property
    def graph_info(self) -> graphs.GraphInfo | None:
        return self.once(_describe_graph)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self), _serialized=self.serialized(), graph=self.graph_info)
        return dict(state, _run_metadata=None, _message_class=None, _computed={})

    def __repr__(self) -> str:
        return f"Trace(step={self.step}, fetches={self.fetches}, task={self.task!r})"


def row_count(run_metadata: Any) -> int:
    return sum(len(device.node_stats) for device in run_metadata.step_stats.dev_stats)


def require_trace(value: Any) -> Trace:
    if not isinstance(value, Trace):
        raise TypeError(
            f"expected one Trace, not {type(value).__name__}; pick one from the list that load() or capture() "
            "gives, or wrap a RunMetadata as profhooks.Trace(run_metadata)"
        )
    return value


def _decode(trace: Trace) -> Table:
    return Table(trace.serialized())


def _describe_graph(trace: Trace) -> graphs.GraphInfo | None:
    if trace.graph is None:
        return None
    try:
        return graphs.describe(trace.graph)
    except Exception as error:  # Such as a graph over 2 GB. The trace is still worth having.
        graphs.warn_unreadable(error)
        return None
