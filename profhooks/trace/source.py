"""Tells the user's source files from those of libraries."""

from __future__ import annotations

import functools
import os
import re
import sys

_PACKAGE_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "")
_PYTHONS_FOLDER = os.path.join(os.path.dirname(os.__file__), "")
_FRAMEWORK_FILE = re.compile(
    r"[/\\](tensorflow|tensorflow_core|tensorflow_estimator|keras|tf_keras)[/\\](python|src|contrib|_api)[/\\]"
    r"|^<(frozen|__array_function__|decorator-gen)|__autograph_generated_file"
)
_INSTALLED_PACKAGE = re.compile(r"[/\\](?:site|dist)-packages[/\\]([^/\\]+)")
# These start the user's code, and are no part of it.
_LAUNCHERS = frozenset({"pytest", "ipykernel_launcher.py", "ipykernel", "IPython", "colab_kernel_launcher.py"})


@functools.lru_cache(maxsize=4096)
def is_our_file(filename: str) -> bool:
    return os.path.abspath(filename).startswith(_PACKAGE_FOLDER)


@functools.lru_cache(maxsize=4096)
def is_users_file(filename: str) -> bool:
    """False for Python's own files and installed packages, apart from one that was run, as by `python -m trainer`."""
    if is_our_file(filename) or _FRAMEWORK_FILE.search(filename):
        return False
    package = _package_of(filename)
    if package is None:
        return not filename.startswith(_PYTHONS_FOLDER)
    main_file = getattr(sys.modules["__main__"], "__file__", None) or ""
    return package not in _LAUNCHERS and package == _package_of(main_file)


def _package_of(filename: str) -> str | None:
    found = _INSTALLED_PACKAGE.search(filename)
    return found.group(1) if found else None
