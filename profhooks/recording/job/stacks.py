"""Reads a Python stack: the user's line, and what TensorFlow is doing for it."""

from __future__ import annotations

import linecache
import re
import sys
from types import CodeType, FrameType
from typing import NamedTuple, Tuple

from profhooks import tf_internals
from profhooks.tf_internals import Doing
from profhooks.trace.source import is_our_file, is_users_file

# The function that calls each hook and callback. The user's frames outside it are no part of that hook.
_HOOK_CALLER = "timed_hook"
# A call can go on for some lines after the one that its frame gives.
_LINES_OF_A_CALL = 8

Line = Tuple[CodeType, int]


class Place(NamedTuple):
    function: str | None = None
    source: str | None = None
    doing: Doing | None = None  # None for the user's own Python, and libraries other than TensorFlow and Keras.


def stack_of(frame: FrameType | None) -> list[Line]:
    """Innermost first. Frames go on changing, so this copies them as quickly as it can."""
    stack = []
    while frame is not None:
        stack.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return stack


def place_of(stack: list[Line], step_code: CodeType | None = None) -> Place:
    """The innermost of the user's lines. `step_code` is the function that holds `with tracer.step()`."""
    is_ours = bool(stack) and is_our_file(stack[0][0].co_filename)
    users: list[Line] = []
    inside: set[Doing | None] = set()  # What runs inside the first of them.
    for code, line in stack:
        if code.co_name == _HOOK_CALLER:
            break
        if _is_users(code):
            users.append((code, line))
        else:
            doing = tf_internals.doing_in(code, line)
            if doing is Doing.TRACING:  # The user's code inside it runs only because it is being traced.
                users.clear()
            if not users:
                inside.add(doing)
    doing = Doing.PROFILING if is_ours else min(filter(None, inside), default=None)
    if not users:
        return Place(doing=doing)
    codes = [code for code, _ in users]
    if doing in (Doing.LAYERS, Doing.OPS) and step_code in codes[1:]:
        # An eager step is mended where the function that it calls is defined.
        called = codes[codes.index(step_code) - 1]
        return Place(called.co_name, f"{called.co_filename}:{called.co_firstlineno}", doing)
    named = next((code for code in codes if not code.co_name.endswith(("comp>", "genexpr>"))), codes[0])
    return Place(named.co_name, _source(*users[0]), doing)


def users_line() -> str | None:
    """On this thread."""
    return place_of(stack_of(sys._getframe())).source


def is_called_from(folder: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and folder not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


class Caller:
    """The user's function that is now making a session or calling `fit`."""

    def __init__(self) -> None:
        frame: FrameType | None = sys._getframe()
        while frame is not None and not _is_users(frame.f_code):
            frame = frame.f_back
        self.source = _source(frame.f_code, frame.f_lineno) if frame else None
        self.code = frame.f_code if frame else None
        self._file, self._first_line, self._line = (
            (frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lineno) if frame else ("", 0, 0)
        )

    def line_with(self, pattern: str) -> str | None:
        """Where it gives a setting of TensorFlow's, such as how often to save. Failing that, the call's own line."""
        call = [self._line]
        while len(call) < _LINES_OF_A_CALL and self._text(*call).count("(") > self._text(*call).count(")"):
            call.append(call[-1] + 1)
        for line in [*call, *range(self._line - 1, self._first_line - 1, -1)]:
            if re.search(pattern, self._text(line)):
                return f"{self._file}:{line}"
        return self.source

    def _text(self, *lines: int) -> str:
        return "".join(linecache.getline(self._file, line).partition("#")[0] for line in lines)


def _source(code: CodeType, line: int) -> str:
    return f"{code.co_filename}:{line or code.co_firstlineno}"


def _is_users(code: CodeType) -> bool:
    # Python generates methods of named tuples and data classes as "<string>", and so does `python -c` the program.
    is_generated = code.co_filename == "<string>" and code.co_name.startswith(("<lambda", "__"))
    return is_users_file(code.co_filename) and not is_generated
