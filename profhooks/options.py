"""The options of everything that records traces. Flags and `profhooks run` are built from this one list."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import os
import signal
from dataclasses import dataclass
from typing import Any, Callable, Iterable

from profhooks import files
from profhooks.checks import number_above, whole_number
from profhooks.scheduling.schedule import DEFAULT_EVERY_N_STEPS, Schedule
from profhooks.units import parse_bytes

TRACE_LEVELS = {"SOFTWARE_TRACE": 1, "HARDWARE_TRACE": 2, "FULL_TRACE": 3}


def _steps(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of steps, such as [10, 500], not {value!r}")
    steps = tuple(sorted({whole_number(f"each of {name}", step, minimum=0) for step in value}))
    if not steps:
        raise ValueError(f"{name} is empty; list some steps, or leave it out")
    return steps


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


def _trace_level(name: str, value: Any) -> int:
    level = TRACE_LEVELS.get(value.upper()) if isinstance(value, str) else value
    if isinstance(level, bool) or level not in TRACE_LEVELS.values():
        raise ValueError(f"{name} must be one of {', '.join(TRACE_LEVELS)}, not {value!r}")
    return int(level or 0)


def _size(name: str, value: Any) -> int:
    return whole_number(name, parse_bytes(value) if isinstance(value, str) else value)


def _local_file(name: str, value: Any) -> str:
    if not isinstance(value, (str, os.PathLike)) or not os.fspath(value) or files.is_remote(os.fspath(value)):
        raise ValueError(f"{name} must be a local path, not {value!r}")
    return os.path.abspath(value)


def _signal(name: str, value: Any) -> int:
    try:
        chosen = signal.Signals[value.upper()] if isinstance(value, str) else signal.Signals(value)
    except (KeyError, ValueError):
        chosen = None
    if chosen is None or chosen.name in ("SIGKILL", "SIGSTOP", "SIGINT", "SIGTERM"):
        raise ValueError(f"{name} must be a signal that does not end the job, such as SIGUSR1, not {value!r}")
    return int(chosen)


def _parse_steps(text: str) -> list[int]:
    return [int(step) for step in text.split(",")]


def _option(default: Any, check: Callable[[str, Any], Any], parse: Callable[[str], Any] | None, text: str) -> Any:
    """`parse` reads the value from a command line; None marks a switch."""
    return dataclasses.field(default=default, metadata={"check": check, "parse": parse, "help": text})


@dataclass(frozen=True)
class Options:
    every_n_steps: int | None = _option(
        None, whole_number, int, f"Trace every N steps. With no schedule or trigger, N is {DEFAULT_EVERY_N_STEPS}."
    )
    every_n_secs: float | None = _option(None, number_above, float, "Trace every N seconds.")
    at_steps: tuple[int, ...] | None = _option(None, _steps, _parse_steps, "Trace these steps, such as 10,500.")
    warmup_steps: int = _option(
        0, functools.partial(whole_number, minimum=0), int, "Trace nothing in a session's first N steps."
    )
    burst_steps: int = _option(1, whole_number, int, "Trace N steps in a row each time.")
    max_traces: int | None = _option(None, whole_number, int, "Stop after N traces.")
    trace_level: int = _option(3, _trace_level, str, "FULL_TRACE (the default), SOFTWARE_TRACE or HARDWARE_TRACE.")
    partition_graphs: bool = _option(False, _switch, None, "Keep the partition graphs. It triples a traced step.")
    batch_size: int | None = _option(None, whole_number, int, "Examples in a step, for examples/s and `predict`.")
    keep_last: int | None = _option(None, whole_number, int, "Keep the files of the last N traces only.")
    keep_bytes: int | None = _option(None, _size, str, "Delete the oldest traces past this size, such as 2GiB.")
    trigger_file: str | None = _option(
        None, _local_file, str, "Trace when this file is touched. The default is TRACE_NOW in the output folder."
    )
    trigger_signal: int | None = _option(None, _signal, str, "Trace on this signal, such as SIGUSR1.")
    slow_step_factor: float | None = _option(
        None, functools.partial(number_above, bound=1), float, "Trace when steps take N times their recent median."
    )
    chief_only: bool = _option(False, _switch, None, "In a cluster, trace on the chief only.")
    stagger: bool = _option(False, _switch, None, "In a cluster, give each worker its own steps to trace.")
    report_tensors_on_oom: bool = _option(
        False, _switch, None, "List live tensors after running out of memory. It slows every step."
    )
    max_queued_traces: int = _option(32, whole_number, int, "Skip a due trace while N wait for the sinks.")
    flush_timeout_secs: float = _option(30.0, number_above, float, "Wait this long for the sinks at the end.")

    def schedule(self) -> Schedule:
        triggers = (self.every_n_secs, self.at_steps, self.trigger_file, self.trigger_signal, self.slow_step_factor)
        period = self.every_n_steps or (None if any(triggers) else DEFAULT_EVERY_N_STEPS)
        return Schedule(period, self.every_n_secs, self.at_steps or (), self.warmup_steps, self.burst_steps)


FIELDS = {field.name: field for field in dataclasses.fields(Options)}


def parse_option(name: str, text: str) -> Any:
    """One option's value from a command line, checked."""
    metadata = FIELDS[name].metadata
    try:
        value = metadata["parse"](text)
    except ValueError:
        raise ValueError(f"{text!r} is no value for {name}. {metadata['help']}") from None
    return metadata["check"](name, value)


def make_options(given: dict[str, Any]) -> Options:
    """Checks keyword arguments. None stands for the default."""
    values = {}
    for name, value in given.items():
        if name not in FIELDS:
            nearest = difflib.get_close_matches(name, FIELDS, n=1)
            fix = f"did you mean {nearest[0]}?" if nearest else f"the options are {', '.join(FIELDS)}"
            raise TypeError(f"there is no option {name!r}; {fix}")
        if value is not None:
            values[name] = FIELDS[name].metadata["check"](name, value)
    options = Options(**values)
    if options.every_n_steps and options.every_n_secs:
        raise ValueError("every_n_steps and every_n_secs were both given; give one of them")
    if options.stagger and (options.at_steps or not options.schedule().every_n_steps):
        raise ValueError("stagger shares out every_n_steps between workers; give every_n_steps and no other schedule")
    return options
