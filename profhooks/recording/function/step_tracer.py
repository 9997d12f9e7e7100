from __future__ import annotations

from typing import TYPE_CHECKING, ContextManager, Iterable

from profhooks import files
from profhooks.checks import whole_number
from profhooks.options import Options, takes_options
from profhooks.recording.function.tracer import FunctionTracer, function_recorder
from profhooks.sinks.base import AnySink

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Step:
    __slots__ = ("_tracer",)

    def __init__(self, tracer: FunctionTracer) -> None:
        self._tracer = tracer

    def __enter__(self) -> None:
        self._tracer.begin()

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        self._tracer.end(1, failure)


@takes_options
class StepTracer:
    """Traces some steps of a TensorFlow 2 loop: `with tracer.step(): train_step(batch)`, then `close()`.

    Args:
        output_dir: Where the four standard sinks write.
        first_step: The number of the first step, when training resumes from a checkpoint.
        sinks, standard_sinks: As for `TraceHook`.
    """

    def __init__(
        self,
        output_dir: files.PathLike | None = None,
        *,
        first_step: int = 0,
        sinks: Iterable[AnySink] | None = None,
        standard_sinks: bool = True,
        **options: Unpack[Options],
    ) -> None:
        self._first_step = whole_number("first_step", first_step, minimum=0)
        self._recorder = function_recorder(output_dir, sinks, standard_sinks, options)
        self._tracer = FunctionTracer(self._recorder, "step", self._current_step)
        self._context = _Step(self._tracer)

    def _current_step(self) -> int:
        return self._first_step + self._tracer.runs - 1

    def step(self) -> ContextManager[None]:
        """Marks one step. Use it around the call of a `tf.function`, not inside one."""
        return self._context

    def close(self) -> None:
        """Writes what is pending and closes the sinks. Without this call, that happens at exit."""
        self._tracer.finish()
        self._recorder.close()

    def __enter__(self) -> StepTracer:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()
