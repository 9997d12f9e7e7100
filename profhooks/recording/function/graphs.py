"""Notes which functions a step calls, and describes them as one graph. Nothing is traced again for it."""

from __future__ import annotations

import itertools
import re
import threading
import weakref
from typing import Any, Callable, Container, Iterator, Sequence

import tensorflow as tf

from profhooks import tf_internals
from profhooks.recording.function.inlining import Inliner
from profhooks.trace.graph import GraphInfo, from_graph_def, warn_unreadable

# By the step's first function: what the description depended on, and the description.
_described: weakref.WeakKeyDictionary[Any, tuple[tuple, GraphInfo]] = weakref.WeakKeyDictionary()


class StepCalls:
    """From `start` to `stop`, sees the functions that this thread calls from eager code. It needs TensorFlow 2.14."""

    def __init__(self) -> None:
        self._thread_id = 0
        self._inputs: dict[Any, list[Any]] = {}  # By concrete function, in the order of their first calls.
        self._patch: tf_internals.Patch | None = None

    def start(self) -> None:
        self._thread_id = threading.get_ident()
        if tf_internals.can_watch_tracing():
            self._patch = tf_internals.patch_graph_calls(self._call)

    def stop(self) -> None:
        if self._patch:
            self._patch.undo()

    def _call(self, call: Callable[..., Any], concrete: Any, *arguments: Any, **keywords: Any) -> Any:
        if threading.get_ident() == self._thread_id and tf.executing_eagerly() and concrete not in self._inputs:
            # Holding the other tensors would change the step's memory.
            tensors = itertools.chain(*arguments, *keywords.values())
            self._inputs[concrete] = [each if getattr(each, "dtype", None) == tf.resource else None for each in tensors]
        return call(concrete, *arguments, **keywords)

    def describe(self, model: Any) -> GraphInfo | None:
        """A Keras `model` knows which weights are frozen, which its variables do not."""
        if not self._inputs:
            return None
        try:
            trained = None if model is None else set(_handle_ids(model.trainable_weights))
            first, key = next(iter(self._inputs)), ([concrete.name for concrete in self._inputs], trained)
            if first not in _described or _described[first][0] != key:
                _described[first] = key, _describe(self._inputs, trained)
            return _described[first][1]
        except Exception as error:  # A trace is still worth having.
            warn_unreadable(error)
            return None


def _handle_ids(weights: Sequence[Any]) -> Iterator[int]:
    for weight in weights:
        variable = weight if isinstance(weight, tf.Variable) else weight.value  # Keras 3 wraps it.
        yield id(getattr(variable, "values", [variable])[0].handle)  # A mirrored variable counts once.


def _describe(inputs: dict[Any, list[Any]], trained: set[int] | None) -> GraphInfo:
    graph_def = tf.compat.v1.GraphDef()
    inliner = Inliner(graph_def)
    taken = {op.name for concrete in inputs for op in concrete.graph.get_operations()}
    variable_names: dict[int, str] = {}
    trainable = set()
    scopes: list[str] = []
    for concrete, handles in inputs.items():
        graph, passed = concrete.graph, {}
        names = {
            id(copy.handle): copy.name.partition(":")[0]
            for variable in graph.variables
            for copy in getattr(variable, "values", [variable])
        }
        weights = tf_internals.weight_inputs(concrete)
        for position, handle in enumerate(handles):
            held = tf_internals.variable_behind(handle)
            if held is None:
                continue
            if id(handle) not in variable_names:
                name = _unused(names.get(id(handle)) or graph.inputs[position].op.name, taken)
                variable_names[id(handle)] = name
                taken.add(name)
                node = graph_def.node.add(name=name, op="VarHandleOp", device=handle.device)
                node.attr["shape"].shape.CopyFrom(held.shape)
                node.attr["dtype"].type = held.dtype
                is_weight = position in weights and "/replica_" not in name
                if is_weight if trained is None else id(handle) in trained:
                    trainable.add(name)
            passed[position] = variable_names[id(handle)]
        scopes.append(_unused(re.sub(r"\W", "", graph.name), scopes))
        inliner.add(graph, f"{scopes[-1]}/" if len(inputs) > 1 else "", passed)
    return from_graph_def(graph_def, trainable, inliner.stacks, tuple(scopes))


def _unused(name: str, taken: Container[str]) -> str:
    choices = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    return next(choice for choice in choices if choice not in taken)
