from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator

import tensorflow as tf

from profhooks import files
from profhooks.options import make_options
from profhooks.recording.profiled_steps import ProfiledSteps, require_profiler
from profhooks.recording.recorder import Recorder
from profhooks.sinks.base import Sink


class _Callback(tf.keras.callbacks.Callback):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._supports_tf_logs = True  # Keras 2 would otherwise turn each batch's logs into NumPy for us.
        self._loops: dict[str, ProfiledSteps] = {}
        self._first_steps = {"train": 0, "test": 0, "predict": 0}
        self._batches = dict(self._first_steps)
        self._batches_done = dict(self._first_steps)

    def _end_loops(self, failure: BaseException | None = None) -> None:
        for mode in reversed(list(self._loops)):
            if failure is not None:
                self._loops[mode].end(failure=failure)
                failure = None
            self._loops.pop(mode).finish()

    def _begin_loop(self, mode: str) -> None:
        ProfiledSteps.abandon_running()
        if mode == "train":
            self._end_loops()  # An error ended the last one.
        if mode in self._loops:
            # Validation inside `fit` is one loop, counted on from epoch to epoch.
            self._first_steps[mode] += self._batches_done[mode]
        else:
            self._first_steps[mode] = 0
            self._loops[mode] = ProfiledSteps(
                self._recorder, mode, lambda: self._first_steps[mode] + self._batches[mode]
            )
        self._batches_done[mode] = 0

    def _end_loop(self, mode: str) -> None:
        if mode == "train" or "train" not in self._loops:
            self._end_loops()

    def _begin_batch(self, mode: str, batch: int) -> None:
        if mode in self._loops:
            self._batches[mode] = int(batch)
            self._loops[mode].begin()

    def _end_batch(self, mode: str, batch: int) -> None:
        if mode in self._loops:
            self._batches_done[mode] = int(batch) + 1
            # With steps_per_execution, Keras gives the first batch at the start and the last at the end.
            self._loops[mode].end(steps=max(1, int(batch) - self._batches[mode] + 1))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        try:
            self._first_steps["train"] = int(self.model.optimizer.iterations.numpy())
        except (AttributeError, TypeError, NotImplementedError):  # A model with optimisers of its own.
            self._first_steps["train"] += self._batches_done["train"]

    def on_train_begin(self, logs: Any = None) -> None:
        self._begin_loop("train")

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin_batch("train", batch)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end_batch("train", batch)

    def on_train_end(self, logs: Any = None) -> None:
        self._end_loop("train")

    def on_test_begin(self, logs: Any = None) -> None:
        self._begin_loop("test")

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin_batch("test", batch)

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end_batch("test", batch)

    def on_test_end(self, logs: Any = None) -> None:
        self._end_loop("test")

    def on_predict_begin(self, logs: Any = None) -> None:
        self._begin_loop("predict")

    def on_predict_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin_batch("predict", batch)

    def on_predict_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end_batch("predict", batch)

    def on_predict_end(self, logs: Any = None) -> None:
        self._end_loop("predict")


class KerasCallback(_Callback):
    """Traces some batches of `fit`, `evaluate` and `predict`. It takes `TraceHook`'s arguments.

    In `fit` a trace's step is the optimiser's iteration count. `evaluate` and `predict` count batches.
    """

    def __init__(
        self,
        output_dir: files.PathLike | None = None,
        *,
        sinks: Iterable[Sink] | None = None,
        standard_sinks: bool = True,
        **options: Any,
    ) -> None:
        require_profiler()
        super().__init__(Recorder.create(output_dir, sinks, make_options(options), standard_sinks))

    def close(self) -> None:
        """Writes what is pending and closes the sinks. Without this call, that happens at exit."""
        self._end_loops()
        self._recorder.close()


@contextlib.contextmanager
def recording_callback(recorder: Recorder) -> Iterator[Any]:
    """A callback for one `fit`. Unlike Keras, the block tells it of errors."""
    callback = _Callback(recorder)
    try:
        yield callback
    except BaseException as error:
        callback._end_loops(error)
        raise
