"""A thread that looks at training threads' stacks at random moments. It sets no trace or profile function."""

from __future__ import annotations

import gc
import os
import random
import sys
import threading
import time
from types import FrameType
from typing import Callable, Dict, List, Mapping, Sequence, Tuple

from typing_extensions import Protocol

from profhooks.log import WarnOnce
from profhooks.recording.job.stacks import Line, Place, stack_of
from profhooks.recording.job.stopwatch import Stopwatch
from profhooks.recording.process import clock, thread_sleeps

# A thread that wakes must wait for the GIL until its holder lets go or 5 ms pass, so it would never see a short stretch
# of Python. The switch interval is therefore lowered, for at most `_AIMING_SECS` before each sample.
_SHORT_SWITCH_SECS = 5e-5  # Any shorter, and training takes the GIL back before its stack is read.
_AIMING_SECS = 0.008
# A longer wait for the GIL means that one call held it, and that call is still on the stack.
_HELD_SECS = 0.01
# Python 3.11 can deadlock if it collects garbage while it lists frames (CPython issue 106883).
_MUST_PAUSE_GC = sys.version_info[:2] == (3, 11)

# The samples of a thread's label, when that began, and its stack.
Glimpse = Tuple[Dict[Place, float], float, List[Line]]


class Sampled(Protocol):
    thread_id: int | None
    watch: Stopwatch

    def sampling_period_secs(self, now_secs: float) -> float: ...

    def add_sample(self, glimpse: Glimpse, seen_at_secs: float, period_secs: float, late_secs: float) -> None:
        """The sample stands for `period_secs`, and for up to `late_secs` more if one call held the GIL."""

    def add_gil_look(self, frames: Mapping[int, FrameType], was_taken: bool, secs: float) -> None:
        """`was_taken`: the sampler had to wait for the GIL."""


class Sampler:
    """Its thread runs while `subjects` gives any."""

    def __init__(self, subjects: Callable[[], Sequence[Sampled]]) -> None:
        self._subjects = subjects
        self._random = random.Random()  # The module's own may be seeded by the user.
        self._lock = threading.Lock()
        self._is_running = False
        self._usual_switch_secs: float | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def start(self) -> None:
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._run, name="profhooks-sampler", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        try:
            while True:
                with self._lock:
                    subjects = self._subjects()
                    if not subjects:
                        self._is_running = False
                        return
                self._sample_once(subjects)
        except Exception as error:
            self._restore_switching()
            WarnOnce().fault(error, "so Python's time is not traced to lines")

    def _sample_once(self, subjects: Sequence[Sampled]) -> None:
        period_secs = max(min(subject.sampling_period_secs(clock()) for subject in subjects), _AIMING_SECS / 2)
        if period_secs > _AIMING_SECS:
            due_secs = clock() + period_secs - _AIMING_SECS / 2
            time.sleep(period_secs - _AIMING_SECS / 2)
            if clock() - due_secs > _HELD_SECS:
                _look(subjects, 0, due_secs, thread_sleeps())
            aim_secs = self._random.uniform(0, _AIMING_SECS)
        else:
            aim_secs = self._random.uniform(0, 2 * period_secs)
        sleeps, due_secs = thread_sleeps(), clock() + aim_secs
        self._usual_switch_secs = sys.getswitchinterval()
        sys.setswitchinterval(_SHORT_SWITCH_SECS)
        time.sleep(aim_secs)
        self._restore_switching()
        _look(subjects, period_secs, due_secs, sleeps)

    def _restore_switching(self) -> None:
        # The user may have set one meanwhile. It is kept in whole microseconds, rounded down.
        if self._usual_switch_secs is not None and abs(sys.getswitchinterval() - _SHORT_SWITCH_SECS) < 2e-6:
            sys.setswitchinterval(self._usual_switch_secs + 1e-7)
        self._usual_switch_secs = None

    def _after_fork(self) -> None:
        self._lock, self._is_running = threading.Lock(), False
        self._restore_switching()


def _look(subjects: Sequence[Sampled], period_secs: float, due_secs: float, earlier_sleeps: int) -> None:
    pauses_gc = _MUST_PAUSE_GC and gc.isenabled()
    if pauses_gc:
        gc.disable()
    try:
        # Training may take the GIL back within a tenth of a millisecond, so all that can change is read first.
        seen_at_secs, frames = clock(), sys._current_frames()
        glimpses = [
            (each.watch.start_sample(), each.watch.since_secs, stack_of(frames.get(each.thread_id or 0)))
            for each in subjects
        ]
        was_taken = thread_sleeps() - earlier_sleeps > 1
        for subject, glimpse in zip(subjects, glimpses):
            subject.add_sample(glimpse, seen_at_secs, period_secs, max(0.0, seen_at_secs - due_secs))
            subject.add_gil_look(frames, was_taken, period_secs)
    finally:
        frames = {}  # It holds this frame, and so the training thread's variables until the next collection.
        if pauses_gc:
            gc.enable()
