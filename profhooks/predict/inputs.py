"""Prepares a copy of a graph for Grappler, which silently gives nonsense for inputs of unknown shape."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import tensorflow as tf

from profhooks.analysis.names import is_input_type
from profhooks.trace.trace import TraceError

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")


def op_name(text: str) -> str:
    return text.lstrip("^").partition(":")[0]


def prepared_nodes(
    graph_def: Any, fetch_names: Sequence[str], batch_size: int | None, input_shapes: Mapping[str, Sequence[int]]
) -> list[Any]:
    """The nodes that the fetches need, on no device, with every input's shape known. Changes `graph_def`."""
    nodes = {node.name: node for node in graph_def.node}
    for name in [*fetch_names, *map(op_name, input_shapes)]:
        if name not in nodes:
            raise TraceError(f"the graph has no op named {name!r}")
    given = {name if ":" in name else f"{name}:0": shape for name, shape in input_shapes.items()}
    needed, waiting = set(fetch_names), list(fetch_names)
    while waiting:
        node = nodes[waiting.pop()]
        if node.op in _PLACEHOLDERS or is_input_type(node.op):
            _fix_input(node, batch_size, given)
        node.device = ""
        for attribute in ("_output_shapes", "_class"):
            if attribute in node.attr:
                del node.attr[attribute]
        fresh = set(map(op_name, node.input)) - needed
        needed |= fresh
        waiting += fresh
    if given:
        raise TraceError(f"input_shapes names {', '.join(given)}, which is not an input of the fetches")
    return [node for node in graph_def.node if node.name in needed]


def _fix_input(node: Any, batch_size: int | None, given: dict[str, Sequence[int]]) -> None:
    if node.op in _PLACEHOLDERS:
        declared = tf.TensorShape(node.attr["shape"].shape)
        is_settled = declared.rank is None or declared.is_fully_defined()
        if node.op == "PlaceholderWithDefault" and is_settled and f"{node.name}:0" not in given:
            return
        node.attr["shape"].shape.CopyFrom(_full_shape(f"{node.name}:0", declared, batch_size, given))
        node.op = "Placeholder"
        del node.input[:]
        return
    types: list[int] = next(
        (node.attr[key].list.type[:] for key in ("output_types", "component_types", "dtypes") if key in node.attr), []
    )
    known: list[Any] = next(
        (node.attr[key].list.shape[:] for key in ("output_shapes", "_output_shapes") if key in node.attr), []
    )
    if not types:
        return
    shapes = [
        _full_shape(
            f"{node.name}:{slot}", tf.TensorShape(known[slot] if slot < len(known) else None), batch_size, given
        )
        for slot in range(len(types))
    ]
    # This op has outputs of any shapes and no inputs, so it stands in for the whole pipeline.
    node.op = "InfeedDequeueTuple"
    del node.input[:]
    node.ClearField("attr")
    node.attr["dtypes"].list.type.extend(types)
    node.attr["shapes"].list.shape.extend(shapes)


def _full_shape(tensor: str, declared: Any, batch_size: int | None, given: dict[str, Sequence[int]]) -> Any:
    if tensor in given:
        dims: list[Any] = list(given.pop(tensor))
        if not declared.is_compatible_with(dims):
            raise TraceError(f"input_shapes gives {tensor} the shape {dims}, but the graph says {declared}")
    else:
        dims = [None, None] if declared.rank is None else declared.as_list()
    if None in dims[1:]:
        raise TraceError(
            f"{tensor} has the unknown shape {declared}; set it with input_shapes={{{tensor!r}: [...]}} "
            f"(--input-shape {tensor}=A,B,... on the command line)"
        )
    if dims and dims[0] is None:
        if batch_size is None:
            raise TraceError(
                f"{tensor} has an unknown batch dimension; set batch_size (--batch-size on the command line)"
            )
        dims[0] = batch_size
    return tf.TensorShape(dims).as_proto()
