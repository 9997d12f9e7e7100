"""The list of one task's files that outlives its process, so that its limits hold over restarts. See docs/files.md."""

from __future__ import annotations

import json
from typing import NamedTuple

from profhooks import files
from profhooks.log import logger
from profhooks.storage.store import read_versioned
from profhooks.units import printable

_FORMAT_VERSION = 1


class KeptFile(NamedTuple):
    stamp: files.Stamp
    last_trace: float  # The number of the newest trace that needs it.
    is_ours: bool = True  # Otherwise it only counts towards the size.


class KeptFiles:
    def __init__(self, folder: str, task: str | None) -> None:
        self._prefix = files.join(folder, "")
        self._path = files.join(folder, f".profhooks-kept-{files.safe_name(task or 'job')}.json")

    def write(self, kept: dict[str, KeptFile]) -> None:
        listed = {
            path[len(self._prefix) :]: {"stamp": file.stamp, "last_trace": file.last_trace}
            for path, file in kept.items()
            if path.startswith(self._prefix)
        }
        files.write(self._path, json.dumps({"format_version": _FORMAT_VERSION, "files": listed}).encode())

    def read(self) -> dict[str, KeptFile]:
        """Those that are unchanged."""
        if not files.exists(self._path):
            return {}
        try:
            listed = read_versioned(files.read(self._path), self._path, _FORMAT_VERSION)["files"]
            kept = {
                self._prefix + name: KeptFile(files.Stamp(*entry["stamp"]), int(entry["last_trace"]))
                for name, entry in listed.items()
                if ".." not in name
            }
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("%s", printable(f"Earlier traces are left alone, as {self._path} cannot be read: {error!r}"))
            return {}
        return {path: file for path, file in kept.items() if files.stamp(path) == file.stamp}
