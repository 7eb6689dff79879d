"""Apply a saved model to new rows, and print CSV. Columns are matched by name. A classifier gives
the label and each class's probability for each row; a forecaster gives what follows the log.
A network takes a table's columns in order, or an .npy file, and gives a result for each window."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from tinyml.cli.convert import steps_or_none
from tinyml.cli.saved_models import load_for_tables
from tinyml.cli.table_options import add_table_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from --save, or a Keras or ONNX one")
    parser.add_argument("files", metavar="FILE", nargs="+", help="tables or logs")
    parser.add_argument("--future", metavar="FILE", help="a forecaster's planned inputs")
    add_decision_options(parser)
    group = parser.add_argument_group("for a network")
    group.add_argument("--columns", metavar="COL", nargs="+", help="its inputs, in its order")
    group.add_argument(
        "--window",
        type=steps_or_none,
        default=SUPPRESS,
        metavar="STEPS",
        help="the rows that each result is for (default: the model's), or 'none' for all so far",
    )
    add_table_options(parser)


def add_decision_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--min-confidence", metavar="P", type=float, help="a classifier holds back below this")
    add("--otherwise", metavar="LABEL", help="its label then (default, for steps: no change)")


def run(arguments: Namespace) -> None:
    model, commands = load_for_tables(arguments.model)
    is_deciding = (arguments.min_confidence, arguments.otherwise) != (None, None)
    if is_deciding and not hasattr(model, "decide"):
        raise ValueError("--min-confidence and --otherwise are for a model from 'tinyml classify'")
    if (arguments.columns or "window" in arguments) and not commands.__name__.endswith("networks"):
        raise ValueError("--columns and --window are for a network")
    commands.predict(model, arguments)
