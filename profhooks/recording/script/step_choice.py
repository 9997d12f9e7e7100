"""Chooses which of a script's functions is its step. It is given the times, and reads no clock."""

from __future__ import annotations

import math
from dataclasses import dataclass

# A function is judged each time it has been called so often.
_SHORT_ROUND_CALLS, _ROUND_CALLS = 3, 16
_TAKEOVER_FACTOR = 2
# One that uses no model is a helper, unless every call or their sum takes this long.
_HELPER_CALL_SECS, _HELPER_TOTAL_SECS = 0.002, 2
_LEAST_TOTAL_SECS = 0.05  # On a busy machine, a helper's first few calls can all be slow.


@dataclass(eq=False)
class Callee:
    """A function that eager code calls."""

    name: str
    graphs: int = 0  # How many the next two were read from.
    uses_model: bool = False
    trains: bool = False
    calls: int = 0
    secs: float = 0  # This and the next leave out the first call, which traces.
    shortest_secs: float = math.inf
    # As its round began: its calls, its time, and that of all steps.
    round_start: tuple[int, float, float] = (0, 0, 0)

    @property
    def is_helper(self) -> bool:
        least_secs = _HELPER_TOTAL_SECS if self.shortest_secs < _HELPER_CALL_SECS else _LEAST_TOTAL_SECS
        return not self.uses_model and self.secs < least_secs


class StepChoice:
    """A function that trains comes before one that does not. Among equals, the one that takes the time is the step."""

    def __init__(self) -> None:
        self.step: Callee | None = None
        self._steps_secs = 0.0
        self._round_calls = _ROUND_CALLS

    def add_call(self, callee: Callee, secs: float) -> bool:
        """Whether this call makes `callee` the step."""
        callee.calls += 1
        if callee.calls == 1:
            callee.round_start = 0, 0, self._steps_secs
        elif callee is self.step:
            self._steps_secs += secs
        else:
            callee.secs += secs
            callee.shortest_secs = min(callee.shortest_secs, secs)
        if callee is self.step or not self._wins(callee):
            return False
        if self.step:
            self.step.round_start = self.step.calls, self.step.secs, self._steps_secs
            self._round_calls *= 2  # So that two functions do not keep taking it from each other.
        self.step = callee
        return True

    def _wins(self, callee: Callee) -> bool:
        step = self.step
        if callee.trains and not (step and step.trains):
            return True
        # One call that wrote weights may only have loaded or copied them.
        if step and step.trains and step.calls > 1 and not callee.trains:
            return False
        calls, secs, steps_secs = callee.round_start
        is_open = step is None or (step.calls == 1 and callee.trains)
        if callee.calls - calls < (_SHORT_ROUND_CALLS if is_open else self._round_calls):
            return False
        callee.round_start = callee.calls, callee.secs, self._steps_secs
        is_larger = callee.secs - secs > _TAKEOVER_FACTOR * (self._steps_secs - steps_secs)
        return is_larger and (callee.trains or not callee.is_helper)
