"""Describe a model or, without one, show the version, the instruction set and the thread limit. A
file that cannot be converted is described too, with everything that stands in the way."""

from argparse import ArgumentParser, Namespace

import tinyml


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="a tinyml, Keras or ONNX file")


def run(arguments: Namespace) -> None:
    if arguments.model is None:
        tinyml.show_config()
        return
    from tinyml.conversion.files import open_model
    from tinyml.conversion.refusals import ConversionError

    try:
        _print(open_model(arguments.model)._summary())
    except ConversionError as error:
        _print(error.contents or {})
        raise


def _print(summary: dict[str, object]) -> None:
    for name, value in summary.items():
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        # Names come from the file, and a control character in one would act on the terminal.
        print("".join(it if it.isprintable() else ascii(it)[1:-1] for it in f"{name}: {text}"))
