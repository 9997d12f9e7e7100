"""Tells the user's source files from those of libraries."""

from __future__ import annotations

import functools
import os
import re

_PACKAGE_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "")
_LIBRARY_FILE = re.compile(
    r"[/\\](tensorflow|tensorflow_core|tensorflow_estimator|keras|tf_keras)[/\\](python|src|contrib|_api)[/\\]"
    r"|[/\\](site|dist)-packages[/\\](keras|tf_slim|absl)[/\\]"
    r"|[/\\](contextlib|functools|runpy|threading)\.py$|^<frozen"
)


@functools.lru_cache(maxsize=4096)
def is_users_file(filename: str) -> bool:
    """False for profhooks, TensorFlow, Keras, and the parts of Python that stand between them and the user."""
    return not os.path.abspath(filename).startswith(_PACKAGE_FOLDER) and _LIBRARY_FILE.search(filename) is None
