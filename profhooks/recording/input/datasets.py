"""Describes the user's datasets: each transformation with its function and line."""

from __future__ import annotations

import functools
import inspect
import re
from types import CodeType
from typing import Any, Iterator

from profhooks import tf_internals
from profhooks.recording.input.call_sites import CallSites, Line
from profhooks.recording.input.wrapped_code import wrapped_code
from profhooks.trace.graph import users_source
from profhooks.trace.input_pipeline import Dataset, kind_of
from profhooks.trace.source import is_users_file

_DATASET_OP = re.compile(r"\w+Dataset(V\d+)?")
_PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
_TRACED_NAME = re.compile(r"Dataset_(?:flat_)?[a-z]+_(?:class_|flat_map_fn)?|[<>]")
_UNSEEN_KINDS = frozenset({"Options", "Optimize", "Model", "MaxIntraOpParallelism", "PrivateThreadPool"})


def written_pipelines(graph: Any | None) -> list[Dataset]:
    """The last dataset of each pipeline: in a session's graph, or else among those that eager iterators read."""
    if graph is not None:
        return _pipelines_in(graph, None)
    sites = CallSites()
    return [_from_eager(dataset, sites, []) for dataset in tf_internals.iterated_datasets()]


def _pipelines_in(graph: Any, outer_source: str | None) -> list[Dataset]:
    ops = [op for op in graph.get_operations() if _is_dataset(op)]
    last = [op for op in ops if {_is_dataset(user) for user in op.outputs[0].consumers()} != {True}]
    return [_from_op(op, outer_source) for op in last]


def _is_dataset(op: Any) -> bool:
    return _DATASET_OP.fullmatch(op.type) is not None


def _from_op(op: Any, outer_source: str | None) -> Dataset:
    inputs = tuple(_from_op(tensor.op, outer_source) for tensor in op.inputs if _is_dataset(tensor.op))
    if kind_of(op.type) in _UNSEEN_KINDS and inputs:
        return inputs[0]
    names = [value.func.name for _, value in sorted(op.node_def.attr.items()) if value.func.name]
    graphs = [graph for graph in (tf_internals.graph_of_function(op.graph, name) for name in names) if graph]
    function = (_TRACED_NAME.sub("", graphs[0].name) or None) if len(graphs) == 1 else None
    return _with_functions(Dataset(kind_of(op.type), function, users_source(op) or outer_source, inputs=inputs), graphs)


def _from_eager(dataset: Any, sites: CallSites, later: list[Line]) -> Dataset:
    """`later` are the lines of the stages that read from it, nearest first."""
    name, inputs, functions = tf_internals.dataset_parts(dataset)
    if kind_of(name) in _UNSEEN_KINDS and inputs:
        return _from_eager(inputs[0], sites, later)
    own = _line_by_function(dataset, sites)
    line = own or sites.near(kind_of(name), [*_earlier_lines(inputs, sites), *later])
    code = _users_code(functions[0][0]) if functions else None
    described = Dataset(
        kind_of(name),
        code.co_name.strip("<>") if code else None,
        str(line) if line else None,
        inputs=tuple(_from_eager(each, sites, [own, *later] if own else later) for each in inputs),
    )
    return _with_functions(described, [graph for _, graph in functions])


def _line_by_function(dataset: Any, sites: CallSites) -> Line | None:
    name, _, functions = tf_internals.dataset_parts(dataset)
    generators = [tf_internals.generator_behind(function) for function, _ in functions]
    given = [generator or function for generator, (function, _) in zip(generators, functions)]
    codes = list(filter(None, map(_users_code, given + _python_functions([graph for _, graph in functions]))))
    return sites.given("Generator" if any(generators) else kind_of(name), codes) if codes else None


def _earlier_lines(inputs: list[Any], sites: CallSites) -> Iterator[Line]:
    while inputs:
        line = _line_by_function(inputs[0], sites)
        if line:
            yield line
        inputs = tf_internals.dataset_parts(inputs[0])[1]


def _with_functions(dataset: Dataset, graphs: list[Any]) -> Dataset:
    """Where a function only wraps Python code, that code is what the user knows the stage by."""
    functions = _python_functions(graphs)
    codes = list(filter(None, map(_users_code, functions)))
    wrapped = None if codes or dataset.kind != "Generator" else next(filter(None, map(wrapped_code, functions)), None)
    if wrapped:  # Keras made this dataset, so the user's line is only that of `fit`.
        codes, dataset = [wrapped], dataset._replace(source=f"{wrapped.co_filename}:{wrapped.co_firstlineno}")
    return dataset._replace(
        function=next((code.co_name for code in codes if code.co_name != "<lambda>"), dataset.function),
        runs_python=bool(functions),
        inner=tuple(each for graph in graphs for each in _pipelines_in(graph, dataset.source)),
    )


def _python_functions(graphs: list[Any]) -> list[Any]:
    ops = [op for graph in graphs for op in graph.get_operations() if op.type in _PYTHON_OPS]
    return [tf_internals.generator_behind(each) or each for each in map(tf_internals.python_function_of, ops)]


def _users_code(function: Any) -> CodeType | None:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return code if code and is_users_file(code.co_filename) else None
