"""The stored form of a job log: one JSON file a job, replaced whole as the job runs. See docs/files.md."""

from __future__ import annotations

import json
import os
import re
from typing import Any, Callable

from profhooks import files
from profhooks.log import logger
from profhooks.storage.store import read_versioned
from profhooks.trace.job_log import Constant, Feed, GraphGrowth, JobLog, Part, Retrace, Stalls, Stretch
from profhooks.trace.trace import TraceError
from profhooks.units import printable

_FILE_NAME = re.compile(r"job-.+\.json")
_FORMAT_VERSION = 1


class _Value:
    """A JSON value of one of some types."""

    def __init__(self, *types: type) -> None:
        self._types = types

    def write(self, value: Any) -> Any:
        return value

    def read(self, stored: Any) -> Any:
        if type(stored) not in self._types:
            raise ValueError(f"{stored!r:.40} is not of type {self._types[0].__name__}")
        if type(stored) is int and abs(stored) >= 2**63:
            raise ValueError(f"{stored!r:.40} is too large")
        return stored


class _Amount(_Value):
    def read(self, stored: Any) -> Any:
        if (super().read(stored) or 0) < 0:
            raise ValueError(f"{stored} is negative")
        return stored


class _Many(_Value):
    def __init__(self, item: _Value) -> None:
        super().__init__(list)
        self._item = item

    def write(self, value: Any) -> Any:
        return [self._item.write(item) for item in value]

    def read(self, stored: Any) -> Any:
        return tuple(self._item.read(item) for item in super().read(stored))


class _Record(_Value):
    def __init__(self, make: Callable[..., Any], *other_types: type, **keys: _Value) -> None:
        super().__init__(dict, *other_types)
        self._make = make
        self._keys = keys

    def write(self, value: Any) -> Any:
        return value and {key: form.write(getattr(value, key)) for key, form in self._keys.items()}

    def read(self, stored: Any) -> Any:
        if super().read(stored) is None:
            return None
        return self._make(**{key: form.read(stored[key]) for key, form in self._keys.items()})


_NULL = type(None)
_TEXT, _TEXT_OR_NULL = _Value(str), _Value(str, _NULL)
_AMOUNT, _AMOUNT_OR_NULL = _Amount(int), _Amount(int, _NULL)
_PARTS = _Many(
    _Record(Part, kind=_TEXT, name=_TEXT, source=_TEXT_OR_NULL, count=_AMOUNT, total_us=_AMOUNT, activity=_TEXT)
)
_STRETCH = _Record(
    Stretch,
    steps=_AMOUNT,
    total_us=_AMOUNT,
    longest_us=_AMOUNT,
    checkpoint_us=_AMOUNT,
    evaluation_us=_AMOUNT,
    stall_us=_AMOUNT,
    profiler_us=_AMOUNT,
)
_STALLS = _Record(
    Stalls,
    count=_AMOUNT,
    total_us=_AMOUNT,
    steps=_Many(_Value(int)),
    op=_TEXT_OR_NULL,
    op_type=_TEXT_OR_NULL,
    source=_TEXT_OR_NULL,
)
_RETRACE = _Record(
    Retrace,
    function=_TEXT,
    source=_TEXT_OR_NULL,
    count=_AMOUNT,
    argument=_TEXT_OR_NULL,
    change=_TEXT_OR_NULL,
    is_compile=_Value(bool),
)
_JOB_LOG = _Record(
    JobLog,
    id=_TEXT,
    task=_TEXT_OR_NULL,
    unix_time_secs=_Amount(float, int),
    steps=_AMOUNT,
    startup=_PARTS,
    parts=_PARTS,
    history=_Many(_STRETCH),
    first_step=_Value(int),
    batch_size=_AMOUNT_OR_NULL,
    interface=_TEXT,
    source=_TEXT_OR_NULL,
    stalls=_STALLS,
    feeds=_Many(_Record(Feed, name=_TEXT, form=_TEXT, dtype=_TEXT, bytes=_AMOUNT_OR_NULL)),
    growth=_Record(GraphGrowth, _NULL, ops=_AMOUNT, steps=_AMOUNT, source=_TEXT_OR_NULL),
    retraces=_Many(_RETRACE),
    constants=_Many(_Record(Constant, op=_TEXT, bytes=_AMOUNT, source=_TEXT_OR_NULL)),
)


def write_job_log(folder: str, log: JobLog) -> str:
    stem = "-".join(filter(None, ["job", files.safe_name(log.id), files.safe_name(log.task or "")]))
    path = files.join(folder, stem + ".json")
    files.write(path, json.dumps({"format_version": _FORMAT_VERSION, **_JOB_LOG.write(log)}).encode())
    return path


def read_job_logs(path: str) -> list[JobLog]:
    """The logs in a file, or in a folder and those under it, oldest first. A bad one is named and passed over."""
    logs = []
    for found in files.walk(path) if files.is_folder(path) else [path]:
        if _FILE_NAME.fullmatch(os.path.basename(found)):
            try:
                logs.append(_read(found))
            except (OSError, TraceError) as error:
                logger.warning("Passed over a job log: %s", printable(str(error)))
    return sorted(logs, key=lambda log: (log.unix_time_secs, log.id))


def _read(path: str) -> JobLog:
    record = read_versioned(files.read(path), path, _FORMAT_VERSION)
    try:
        return _JOB_LOG.read(record)
    except (KeyError, ValueError) as error:
        raise TraceError(f"{path} is damaged ({error!r}); restore it or delete it") from error
