from __future__ import annotations

from typing import Any, ContextManager, Iterable

from profhooks import files
from profhooks.checks import whole_number
from profhooks.options import make_options
from profhooks.recording.profiled_steps import ProfiledSteps, require_profiler
from profhooks.recording.recorder import Recorder
from profhooks.sinks.base import Sink


class _Step:
    __slots__ = ("_steps",)

    def __init__(self, steps: ProfiledSteps) -> None:
        self._steps = steps

    def __enter__(self) -> None:
        self._steps.begin()

    def __exit__(self, kind: Any, failure: BaseException | None, traceback: Any) -> None:
        self._steps.end(1, failure)


class StepTracer:
    """Traces some steps of a TensorFlow 2 loop: `with tracer.step(): train_step(batch)`, then `close()`.

    Args:
        output_dir: Where the four standard sinks write.
        first_step: The number of the first step, when training resumes from a checkpoint.
        sinks, standard_sinks, **options: As for `TraceHook`, `every_n_steps` among them.
    """

    def __init__(
        self,
        output_dir: files.PathLike | None = None,
        *,
        first_step: int = 0,
        sinks: Iterable[Sink] | None = None,
        standard_sinks: bool = True,
        **options: Any,
    ) -> None:
        require_profiler()
        self._first_step = whole_number("first_step", first_step, minimum=0)
        self._recorder = Recorder.create(output_dir, sinks, make_options(options), standard_sinks)
        self._steps = ProfiledSteps(self._recorder, "step", self._current_step)
        self._context = _Step(self._steps)

    def _current_step(self) -> int:
        return self._first_step + self._steps.runs - 1

    def step(self) -> ContextManager[None]:
        """Marks one step. Use it around the call of a `tf.function`, not inside one."""
        return self._context

    def close(self) -> None:
        """Writes what is pending and closes the sinks. Without this call, that happens at exit."""
        self._steps.finish()
        self._recorder.close()

    def __enter__(self) -> StepTracer:
        return self

    def __exit__(self, *failure: Any) -> None:
        self.close()
