"""Local and remote paths, and writes that appear whole or not at all."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import uuid
from typing import Any, Callable, Iterator, Union

PathLike = Union[str, "os.PathLike[str]"]
# Bytes, or a function that writes them to the path it is given.
Content = Union[bytes, Callable[[str], None]]

# A prefix, because on ram:// a file "a.tmp" makes "a" seem to exist.
TEMPORARY_PREFIX = ".profhooks-tmp-"
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_remote(path: str) -> bool:
    return _SCHEME.match(path) is not None


@contextlib.contextmanager
def tensorflow_io() -> Iterator[Any]:
    """Gives `tf.io`, with its errors turned into the `OSError`s that local files raise."""
    try:
        import tensorflow as tf
    except ImportError as error:
        raise OSError("remote paths and event writing need TensorFlow; install it") from error
    try:
        yield tf.io
    except tf.errors.AlreadyExistsError as error:
        raise FileExistsError(error.message) from error
    except tf.errors.NotFoundError as error:
        raise FileNotFoundError(error.message) from error
    except tf.errors.OpError as error:
        raise OSError(error.message) from error


def _call(local: Callable[[str], Any], remote: str, path: str) -> Any:
    if not is_remote(path):
        return local(path)
    with tensorflow_io() as io:
        return getattr(io.gfile, remote)(path)


def exists(path: str) -> bool:
    return _call(os.path.exists, "exists", path)


def is_folder(path: str) -> bool:
    return _call(os.path.isdir, "isdir", path)


def make_folder(path: str) -> None:
    _call(lambda folder: os.makedirs(folder, exist_ok=True), "makedirs", path)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        _call(os.remove, "remove", path)


def size_bytes(path: str) -> int:
    status = _call(os.stat, "stat", path)
    return status.length if is_remote(path) else status.st_size


def join(folder: str, name: str) -> str:
    if is_remote(folder):
        return folder + name if folder.endswith("/") else f"{folder}/{name}"
    return os.path.join(folder, name)


def walk(folder: str) -> Iterator[str]:
    """Every file under `folder`, hidden ones aside. Links to folders are not followed."""
    for name in sorted(_call(os.listdir, "listdir", folder)):
        # Remote listings may give "sub/" for a folder, and ram:// gives whole paths.
        name = os.path.basename(name.rstrip("/"))
        path = join(folder, name)
        if not name or name.startswith("."):
            continue
        if is_folder(path):
            if not os.path.islink(path):
                yield from walk(path)
        elif is_remote(path) or os.path.isfile(path):
            yield path


@contextlib.contextmanager
def opened(path: str, mode: str = "rb") -> Iterator[Any]:
    if is_remote(path):
        with tensorflow_io() as io, io.gfile.GFile(path, mode) as stream:
            yield stream
    else:
        with open(path, mode) as stream:
            yield stream


def read(path: str) -> bytes:
    with opened(path) as stream:
        return stream.read()


def output_folder(value: Any, argument: str = "output_dir") -> str:
    """`value` as a folder to write in. It is made absolute, as the program may change directory."""
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{argument} must be the path of a folder, not {value!r}")
    folder = os.fspath(value)
    if not folder:
        raise ValueError(f"{argument} is empty; name a folder, or '.' for the current one")
    if is_remote(folder):
        return folder
    folder = os.path.abspath(os.path.expanduser(folder))
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise ValueError(f"{argument} {folder!r} is a file; name a folder")
    return folder


@contextlib.contextmanager
def _staged(folder: str, content: Content) -> Iterator[str]:
    make_folder(folder)
    path = join(folder, TEMPORARY_PREFIX + uuid.uuid4().hex)
    try:
        if callable(content):
            content(path)
        else:
            with opened(path, "wb") as stream:
                stream.write(content)
        yield path
    finally:
        with contextlib.suppress(OSError):
            remove(path)


def write(path: str, content: Content) -> None:
    """Writes `path`, replacing what was there."""
    if not is_remote(path) and os.path.exists(path) and not os.path.isfile(path) and not callable(content):
        # A rename would replace a device such as /dev/stdout.
        with open(path, "wb") as stream:
            stream.write(content)
        return
    folder = path[: path.rindex("/") + 1] if is_remote(path) else os.path.dirname(path) or "."
    with _staged(folder, content) as staged:
        if is_remote(path):
            with tensorflow_io() as io:
                io.gfile.rename(staged, path, overwrite=True)
        else:
            os.replace(staged, path)


def _claim(staged: str, path: str) -> None:
    if is_remote(path):
        with tensorflow_io() as io:
            io.gfile.rename(staged, path, overwrite=False)
        return
    try:
        os.link(staged, path)  # Unlike a rename, it fails if another process took the name.
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        os.rename(staged, path)  # The file system has no hard links.


def write_new(folder: str, stem: str, suffix: str, content: Content, first_number: int = 1) -> str:
    """Writes `stem + suffix`, or `stem.2 + suffix` and so on if that is taken. Returns the path."""
    with _staged(folder, content) as staged:
        for number in itertools.count(first_number):
            path = join(folder, stem + (f".{number}" if number > 1 else "") + suffix)
            with contextlib.suppress(FileExistsError):
                _claim(staged, path)
                break
    return path


class LineFile:
    """A file of lines that several processes may add to."""

    def __init__(self, folder: str, stem: str, suffix: str) -> None:
        # Remote stores append by rewriting, so each writer needs a file of its own there.
        unique = f"-{uuid.uuid4().hex[:8]}" if is_remote(folder) else ""
        self._folder = folder
        self.path = join(folder, stem + unique + suffix)

    def append(self, line: str) -> None:
        data = line.encode() + b"\n"
        make_folder(self._folder)
        if is_remote(self.path):
            with opened(self.path, "ab") as stream:
                stream.write(data)
            return
        with open(self.path, "ab", buffering=0) as stream:
            written = stream.write(data)
            if written < len(data):
                stream.truncate(stream.tell() - written)
                raise OSError(f"no space left for {self.path}")


def safe_name(text: str) -> str:
    """`text` as part of a file name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60]
