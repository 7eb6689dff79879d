"""Score a saved model on files that hold the right answers, beside simple baselines."""

from argparse import ArgumentParser, Namespace

from tinyml.cli.outputs import check_outputs
from tinyml.cli.saved_models import load_for_tables
from tinyml.cli.table_options import add_table_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from --save")
    parser.add_argument("files", metavar="FILE", nargs="+", help="tables or logs")
    parser.add_argument("--target", metavar="COL", help="a classifier's column of right answers")
    parser.add_argument(
        "--other-room",
        action="store_true",
        help="the model never saw these rows, so score those of its training period too",
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    parser.add_argument("--plot", metavar="PNG", help="draw the scores")
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    check_outputs({"plot": arguments.plot}, [arguments.model, *arguments.files])
    model, commands = load_for_tables(arguments.model)
    commands.evaluate(model, arguments)
