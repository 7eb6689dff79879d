"""Turn a Keras, ONNX or tinyml model into a tinyml model file, ONNX or a C header."""

import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace

from tinyml.cli.outputs import check_outputs
from tinyml.cli.printing import print_report

_KINDS = {"tinyml": "model", "onnx": "model in ONNX", "c": "header that tinyml wrote"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a .keras, .h5, .onnx or tinyml file")
    parser.add_argument(
        "destination",
        metavar="DESTINATION",
        help="ONNX if it ends in .onnx, C if it ends in .h, or else a tinyml file",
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
    parser.add_argument(
        "--state", action="store_true", help="make the state an input and an output of ONNX"
    )
    parser.add_argument(
        "--quantize", choices=["int16", "int8"], help="round the weights to integers, for speed"
    )
    parser.add_argument(
        "--window",
        type=steps_or_none,
        default=SUPPRESS,
        metavar="STEPS",
        help="the length of sequence that the network was trained on, or 'none' to carry its state",
    )


def steps_or_none(text: str) -> int | None:
    if text.lower() != "none" and not text.isdecimal():
        raise ArgumentTypeError(f"give a number of steps or 'none', not {text!r}")
    return int(text) if text.isdecimal() else None


def run(arguments: Namespace) -> None:
    from tinyml.conversion.files import format_to_write, open_model, quantized, write_model

    source, destination = arguments.source, arguments.destination
    kind = _KINDS[format_to_write(destination)]
    if os.path.exists(destination):
        if os.path.samefile(source, destination):
            raise ValueError(f"{destination} is the source: give the result another name")
        check_outputs({kind: destination}, [])
    model = open_model(source, arguments.outputs, arguments.zero)
    if arguments.quantize:
        model = quantized(model, arguments.quantize)
    window = getattr(arguments, "window", "auto")
    write_model(model, destination, arguments.dtype, window, arguments.state)
    summary = model._summary() if arguments.quantize else {}
    lines = [f"{name}: {text}" for name, text in summary.items() if name.endswith("weights")]
    print_report([*lines, f"wrote {destination}"])
