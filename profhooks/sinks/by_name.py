"""Sinks by the names that flags and commands use."""

from __future__ import annotations

import functools
import importlib
import inspect
from typing import Any, Callable, Iterable

from profhooks.sinks.base import AnySink
from profhooks.sinks.chrome import ChromeTraceSink
from profhooks.sinks.html_report import HtmlReportSink
from profhooks.sinks.memory_peak import MemoryPeakSink
from profhooks.sinks.run_metadata import RunMetadataSink
from profhooks.sinks.summary import SummarySink

_MAKERS: dict[str, Callable[[str], AnySink]] = {
    "run_metadata": RunMetadataSink,
    "run_metadata_text": functools.partial(RunMetadataSink, as_text=True),
    "chrome": ChromeTraceSink,
    "chrome_gzip": functools.partial(ChromeTraceSink, gzip=True),
    "memory": MemoryPeakSink,
    "summary": SummarySink,
    "html": HtmlReportSink,
}
# The raw trace goes first, since all else can be made from it.
STANDARD_NAMES = ("run_metadata", "chrome", "memory", "summary")
NAMES_HELP = (
    f"Sinks, separated by commas: {', '.join(_MAKERS)}, or your own as package.module:name. "
    f"The default is {','.join(STANDARD_NAMES)}."
)


def parse_names(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        _maker(name)
    return names


def make_sinks(names: Iterable[str], output_dir: str) -> list[AnySink]:
    return [_maker(name)(output_dir) for name in names]


def _maker(name: str) -> Callable[[str], AnySink]:
    if name in _MAKERS:
        return _MAKERS[name]
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    if not module:
        raise ValueError(f"there is no sink {name!r}. {NAMES_HELP}")
    try:
        found: Any = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"cannot import the sink {name!r} ({error}); check the name and PYTHONPATH") from error
    if not callable(found):
        raise ValueError(f"the sink {name!r} is not callable; name a function that takes a Trace, or a class")
    if not isinstance(found, type):
        return lambda output_dir: found
    return found if inspect.signature(found).parameters else lambda output_dir: found()
