"""A TensorBoard run folder of our own."""

from __future__ import annotations

import os
import time
import uuid
from typing import Iterable

from profhooks import files
from profhooks.storage.events import version_event


class EventRun:
    """Each write is one whole event file. A second writer in a live run would freeze that run's curves."""

    def __init__(self, output_dir: str, label: str) -> None:
        name = "-".join([files.safe_name(label), time.strftime("%Y%m%d-%H%M%S"), uuid.uuid4().hex[:4]])
        self._folder = files.join(files.join(output_dir, "tensorboard"), name)
        self._started_secs = int(time.time())
        self._files = 0

    def write(self, events: Iterable[bytes]) -> str:
        def write_records(path: str) -> None:
            # TensorFlow would encode a local name as UTF-8, whatever the locale made of it.
            with files.tensorflow_io() as io, io.TFRecordWriter(
                path if files.is_remote(path) else os.fsencode(path)
            ) as writer:
                for event in (version_event(time.time()), *events):
                    writer.write(event)

        # TensorBoard reads a run's files in the order of their names.
        self._files += 1
        path = files.join(self._folder, f"events.out.tfevents.{self._started_secs}.profhooks.{self._files:08d}")
        files.write(path, write_records)
        return path
