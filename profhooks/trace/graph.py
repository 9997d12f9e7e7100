"""What analysis needs from the user's graph: static shapes, variables and source lines."""

from __future__ import annotations

import functools
import hashlib
import json
import re
import threading
import weakref
from typing import Any, Callable, NamedTuple

from tensorboard.compat.proto import graph_pb2

from profhooks.log import logger
from profhooks.tf_internals import op_frames
from profhooks.trace.details import dtype_name
from profhooks.trace.inputs import resolve_input
from profhooks.trace.source import is_users_file

VARIABLE_TYPES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
_LARGEST_KEPT_CONSTANT_BYTES = 1024


class Variable(NamedTuple):
    name: str
    elements: int | None
    bytes: int | None
    trainable: bool | None


class GraphInfo:
    """A graph as plain data. `read_graph_def` gives the serialised GraphDef when it is needed."""

    def __init__(self, read_graph_def: Callable[[], bytes], variables: list[Variable], sources: dict[str, str]) -> None:
        self.read_graph_def = read_graph_def
        self.variables = variables
        self.sources = sources  # Op name to "file:line".
        self._fingerprint = ""
        self._nodes: dict[str, Any] | None = None

    @property
    def fingerprint(self) -> str:
        if not self._fingerprint:
            digest = hashlib.sha256(self.read_graph_def())
            digest.update(json.dumps([self.variables, self.sources]).encode())
            self._fingerprint = digest.hexdigest()[:12]
        return self._fingerprint

    def input_shape(self, input_name: str) -> tuple[int, ...] | None:
        """The static shape of the tensor that a row names among its inputs."""
        found = resolve_input(input_name, self._nodes_by_name())
        return self.static_shape(found[0], found[1] or 0) if found else None

    def static_shape(self, name: str, slot: int) -> tuple[int, ...] | None:
        """The shape of a tensor, if the graph knows all of it."""
        node = self._nodes_by_name().get(name)
        shapes = node.attr["_output_shapes"].list.shape if node is not None else ()
        return _full_shape(shapes[slot]) if slot < len(shapes) else None

    def _nodes_by_name(self) -> dict[str, Any]:
        if self._nodes is None:
            self._nodes = {node.name: node for node in graph_pb2.GraphDef.FromString(self.read_graph_def()).node}
        return self._nodes

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self), _nodes=None)


def warn_unreadable(error: Exception) -> None:
    logger.warning("The graph cannot be read (%s), so source lines and variables are unknown.", error)


def _full_shape(shape: Any) -> tuple[int, ...] | None:
    dims = tuple(dim.size for dim in shape.dim)
    return None if shape.unknown_rank or min(dims, default=0) < 0 else dims


def element_count(shape: tuple[int, ...]) -> int:
    return functools.reduce(lambda count, size: count * size, shape, 1)


def dtype_bytes(dtype: str | None) -> int | None:
    bits = re.search(r"\d+", dtype or "")
    return max(1, int(bits.group()) // 8) if bits else 1 if dtype == "bool" else None


def variables_in(graph_def: Any, trainable: set[str] | None = None) -> list[Variable]:
    variables = []
    for node in graph_def.node:
        if node.op in VARIABLE_TYPES:
            shape = _full_shape(node.attr["shape"].shape)
            elements = None if shape is None else element_count(shape)
            width = dtype_bytes(dtype_name(node.attr["dtype"].type))
            size = None if elements is None or width is None else elements * width
            variables.append(Variable(node.name, elements, size, None if trainable is None else node.name in trainable))
    return variables


def from_graph_def(
    graph_def: Any, trainable: set[str] | None = None, sources: dict[str, str] | None = None
) -> GraphInfo:
    """Takes over `graph_def`, and empties its large constants, which are often the user's data."""
    for node in graph_def.node:
        if node.op == "Const" and node.attr["value"].tensor.ByteSize() > _LARGEST_KEPT_CONSTANT_BYTES:
            tensor = node.attr["value"].tensor
            for field, _ in tensor.ListFields():
                if field.name not in ("dtype", "tensor_shape"):
                    tensor.ClearField(field.name)
    serialized = graph_def.SerializeToString(deterministic=True)
    return GraphInfo(functools.partial(bytes, serialized), variables_in(graph_def, trainable), sources or {})


_described: weakref.WeakKeyDictionary[Any, tuple[int, GraphInfo]] = weakref.WeakKeyDictionary()
_describing = threading.Lock()


def describe_or_warn(graph: Any) -> GraphInfo | None:
    try:
        return describe(graph)
    except Exception as error:  # Such as a graph over 2 GB. A trace is still worth having.
        warn_unreadable(error)
        return None


def describe(graph: Any) -> GraphInfo:
    """Describes a `tf.Graph` or a GraphDef. A live graph is described again only when it has grown."""
    if isinstance(graph, GraphInfo):
        return graph
    if not hasattr(graph, "as_graph_def"):
        return from_graph_def(graph_pb2.GraphDef.FromString(graph.SerializeToString()))
    with _describing:
        version = graph.version
        if graph not in _described or _described[graph][0] != version:
            trainable = {
                part.name.partition(":")[0]
                for variable in graph.get_collection("trainable_variables")
                for part in getattr(variable, "values", [variable])[:1]  # A mirrored variable counts once.
            }
            graph_def = graph.as_graph_def(add_shapes=True)
            _described[graph] = version, from_graph_def(graph_def, trainable, _source_lines(graph))
        return _described[graph][1]


def users_source(op: Any) -> str | None:
    """The user's line that made a live op."""
    return next((f"{filename}:{line}" for filename, line in op_frames(op) if is_users_file(filename)), None)


def _source_lines(graph: Any) -> dict[str, str]:
    sources = ((op.name, users_source(op)) for op in graph.get_operations())
    return {name: source for name, source in sources if source}
