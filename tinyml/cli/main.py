"""Runs one command, and turns whatever goes wrong into one line and an exit status.

A command is a module here with `add_arguments(parser)` and `run(arguments)`. Only the chosen one is
imported, and it imports its workflow inside `run`, so `--help` needs neither NumPy nor an extra.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tinyml import __version__
from tinyml.runtime.extras import MissingExtraError

COMMANDS = {
    "info": "show the version, instruction set and thread limit",
}

BAD_INPUT = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return the exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                _run(sys.argv[1:] if argv is None else argv)
            finally:
                _flush_output()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except (ValueError, TypeError, OSError, MissingExtraError, MemoryError) as error:
        _report("error", _describe(error))
        return BAD_INPUT
    return 0


def _run(argv: Sequence[str]) -> None:
    if sys.stdout is None:
        raise OSError("standard output is closed")
    parser = _Parser(prog="tinyml", description="Small recurrent networks and softmax regression.")
    parser.add_argument("--version", action="version", version=f"tinyml {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary)
        if name in argv[:1]:
            command = import_module(f"tinyml.cli.{name}")
            subparser.description = command.__doc__
            subparser.set_defaults(run=command.run)
            command.add_arguments(subparser)
    if not argv:
        parser.error(f"choose a command: {', '.join(COMMANDS)}")
    arguments = parser.parse_args(argv)
    arguments.run(arguments)


def _flush_output() -> None:
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        # Python would try again as it exits, and print a second complaint.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return str(error)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _report("warning", str(message))


def _report(kind: str, message: str) -> None:
    if sys.stderr is not None:
        print(f"tinyml: {kind}:", *filter(None, message.strip().splitlines()), file=sys.stderr)
