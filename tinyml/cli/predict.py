"""Apply a saved model to new rows, and print CSV. Columns are matched by name. A classifier gives
the label and each class's probability for each row; a forecaster gives what follows the log."""

from argparse import ArgumentParser, Namespace

from tinyml.cli.saved_models import load_for_tables
from tinyml.cli.table_options import add_table_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from --save")
    parser.add_argument("files", metavar="FILE", nargs="+", help="tables or logs")
    parser.add_argument("--future", metavar="FILE", help="a forecaster's planned inputs")
    add_decision_options(parser)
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
    commands.predict(model, arguments)
