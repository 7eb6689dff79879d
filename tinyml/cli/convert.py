"""Turn a Keras, ONNX or tinyml model into a tinyml model file, or into ONNX."""

import os
import sys
from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a .keras, .h5, .onnx or tinyml file")
    parser.add_argument(
        "destination", metavar="DESTINATION", help="ONNX if it ends in .onnx, or else a tinyml file"
    )
    names = {"nargs": "+", "default": [], "metavar": "NAME"}
    for option, text in (
        ("--outputs", "keep only these outputs of an ONNX source"),
        ("--zero", "fix these inputs of an ONNX source, such as its initial states, at zero"),
    ):
        parser.add_argument(option, help=text, **names)  # type: ignore[arg-type]
    parser.add_argument(
        "--dtype", choices=["float32", "float64"], help="of an ONNX destination (default: float32)"
    )


def run(arguments: Namespace) -> None:
    from tinyml.conversion.files import open_model, write_model

    source, destination = arguments.source, arguments.destination
    if os.path.exists(destination) and os.path.samefile(source, destination):
        raise ValueError(f"{destination} is the source: give the result another name")
    write_model(open_model(source, arguments.outputs, arguments.zero), destination, arguments.dtype)
    print(f"wrote {destination}", file=sys.stderr)
