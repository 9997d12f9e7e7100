"""Finds the step among the `tf.function` calls of a script, and marks each call of it."""

from __future__ import annotations

import contextlib
import threading
import weakref
from typing import Any, Callable, Iterator

import tensorflow as tf

from profhooks import tf_internals
from profhooks.recording.function.retraces import describe_call
from profhooks.recording.function.step_tracer import StepTracer
from profhooks.recording.function.tracer import FunctionTracer
from profhooks.recording.process import clock
from profhooks.recording.recorder import Recorder
from profhooks.recording.script.step_choice import Callee, StepChoice

_MOST_CALLEES = 256


class FunctionCalls:
    """Until `stop`, sees each call of a `tf.function` from eager code. An error of its own switches it off."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._choice = StepChoice()
        self._tracer: FunctionTracer | None = None
        self._callees: weakref.WeakKeyDictionary[Any, Callee] = weakref.WeakKeyDictionary()
        # By name and calling line, so that a function that is made anew for each step is still one step.
        self._by_call: dict[object, Callee] = {}
        self._in_call = threading.Lock()  # Calls inside or beside one that is being timed are left alone.
        self._other_loops: set[object] = set()
        self._patches = [
            tf_internals.Patch(type(tf.function(lambda: None)), "__call__", self._call),
            tf_internals.Patch(StepTracer, "step", self._users_step),
            tf_internals.Patch(StepTracer, "close", self._users_close),
        ]

    def stop(self) -> None:
        for patch in self._patches:
            patch.undo()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For a loop that Keras runs."""
        loop = object()
        self._other_loops.add(loop)
        try:
            yield
        finally:
            self._other_loops.discard(loop)

    def _users_step(self, step: Callable[..., Any], tracer: StepTracer) -> Any:
        self._other_loops.add(id(tracer))
        return step(tracer)

    def _users_close(self, close: Callable[..., Any], tracer: StepTracer) -> None:
        self._other_loops.discard(id(tracer))
        close(tracer)

    def _call(self, *given: Any, **keywords: Any) -> Any:
        call, function = given[:2]  # Not named above, where the user's keywords could clash with them.
        if self._other_loops or not tf.executing_eagerly() or not self._in_call.acquire(False):
            return call(*given[1:], **keywords)
        try:
            callee = self._guarded(self._find, function)
            if callee is None:
                return call(*given[1:], **keywords)
            tracer = self._tracer if callee is self._choice.step else None
            if tracer:
                tracer.begin()
            start_secs = clock()
            try:
                result = call(*given[1:], **keywords)
            except BaseException as failure:
                if tracer:
                    tracer.end(failure=failure)
                raise
            secs = clock() - start_secs
            if tracer:
                tracer.end()
            self._guarded(self._note_call, function, callee, secs)
            return result
        finally:
            self._in_call.release()

    def _guarded(self, action: Callable[..., Any], *arguments: object) -> Any:
        try:
            return action(*arguments)
        except Exception as error:
            self.stop()
            self._recorder.warn_once.fault(error, "so calls of tf.function are not profiled")
            return None

    def _find(self, function: Any) -> Callee:
        callee = self._callees.get(function)
        if callee is None:
            call = describe_call(function)
            callee = self._by_call.pop(call, Callee(call.function))
            self._callees[function] = self._by_call[call] = callee
            if len(self._by_call) > _MOST_CALLEES:
                del self._by_call[next(iter(self._by_call))]
        return callee

    def _note_call(self, function: Any, callee: Callee, secs: float) -> None:
        if not callee.trains and callee.graphs != function.experimental_get_tracing_count():
            for concrete in tf_internals.traces_of(function)[callee.graphs :]:
                reads, writes = tf_internals.use_of_weights(concrete)
                callee.uses_model |= reads
                callee.trains |= writes
                callee.graphs += 1
        if self._choice.add_call(callee, secs):
            self._follow(callee)

    def _follow(self, step: Callee) -> None:
        if self._tracer:
            self._tracer.finish()
        has_ended = 1
        self._tracer = FunctionTracer(self._recorder, step.name, lambda: step.calls - has_ended, step.trains)
        # Its graph showed it to be the step only after the call, which still counts.
        self._tracer.begin()
        self._tracer.end()
        has_ended = 0
