"""Gives the ops of Keras's own layers the line that made the layer. Their stacks lead only to the model's call."""

from __future__ import annotations

import contextlib
import sys
import weakref
from types import FrameType
from typing import Any, Callable

from profhooks import tf_internals
from profhooks.recording.function.layer_sites import files_on_stack, lines_of_layers
from profhooks.trace.source import is_users_file

_made_at: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
# By graph, each call of a layer, inner ones first: the slice of ops that it added, and its line if it is Keras's own.
_calls: weakref.WeakKeyDictionary[Any, list[tuple[slice, str | None]]] = weakref.WeakKeyDictionary()


def watch_layers(keras: Any) -> list[tf_internals.Patch]:
    """For layers that are made from now on."""

    def make(original: Callable[..., Any], layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if _is_keras_layer(keras, layer):
            frame: FrameType | None = sys._getframe()
            while frame and not is_users_file(frame.f_code.co_filename):
                frame = frame.f_back
            if frame:
                _made_at[layer] = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        return original(layer, *arguments, **keywords)

    if not tf_internals.can_watch_tracing():  # No graph is joined there.
        return []
    layer_class = keras.layers.Layer
    return [tf_internals.patch_layer_making(layer_class, make), tf_internals.Patch(layer_class, "__call__", _call)]


def watch_made_layers(keras: Any, model: Any) -> list[tf_internals.Patch]:
    """For a model that was made unwatched, and is yet to be traced."""
    if not tf_internals.can_watch_tracing():
        return []
    layers = tf_internals.layers_in(model)
    classes = [type(layer) for layer in layers if type(layer).__module__ in sys.modules]
    files = [*files_on_stack(), *(getattr(sys.modules[each.__module__], "__file__", None) or "" for each in classes)]
    unseen = [layer for layer in layers if _is_keras_layer(keras, layer) and layer not in _made_at]
    _made_at.update(lines_of_layers(unseen, filter(is_users_file, dict.fromkeys(files))))
    return [tf_internals.Patch(keras.layers.Layer, "__call__", _call)] if any(map(_made_at.get, unseen)) else []


def _is_keras_layer(keras: Any, layer: Any) -> bool:
    return type(layer).__module__.startswith(("keras.", "tf_keras.")) and not isinstance(layer, keras.Model)


def _call(*given: Any, **keywords: Any) -> Any:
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
