"""Finds, in the user's files, the call that made an eager dataset. TensorFlow keeps no stack for one."""

from __future__ import annotations

import ast
import linecache
import sys
from types import CodeType, FrameType
from typing import Iterable, NamedTuple

from profhooks.trace.source import is_users_file

# Where the method is not the stage's kind in lower case.
_METHODS = {"TensorSlice": "fromtensorslices", "Tensor": "fromtensors", "Generator": "fromgenerator"}


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class _Site(NamedTuple):
    line: Line
    method: str
    arguments: frozenset[object]  # The names in them, and the lines of their lambdas.
    scope: range  # The lines of the function, or the module, that holds it.


class CallSites:
    """Looks in the files of this thread's stack, and those of the functions that it is asked about."""

    def __init__(self) -> None:
        self._sites: dict[str, list[_Site]] = {}
        self._stack: list[Line] = []
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if is_users_file(frame.f_code.co_filename):
                self._stack.append(Line(frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back

    def given(self, kind: str, functions: list[CodeType]) -> Line:
        """The call that was given one of these functions; failing that, the first one's own line."""
        own = [Line(function.co_filename, function.co_firstlineno) for function in functions]
        for function, line in zip(functions, own):
            wanted = line if function.co_name == "<lambda>" else function.co_name
            sites = [site for site in self._calls(kind, [line, *self._stack]) if wanted in site.arguments]
            found = sites[0].line if len({site.line for site in sites}) == 1 else self._latest(sites)
            if found:
                return found
        return own[0]

    def near(self, kind: str, neighbours: Iterable[Line]) -> Line | None:
        """The call closest to another stage's, in the same function; or the last that led up to the running line."""
        for neighbour in neighbours:
            lines = [site.line for site in self._calls(kind, [neighbour]) if neighbour.number in site.scope]
            if lines:
                return min(lines, key=lambda line: abs(line.number - neighbour.number))
        sites = self._calls(kind, self._stack)
        return sites[0].line if len(sites) == 1 else self._latest(sites)

    def _latest(self, sites: list[_Site]) -> Line | None:
        for file, number in self._stack:
            lines = [s.line for s in sites if s.line.file == file and s.line.number <= number and number in s.scope]
            if lines:
                return max(lines)
        return None

    def _calls(self, kind: str, places: Iterable[Line]) -> list[_Site]:
        files = dict.fromkeys(place.file for place in places)
        for file in files.keys() - self._sites.keys():
            self._sites[file] = _sites_in(file)
        return [site for file in files for site in self._sites[file] if site.method == _METHODS.get(kind, kind.lower())]


def _sites_in(file: str) -> list[_Site]:
    lines = linecache.getlines(file)
    try:
        waiting: list[tuple[ast.AST, range]] = [(ast.parse("".join(lines)), range(len(lines) + 1))]
    except (SyntaxError, ValueError):  # It has been edited since it was run.
        return []
    sites = []
    while waiting:
        node, scope = waiting.pop()
        if isinstance(node, ast.FunctionDef):
            scope = range(node.lineno, (getattr(node, "end_lineno", None) or len(lines)) + 1)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            given = [part for each in [*node.args, *node.keywords] for part in ast.walk(each)]
            names = frozenset(getattr(part, "id", None) or getattr(part, "attr", None) for part in given)
            names |= {Line(file, part.lineno) for part in given if isinstance(part, ast.Lambda)}
            # In a chain of calls, a method's name is on the last line of all that comes before its bracket.
            line = Line(file, getattr(node.func, "end_lineno", None) or node.lineno)
            method = node.func.attr.lower().replace("_", "").replace("dataset", "")
            if "random" not in (getattr(node.func.value, "attr", None), getattr(node.func.value, "id", None)):
                sites.append(_Site(line, method, names, scope))
        waiting += [(child, scope) for child in ast.iter_child_nodes(node)]
    return sites
