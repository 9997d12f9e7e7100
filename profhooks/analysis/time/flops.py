"""Floating-point operations in matrix products and convolutions, fused or not. A multiply-add is two."""

from __future__ import annotations

import functools
import itertools
import re
from typing import Optional, Tuple

from profhooks.trace.graph import element_count
from profhooks.trace.trace import Trace

Shape = Optional[Tuple[int, ...]]

_FAMILY = re.compile(r"(?!.*(?:Sparse|Tridiagonal)).*?(MatMul|Conv[23][Dd])(?:Native)?(BackpropInput|BackpropFilter)?")
# The graph does not tell the order of these ops' inputs, since the optimiser may change it.
_REORDERED = re.compile(r"(?<!Bias)Add|(?<!Mat)Mul|imum|Equal|Difference|Fused(?!BatchNorm|Conv|MatMul|Depthwise)")


@functools.lru_cache(maxsize=4096)
def _family(op_type: str) -> tuple[str, str | None] | None:
    match = _FAMILY.match(op_type)
    return (match.group(1), match.group(2)) if match else None


def has_flops(op_type: str) -> bool:
    return _family(op_type) is not None


def flops_of(trace: Trace, index: int) -> int | None:
    """For one row; None for other kinds of op, and where shapes are unknown."""
    row = trace.table.rows[index]
    family = _family(row.type)
    if family is None:
        return None
    output, inputs = _shapes(trace, index)
    first, second, third = (inputs + [None] * 3)[:3]
    if family[0] == "MatMul":
        if not output or len(output) < 2:
            return _product_flops(first, second)
        # Either operand gives the inner size, whether or not it is transposed.
        for operand, outer in ((first, output[-2]), (second, output[-1])):
            if operand and outer:
                return 2 * element_count(output) * (element_count(operand[-2:]) // outer)
        return None
    activations = third if family[1] else output
    kernel = output if family[1] == "BackpropFilter" else second
    if not activations or not kernel:
        return None
    return 2 * element_count(activations) * element_count(kernel[: -2 if "Depthwise" in row.type else -1])


def _product_flops(first: Shape, second: Shape) -> int | None:
    """Without the result's shape. Either operand may be transposed, so the inner size is the one that they share."""
    if not first or not second or min(len(first), len(second)) < 2:
        return None
    shared = set(first[-2:]) & set(second[-2:])
    if len(shared) != 1 or 0 in shared:
        return None
    # The batch dimensions broadcast.
    batch = tuple(map(max, itertools.zip_longest(first[-3::-1], second[-3::-1], fillvalue=1)))
    return 2 * element_count(batch + first[-2:] + second[-2:]) // shared.pop()


def _shapes(trace: Trace, index: int) -> tuple[Shape, list[Shape]]:
    """Row-time shapes, and the graph's static ones where the trace has none."""
    row, graph = trace.table.rows[index], trace.graph_info
    output = next((out.shape for out in trace.table.outputs(index) if out.slot == 0), None)
    inputs = [tensor.shape if tensor else None for tensor in trace.table.input_tensors(index)]
    if graph is not None:
        output = output or graph.static_shape(row.name, 0)
        if output is None and graph.functions:
            output = trace.once(_shapes_seen).get(index)
        inputs = [shape or graph.input_shape(name) for shape, name in zip(inputs[:3], row.inputs)]
    recorded = [tensor.shape if tensor else None for tensor in trace.table.recorded_inputs(index)]
    return output, recorded or inputs


def _shapes_seen(trace: Trace) -> dict[int, Shape]:
    """By row: the shape of an op's result, as recorded by an op that used it. A graph's batch size is often open."""
    table = trace.table
    seen: dict[int, Shape] = {}
    wanted = {row.name for row in table.rows if has_flops(row.type)}
    for index, row in enumerate(table.rows):
        if wanted.isdisjoint(row.inputs):
            continue
        shapes = [tensor.shape if tensor else None for tensor in table.recorded_inputs(index)]
        if _REORDERED.search(row.type) and len(set(shapes)) > 1:
            continue
        for name, shape in zip(row.inputs, shapes):
            found = name in wanted and table.producer(index, name)
            if found and shape:
                seen[found[0]] = shape
    return seen
