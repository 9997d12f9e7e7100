"""Argument checks that name the argument, its value and the fix."""

from __future__ import annotations

import math
import numbers
from typing import Any


class InputError(ValueError):
    """A value from the user that cannot be used, as opposed to a fault of ours. The message names the fix."""


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    message = f"{name} must be a whole number of {minimum} or more, not {value!r}"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(message)
    number = float(value)
    if not number.is_integer() or number < minimum:
        raise InputError(message)
    return int(number)


def number_above(name: str, value: Any, bound: float = 0) -> float:
    message = f"{name} must be a number above {bound}, not {value!r}"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(message)
    if not bound < float(value) < math.inf:
        raise InputError(message)
    return float(value)
