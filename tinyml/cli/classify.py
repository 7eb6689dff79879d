"""Learn to pick a step, or any label, from a table's other columns. Prints the accuracy on held-out
rows, a confusion matrix and what drives each class; the final model then learns from all rows."""

import sys
from argparse import ArgumentParser, Namespace

from tinyml.cli.outputs import check_outputs
from tinyml.cli.printing import print_report
from tinyml.cli.table_options import add_table_options, table_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="delimited text or .xlsx, with a row for each example")
    add("--target", metavar="COL", required=True, help="the column of labels")
    add("--inputs", metavar="COL", nargs="+", help="default: all but times and identifiers")
    add("--predict", metavar="FILE", help="print CSV for these rows; scores go to standard error")
    add("--save", metavar="MODEL", help="keep the model for 'predict' and 'evaluate'")
    add("--plot", metavar="PNG", help="draw the scores and the drivers")
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    from tinyml.classification.classifier import TableClassifier
    from tinyml.classification.files import row_times, training_table
    from tinyml.classification.scores import held_out_scores
    from tinyml.cli import classifier_text, saved_classifiers
    from tinyml.readings.report import Report
    from tinyml.tables.progress import progress_bar

    check_outputs(
        {"model": arguments.save, "plot": arguments.plot}, [arguments.table, arguments.predict]
    )
    if arguments.plot:
        from tinyml.plots.classification import plot_classification
        from tinyml.plots.figures import picture_format

        picture_format(arguments.plot)
    report = Report()
    table = training_table(arguments.table, arguments.target, table_options(arguments), report)
    model = TableClassifier(arguments.target, inputs=arguments.inputs)
    target, labels, columns = model.choose_columns(table, report)
    with progress_bar("Training", 2) as advance:
        model.learn(target, labels, columns, report)
        advance(1)
        scores = held_out_scores(model, labels, columns, row_times(table), report)
    if arguments.save:
        model.save(arguments.save)
    if arguments.plot:
        plot_classification(arguments.plot, target, scores, model.drivers())

    results = classifier_text.score_lines(scores) if scores else []
    results += classifier_text.driver_lines(model.drivers())
    if arguments.predict:
        report.lines += ["", *results, ""]
        saved_classifiers.print_predictions(model, [arguments.predict], arguments, report)
    else:
        print_report([*report.lines, ""])
        print_report(results, sys.stdout)
