"""Profiles whatever this process trains. TensorFlow is imported by the script, after its own set-up."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from typing import Any, Callable

from profhooks.log import logger
from profhooks.options import Options
from profhooks.pipeline import writer
from profhooks.recording.after_import import after_import
from profhooks.recording.recorder import Recorder
from profhooks.sinks.base import Sink


class ProcessProfile:
    def __init__(self, output_dir: str, sinks: list[Sink], options: Options) -> None:
        self._recorder = Recorder(output_dir, sinks, options)
        self._patches = contextlib.ExitStack()
        self._process_id = os.getpid()
        # Held open, so that the summary and any "nothing traced" come once, at exit.
        self._recorder.start_session()
        after_import("tensorflow", functools.partial(self._guarded, self._patch_sessions))
        for keras in ("keras", "tf_keras"):
            after_import(keras, functools.partial(self._guarded, self._patch_keras))

    def finish(self) -> None:
        if os.getpid() != self._process_id:
            return
        for finish in list(writer.unfinished):
            finish()
        self._patches.close()
        self._recorder.end_session(
            "no session or Keras fit() ran a step. For a loop of tf.function calls, add profhooks.StepTracer.", runs=0
        )
        self._recorder.close()

    def _guarded(self, patch: Callable[[Any], None], module: Any) -> None:
        try:
            patch(module)
        except Exception as error:
            logger.warning("Cannot profile %s: %r. The script goes on.", module.__name__, error)

    def _patch_sessions(self, tensorflow: Any) -> None:
        from profhooks.recording.all_sessions import watch_all_sessions
        from profhooks.recording.trace_watcher import TraceWatcher

        self._patches.enter_context(watch_all_sessions(lambda session: TraceWatcher(session, self._recorder)))

    def _patch_keras(self, keras: Any) -> None:
        fit = keras.Model.fit
        signature = inspect.signature(fit)

        @functools.wraps(fit)
        def profiled_fit(*arguments: Any, **keywords: Any) -> Any:
            import tensorflow as tf

            # In graph mode Keras runs a session, which is watched already.
            if not tf.executing_eagerly():
                return fit(*arguments, **keywords)
            from profhooks.recording.keras_callback import recording_callback

            bound = signature.bind(*arguments, **keywords)
            others = bound.arguments.get("callbacks") or []
            if not isinstance(others, (list, tuple)):
                others = getattr(others, "callbacks", [others])
            with recording_callback(self._recorder) as callback:
                bound.arguments["callbacks"] = [*others, callback]
                return fit(*bound.args, **bound.kwargs)

        keras.Model.fit = profiled_fit
