"""Runs one command, and turns whatever goes wrong into one line and an exit status.

A command is a module here with `add_arguments(parser)` and `run(arguments)`. Only the chosen one is
imported, and it imports its workflow inside `run`, so `--help` needs neither NumPy nor an extra.
"""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from tinyml import __version__
from tinyml.runtime.extras import MissingExtraError

COMMANDS = {
    "forecast": "forecast a sensor from its log, with an interval and a backtest",
    "plan": "choose the cheapest schedule that keeps a room comfortable",
    "lstm": "run an LSTM layer over a file of numbers",
    "softmax": "fit softmax regression to a file of numbers, and predict",
    "classify": "learn to pick a step, or any label, from a table",
    "predict": "apply a saved model to new rows",
    "evaluate": "score a saved model on rows with known answers",
    "serve": "run models on live readings, from MQTT or JSON lines",
    "convert": "bring a model in from Keras or ONNX, or send one out to ONNX or C",
    "info": "describe a model, or show the version, instruction set and thread limit",
}

BAD_INPUT = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Asking for the terminal's width would import shutil and three compressors on every run.
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=80), **options)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see '{self.prog} --help')")


def main() -> int:
    """The entry point: settings that only a process of our own may make, around the command."""
    # Idle BLAS threads would spin for their first 100 ms, on the cores that the command needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Under PYTHONUNBUFFERED, the part of a write that a filling disk refuses is lost in silence.
    if getattr(sys.stdout, "write_through", False):
        sys.stdout = open(  # noqa: SIM115
            sys.stdout.fileno(), "w", -1, sys.stdout.encoding, sys.stdout.errors, closefd=False
        )
    # Searching NumPy's modules for garbage, on import and on exit, is a tenth of a short run.
    gc.set_threshold(100_000)
    status = run_command(sys.argv[1:])
    gc.freeze()
    return status


def run_command(argv: Sequence[str]) -> int:
    """Run the command that `argv` names, and return the exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                _dispatch(argv)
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


def _dispatch(argv: Sequence[str]) -> None:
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
    from tinyml.readings.report import ReadingWarning

    # A reading warning has a line for each thing that was left out.
    is_list = isinstance(message, ReadingWarning)
    for text in str(message).splitlines() if is_list else [str(message)]:
        _report("warning", text)


def _report(kind: str, message: str) -> None:
    from tinyml.cli.printing import print_report

    print_report([" ".join([f"tinyml: {kind}:", *filter(None, message.strip().splitlines())])])
