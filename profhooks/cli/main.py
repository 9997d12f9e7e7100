"""The `profhooks` command. Exit status: 0; 1 where a gate fails; 2 for bad usage or input."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
from typing import Any, NoReturn, Sequence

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
    argv = sys.argv[1:] if argv is None else argv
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
        status = arguments.run(arguments)
        if only_reads:
            sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe. Python's last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, TraceError, OSError) as error:  # Anything else is our fault, and keeps its traceback.
        print(f"profhooks: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        if not only_reads:
            raise
        return 130
    finally:
        if only_reads:
            gc.enable()
