"""Finds, in the user's files, the calls that made layers which already exist. Keras keeps no stack for a layer."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from collections import defaultdict
from types import FrameType
from typing import Any, Iterable, Iterator, NamedTuple

from profhooks.trace.source import is_users_file


class _Site(NamedTuple):
    source: str
    scope: object  # The function, or the module, that holds it.
    name: object  # The `name` that it gives, where that is written out.


def lines_of_layers(layers: Iterable[Any], files: Iterable[str]) -> Iterator[tuple[Any, str]]:
    """Only where there is no doubt: by a layer's name, or where one function has as many calls as there are layers."""
    sites: dict[str, list[_Site]] = defaultdict(list)
    for file in files:
        for class_name, site in _sites_in(file):
            sites[class_name].append(site)
    by_class = defaultdict(list)
    for layer in layers:
        by_class[type(layer).__name__].append(layer)
    for class_name, own in by_class.items():
        names = [site.name for site in sites[class_name]]
        named = {site.name: site for site in sites[class_name] if site.name and names.count(site.name) == 1}
        yield from ((layer, named[layer.name].source) for layer in own if layer.name in named)
        others = sorted((layer for layer in own if layer.name not in named), key=_number)
        nameless = [site for site in sites[class_name] if not site.name]
        if len(others) == len(nameless) == len(set(map(_number, others))) and len({s.scope for s in nameless}) == 1:
            yield from zip(others, (site.source for site in nameless))


def files_on_stack() -> list[str]:
    frame: FrameType | None = sys._getframe()
    files = []
    while frame is not None:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    return [file for file in dict.fromkeys(files) if is_users_file(file)]


def _number(layer: Any) -> int:
    """Keras numbers the layers of a class as they are made: dense, dense_1 and so on."""
    found = re.search(r"_(\d+)$", layer.name)
    return int(found.group(1)) if found else 0


def _sites_in(file: str) -> Iterator[tuple[str, _Site]]:
    try:
        module = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # It has been edited since it was run.
        return
    waiting: list[tuple[ast.AST, ast.AST]] = [(module, module)]
    while waiting:
        node, scope = waiting.pop()
        if isinstance(node, ast.Call):
            name = next((getattr(each.value, "value", None) for each in node.keywords if each.arg == "name"), None)
            class_name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            yield class_name, _Site(f"{file}:{node.lineno}", scope, name if isinstance(name, str) else None)
        inner = node if isinstance(node, ast.FunctionDef) else scope
        waiting += [(child, inner) for child in reversed(list(ast.iter_child_nodes(node)))]
