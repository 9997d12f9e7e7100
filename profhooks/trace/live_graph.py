"""A GraphDef from a `tf.Graph` that is in use: it may be growing, and may hold the user's data as constants."""

from __future__ import annotations

from typing import Any

from tensorboard.compat.proto import graph_pb2

LARGE_CONSTANT_BYTES = 2**20
_MOST_COPIED_BYTES = 16 * 2**20


def tensor_bytes(tensor: Any) -> int | None:
    elements = tensor.shape.num_elements()
    return None if elements is None else elements * tensor.dtype.size


def large_constants(ops: list[Any]) -> dict[Any, int]:
    """Their sizes by their shapes, since reading a constant copies it."""
    sized = ((op, tensor_bytes(op.outputs[0]) or 0) for op in ops if op.type == "Const")
    return {op: size_bytes for op, size_bytes in sized if size_bytes >= LARGE_CONSTANT_BYTES}


def graph_def_of(graph: Any) -> Any:
    """With static shapes. TensorFlow's own way to add them fails if another thread adds an op meanwhile."""
    ops = graph.get_operations()
    large = large_constants(ops)
    # `as_graph_def` is quicker, and has the library of functions, but holds each constant three times.
    graph_def = graph.as_graph_def() if sum(large.values()) <= _MOST_COPIED_BYTES else _without(large, ops, graph)
    outputs = {op.name: op.outputs for op in ops}
    encoded: dict[str, bytes] = {}
    for node in graph_def.node:
        for position, tensor in enumerate(outputs.get(node.name, ())):
            shapes = node.attr["_output_shapes"].list.shape
            if not position:
                del shapes[:]
            shape = tensor.shape
            key = str(shape)
            if key not in encoded:
                encoded[key] = shape.as_proto().SerializeToString()
            shapes.add().MergeFromString(encoded[key])
    return graph_def


def _without(constants: dict[Any, int], ops: list[Any], graph: Any) -> Any:
    graph_def = graph_pb2.GraphDef()
    graph_def.versions.MergeFromString(graph.graph_def_versions.SerializeToString())
    for op in ops:
        node = graph_def.node.add()
        if op not in constants:
            node.MergeFromString(op.node_def.SerializeToString())
            continue
        node.name, node.op, node.device = op.name, op.type, op.device
        node.input.extend("^" + earlier.name for earlier in op.control_inputs)
        tensor = node.attr["value"].tensor
        tensor.dtype = node.attr["dtype"].type = op.outputs[0].dtype.as_datatype_enum
        tensor.tensor_shape.MergeFromString(op.outputs[0].shape.as_proto().SerializeToString())
    return graph_def
