from __future__ import annotations

import contextlib
import functools
import threading
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator

import tensorflow as tf

from profhooks import files, tf_internals
from profhooks.options import Options, takes_options
from profhooks.recording.function.layer_lines import watch_made_layers
from profhooks.recording.function.timing import FunctionTiming
from profhooks.recording.function.tracer import FunctionTracer, function_recorder
from profhooks.recording.job.job import Job
from profhooks.recording.job.timed_hooks import TimedHook
from profhooks.recording.recorder import Recorder
from profhooks.sinks.base import AnySink

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Callback(tf.keras.callbacks.Callback):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        tf_internals.accept_tensor_logs(self)
        self._patches = contextlib.ExitStack()
        self._batch_thread_id: int | None = None  # Set while a batch is under way.
        self._loops: dict[str, FunctionTracer] = {}
        self._first_steps = {"train": 0, "test": 0, "predict": 0}
        self._batches = dict(self._first_steps)
        self._batches_done = dict(self._first_steps)

    def end_loops(self, failure: BaseException | None = None) -> None:
        self._batch_thread_id = None
        self._patches.close()
        for mode in reversed(list(self._loops)):
            if failure is not None:
                self._loops[mode].end(failure=failure)
                failure = None
            self._loops.pop(mode).finish()

    def _begin_loop(self, mode: str) -> None:
        FunctionTracer.abandon_running()
        if mode == "train":
            self.end_loops()  # An error ended the last one.
        if mode in self._loops:
            # Validation inside `fit` is one loop, counted on from epoch to epoch.
            self._first_steps[mode] += self._batches_done[mode]
        else:
            if not self._loops and tf_internals.can_watch_tracing():
                self._patches.callback(tf_internals.patch_graph_calls(self._call).undo)
            self._first_steps[mode] = 0
            self._loops[mode] = FunctionTracer(
                self._recorder,
                mode,
                lambda: self._first_steps[mode] + self._batches[mode],
                trains=mode == "train",
                interface="keras",
                is_eager=bool(getattr(self.model, "run_eagerly", False)) or tf.config.functions_run_eagerly(),
                model=self.model,
            )
            if mode == "train":
                self._time_callbacks(self._loops[mode].timing)
                self._watch_layers()
        self._batches_done[mode] = 0

    def _call(self, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Keras tells callbacks of no error, so a lack of memory is seen as it leaves the batch's function."""
        try:
            return call(*arguments, **keywords)
        except tf.errors.ResourceExhaustedError as error:
            if threading.get_ident() == self._batch_thread_id:
                self.end_loops(error)
            raise

    def _time_callbacks(self, timing: FunctionTiming) -> None:
        try:
            self._patches.enter_context(_timed_callbacks(timing))
        except Exception as error:
            self._recorder.warn_once.fault(error, "so callbacks are not timed")

    def _watch_layers(self) -> None:
        try:
            for patch in watch_made_layers(tf.keras, self.model):
                self._patches.callback(patch.undo)
        except Exception as error:
            self._recorder.warn_once.fault(error, "so Keras's layers lack their lines")

    def _end_loop(self, mode: str) -> None:
        if mode == "train" or "train" not in self._loops:
            self.end_loops()

    def _begin_batch(self, mode: str, batch: int) -> None:
        if mode in self._loops:
            self._batches[mode] = int(batch)
            self._batch_thread_id = threading.get_ident()
            self._loops[mode].begin()

    def _end_batch(self, mode: str, batch: int) -> None:
        if mode in self._loops:
            self._batch_thread_id = None
            self._batches_done[mode] = int(batch) + 1
            # With steps_per_execution, Keras gives the first batch at the start and the last at the end.
            self._loops[mode].end(steps=max(1, int(batch) - self._batches[mode] + 1))

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        try:
            self._first_steps["train"] = int(self.model.optimizer.iterations.numpy())
        except (AttributeError, TypeError, NotImplementedError):  # A model with optimisers of its own.
            self._first_steps["train"] += self._batches_done["train"]

    def on_train_begin(self, logs: object = None) -> None:
        self._begin_loop("train")

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        self._begin_batch("train", batch)

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._end_batch("train", batch)

    def on_train_end(self, logs: object = None) -> None:
        self._end_loop("train")

    def on_test_begin(self, logs: object = None) -> None:
        self._begin_loop("test")

    def on_test_batch_begin(self, batch: int, logs: object = None) -> None:
        self._begin_batch("test", batch)

    def on_test_batch_end(self, batch: int, logs: object = None) -> None:
        self._end_batch("test", batch)

    def on_test_end(self, logs: object = None) -> None:
        self._end_loop("test")

    def on_predict_begin(self, logs: object = None) -> None:
        self._begin_loop("predict")

    def on_predict_batch_begin(self, batch: int, logs: object = None) -> None:
        self._begin_batch("predict", batch)

    def on_predict_batch_end(self, batch: int, logs: object = None) -> None:
        self._end_batch("predict", batch)

    def on_predict_end(self, logs: object = None) -> None:
        self._end_loop("predict")


class _StepEnd(tf.keras.callbacks.Callback):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._job.end_step()


@contextlib.contextmanager
def _timed_callbacks(timing: FunctionTiming) -> Iterator[None]:
    """Times the callbacks of the `fit` that is starting, and ends each step after the last of them."""
    callbacks = tf_internals.calling_callbacks()
    given, job = list(callbacks), timing.job
    methods = "on_train_batch_begin", "on_train_batch_end", "on_epoch_begin", "on_epoch_end"
    timed = functools.partial(TimedHook, tf.keras.callbacks.Callback, methods, job, timing.origin)
    if callbacks and job.thread_id is not None:
        callbacks[:] = [each if isinstance(each, (_Callback, _StepEnd)) else timed(each) for each in given]
        callbacks.append(_StepEnd(job))
        timing.ends_steps = False
    try:
        yield
    finally:
        callbacks[:] = given


@takes_options
class KerasCallback(_Callback):
    """Traces some batches of `fit`, `evaluate` and `predict`.

    In `fit` a trace's step is the optimiser's iteration count. `evaluate` and `predict` count batches.

    Args:
        output_dir, sinks, standard_sinks: As for `TraceHook`.
    """

    def __init__(
        self,
        output_dir: files.PathLike | None = None,
        *,
        sinks: Iterable[AnySink] | None = None,
        standard_sinks: bool = True,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(function_recorder(output_dir, sinks, standard_sinks, options))

    def close(self) -> None:
        """Writes what is pending and closes the sinks. Without this call, that happens at exit."""
        self.end_loops()
        self._recorder.close()


@contextlib.contextmanager
def recording_callback(recorder: Recorder) -> Iterator[_Callback]:
    """A callback for one `fit`. Unlike Keras, the block tells it of errors."""
    callback = _Callback(recorder)
    try:
        yield callback
    except BaseException as error:
        callback.end_loops(error)
        raise
