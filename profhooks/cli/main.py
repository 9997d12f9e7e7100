"""The `profhooks` command. Exit status: 0; 1 where a gate fails; 2 for bad usage or input; 3 for a fault of ours."""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import os
import sys
import traceback
from typing import Any, NoReturn, Sequence, TextIO

from profhooks import __version__
from profhooks.checks import InputError
from profhooks.trace.trace import TraceError
from profhooks.units import printable

_COMMANDS = ("summary", "memory", "report", "chrome", "diff", "predict", "run")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv, is_whole_process=argv is None)
    except (InputError, TraceError, OSError) as error:
        _complain(f"profhooks: {printable(str(error))}")
        return 2
    except Exception:  # Python itself would exit with 1, which means that a gate failed.
        _complain(f"{traceback.format_exc()}profhooks: this is a fault in profhooks; please report it.")
        return 3


def _complain(text: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(text, file=sys.stderr)
    _flush(sys.stderr)


def _flush(stream: TextIO) -> None:
    try:
        stream.flush()
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe. Python's last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(argv: Sequence[str], is_whole_process: bool) -> int:
    parser = _Parser(
        prog="profhooks", description="Find out why TensorFlow training is slow, and what fills its memory."
    )
    parser.add_argument("--version", action="version", version=f"profhooks {__version__}")
    commands = parser.add_subparsers(dest="name", metavar="COMMAND", required=True)
    # Where the command is named, only its module is imported, for a quicker start.
    for name in argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f"profhooks.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)

    only_reads = arguments.name != "run"
    if only_reads:
        # Analysis makes millions of tuples and no cycles. The garbage collector would take a third of the time.
        gc.disable()
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return arguments.run(arguments)
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        if not only_reads:
            raise
        return 130
    finally:
        if only_reads:
            if is_whole_process:
                gc.freeze()  # This spares the exit a last collection, of all that was read.
            gc.enable()
            _flush(sys.stdout)
