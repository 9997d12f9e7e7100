"""A log with one line a record."""

from __future__ import annotations

import math
import uuid

from profhooks import files
from profhooks.sinks.base import Written

_LARGEST_PART_BYTES = 2**16


class LineFile:
    """Several processes may append to the one local file. Otherwise the lines go into small parts, each written whole.

    That is so where the folder is remote, since an object store cannot append; and once the file has `most_bytes`,
    since old parts can be deleted.
    """

    def __init__(self, folder: str, stem: str, suffix: str) -> None:
        self.most_bytes: float = math.inf
        self._folder, self._suffix = folder, suffix
        self._path = files.join(folder, stem + suffix)
        self._part_stem = f"{stem}-{uuid.uuid4().hex[:8]}"
        self._part_number = 1
        self._part = b""

    def append(self, line: str) -> Written:
        data = line.encode() + b"\n"
        if files.is_remote(self._folder):
            return Written([self._add_to_part(data)])
        stamp = files.stamp(self._path)
        if stamp and stamp.size_bytes + len(data) > self.most_bytes:
            return Written([self._add_to_part(data)], [self._path])
        files.make_folder(self._folder)
        with open(self._path, "ab", buffering=0) as stream:
            written = stream.write(data)
            if written < len(data):
                stream.truncate(stream.tell() - written)
                raise OSError(f"no space left for {self._path}")
        return Written(shared=[self._path])

    def _add_to_part(self, data: bytes) -> str:
        if len(self._part) > min(_LARGEST_PART_BYTES, self.most_bytes / 2):
            self._part_number, self._part = self._part_number + 1, b""
        path = files.join(self._folder, f"{self._part_stem}-{self._part_number:06d}{self._suffix}")
        files.write(path, self._part + data)
        self._part += data
        return path
