"""Floating-point operations in matrix products, einsums and convolutions, fused or not. A multiply-add is two."""

from __future__ import annotations

import functools
import itertools
import re
from typing import Optional, Tuple

from profhooks.trace.graph import element_count
from profhooks.trace.trace import Trace

Shape = Optional[Tuple[int, ...]]

_FAMILY = re.compile(
    r"(?!.*(?:Sparse|Tridiagonal)).*?(MatMul|Einsum|Conv[23][Dd]|Conv$)(?:Native)?(BackpropInput|BackpropFilter)?"
)
_NO_FORMULA = re.compile(
    r"RNN(?!Params|Canonical)|LSTM|GRU|FFT|Sparse\w*MatMul|Cholesky|Svd|Qr$|Eig|Matrix(Inverse|\w*Solve)|CTCLoss"
    r"|Dilation2D|^_?Xla(Run|Launch|Loop|Dot|Conv)|^(dot|convolution)$"
)
_LABEL = re.compile(r"\.\.\.|\S")
# The graph does not tell the order of these ops' inputs, since the optimiser may change it.
_REORDERED = re.compile(r"(?<!Bias)Add|(?<!Mat)Mul|imum|Equal|Difference|Fused(?!BatchNorm|Conv|MatMul|Depthwise)")


@functools.lru_cache(maxsize=4096)
def _family(op_type: str) -> tuple[str, str | None] | None:
    match = _FAMILY.match(op_type)
    return (match.group(1), match.group(2)) if match else None


def has_flops(op_type: str) -> bool:
    return _family(op_type) is not None


@functools.lru_cache(maxsize=4096)
def lacks_formula(op_type: str) -> bool:
    """Whether ops of this type do much arithmetic that is not counted."""
    return _NO_FORMULA.search(op_type) is not None


def flops_of(trace: Trace, index: int) -> int | None:
    """For one row; None for other kinds of op, and where shapes are unknown."""
    row = trace.table.rows[index]
    family = _family(row.type)
    if family is None:
        return None
    output, inputs = _shapes(trace, index)
    first, second, third = (inputs + [None] * 3)[:3]
    if family[0] == "Einsum":
        equation = _equation(trace, row.name)
        return einsum_flops(equation, [first, second, output]) if equation else None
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


def _equation(trace: Trace, name: str) -> str | None:
    graph = trace.graph_info
    nodes = [graph.nodes[node] for node in graph.nodes_run_as(name)] if graph else []
    equations = {node.attr["equation"].s for node in nodes if "equation" in node.attr}
    return equations.pop().decode(errors="replace") if len(equations) == 1 else None


def einsum_flops(equation: str, shapes: list[Shape]) -> int | None:
    """From the shapes of the two operands and the result. Any two of them tell every size that counts."""
    terms = [_LABEL.findall(term) for term in re.split(",|->", equation)]
    if len(terms) != 3:
        return 0 if len(terms) == 2 else None  # One operand is only summed or transposed.
    sizes: dict[object, int] = {}
    known = [(term, shape) for term, shape in zip(terms, shapes) if shape is not None]
    for term, shape in known:
        # An ellipsis stands for dimensions that broadcast, and so are counted from its end.
        spread = range(len(shape) - len(term) + 1, 0, -1)
        labels = [each for label in term for each in (spread if label == "..." else [label])]
        if len(labels) != len(shape):
            return None
        for label, size in zip(labels, shape):
            # What only one operand has is summed before the product.
            if isinstance(label, int) or sum(label in each for each in terms) > 1:
                sizes[label] = max(size, sizes.get(label, 0))
    return 2 * element_count(tuple(sizes.values())) if len(known) > 1 else None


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
