"""Gives the ops of Keras's own layers the line that made the layer. Their stacks lead only to the model's call."""

from __future__ import annotations

import contextlib
import sys
import weakref
from types import FrameType
from typing import Any, Callable

from profhooks import tf_internals
from profhooks.trace.source import is_users_file

_made_at: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
# By graph, each call of a layer, inner ones first: the slice of ops that it added, and its line if it is Keras's own.
_calls: weakref.WeakKeyDictionary[Any, list[tuple[slice, str | None]]] = weakref.WeakKeyDictionary()


def watch_layers(keras: Any) -> list[tf_internals.Patch]:
    """For layers that are made from now on."""

    def make(original: Callable[..., Any], layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(layer).__module__.startswith(keras.__name__ + ".") and not isinstance(layer, keras.Model):
            frame: FrameType | None = sys._getframe()
            while frame and not is_users_file(frame.f_code.co_filename):
                frame = frame.f_back
            if frame:
                _made_at[layer] = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        return original(layer, *arguments, **keywords)

    def call(*given: Any, **keywords: Any) -> Any:
        original, layer = given[:2]  # Not named above, where the user's keywords could clash with them.
        tf = sys.modules.get("tensorflow")  # Keras 3 can run without it.
        if tf is None or not tf.inside_function():
            return original(*given[1:], **keywords)
        graph = tf.compat.v1.get_default_graph()
        first = graph.version
        result = original(*given[1:], **keywords)
        with contextlib.suppress(TypeError):  # A layer of the user's may have no hash.
            _calls.setdefault(graph, []).append((slice(first, graph.version), _made_at.get(layer)))
        return result

    if not tf_internals.can_watch_tracing():  # No graph is joined there.
        return []
    layer_class = keras.layers.Layer
    return [tf_internals.patch_layer_making(layer_class, make), tf_internals.Patch(layer_class, "__call__", call)]


def layer_lines(graph: Any) -> dict[str, str | None]:
    """By op: the line of the outermost of Keras's layers that made it, or None if the user's own layer did."""
    ops = graph.get_operations()
    lines: dict[str, str | None] = {}
    settled: set[str] = set()
    for made, line in _calls.get(graph, ()):
        names = {op.name for op in ops[made]} - settled
        if line:
            lines.update(dict.fromkeys(names, line))
        else:
            lines.update(dict.fromkeys(names - lines.keys()))
            settled |= names
    return lines
