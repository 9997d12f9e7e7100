"""Starts the profiler for its iterator events. Each function gives the one that stops it."""

from __future__ import annotations

import tempfile
import threading
from typing import Callable, List

import tensorflow as tf

from profhooks import files, tf_internals
from profhooks.recording.session.intercept import unobserved
from profhooks.trace.iterator_calls import Call, calls_in_trace, calls_in_xplane
from profhooks.trace.trace import Trace

# Stopping gives a function that decodes, so that whoever wants the profiler need not wait for that.
Stop = Callable[[], Callable[[], List[Call]]]

_ITERATORS_LEVEL = 2


def start_profiler() -> Stop:
    return _start_waiting_run() if tf.__version__.startswith("1.") else _start_xplane()


def _start_xplane() -> Stop:
    folder = tempfile.TemporaryDirectory(prefix="profhooks-")
    try:
        stop_profiler = tf_internals.start_profiler(folder.name, _ITERATORS_LEVEL)
    except BaseException:
        folder.cleanup()
        raise

    def stop() -> Callable[[], list[Call]]:
        with folder:
            stop_profiler(True)
            data = b"".join(files.read(path) for path in files.walk(folder.name) if path.endswith(".xplane.pb"))
        return lambda: calls_in_xplane(data)

    return stop


def _start_waiting_run() -> Stop:
    """TensorFlow 1's profiler cuts iterators' names short. A FULL_TRACE run keeps them, and sees every thread."""
    v1, started, released = tf.compat.v1, threading.Event(), threading.Event()
    metadata = v1.RunMetadata()

    def wait() -> bool:
        started.set()
        return released.wait()

    def run() -> None:
        config = v1.ConfigProto(device_count={"GPU": 0}, use_per_session_threads=True, inter_op_parallelism_threads=1)
        options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
        try:
            with unobserved(), tf.Graph().as_default(), v1.Session(config=config) as session:
                session.run(tf.numpy_function(wait, [], tf.bool), options=options, run_metadata=metadata)
        except tf.errors.OpError:  # Another profiler came first.
            metadata.Clear()
        finally:
            started.set()

    def stop() -> Callable[[], list[Call]]:
        released.set()
        thread.join()
        return lambda: calls_in_trace(Trace(metadata))

    thread = threading.Thread(target=run, name="profhooks-input", daemon=True)
    thread.start()
    try:
        started.wait()
    except BaseException:
        released.set()
        raise
    return stop
