"""Learn to pick a step, or any label, from a table's other columns. Prints the scores on held-out
rows beside simple baselines, and what drives each class; the final model learns from all rows."""

import sys
from argparse import ArgumentParser, Namespace

from tinyml.cli.outputs import check_outputs
from tinyml.cli.predict import add_decision_options
from tinyml.cli.printing import print_report
from tinyml.cli.table_options import add_table_options, table_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", metavar="TABLE", nargs="+", help="text or .xlsx; with --steps, any sensor logs")
    add("--target", metavar="COL", required=True, help="the column of labels, or the set-point")
    add("--steps", action="store_true", help="a label is the target's change by the next row")
    add("--history", metavar="TIME", help="use trends and means over this long, as in 2h")
    add("--no-time-of-day", dest="time_of_day", action="store_false", help="never use the clock")
    add("--inputs", metavar="COL", nargs="+", help="default: all but times and identifiers")
    add(
        "--class-weight", choices=["balanced"], help="let rare classes count as much as common ones"
    )
    add("--folds", metavar="N", type=int, help="default: 5 with --steps or --history, otherwise 1")
    add("--predict", metavar="FILE", help="print CSV for these rows; scores go to standard error")
    add_decision_options(parser)
    add("--save", metavar="MODEL", help="keep the model for 'predict' and 'evaluate'")
    add("--plot", metavar="PNG", help="draw the scores and the drivers")
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    from tinyml.classification.classifier import TableClassifier
    from tinyml.classification.sources import for_training
    from tinyml.classification.validation import NothingToScore
    from tinyml.cli.classifier_text import driver_lines, print_notes, score_lines
    from tinyml.readings.report import Report, collected_cautions
    from tinyml.tables.progress import progress_bar

    check_outputs(
        {"model": arguments.save, "plot": arguments.plot}, [*arguments.tables, arguments.predict]
    )
    if not arguments.predict and (arguments.min_confidence, arguments.otherwise) != (None, None):
        raise ValueError("--min-confidence and --otherwise are for the rows of --predict")
    if arguments.plot:
        from tinyml.plots.classification import plot_classification
        from tinyml.plots.figures import picture_format

        picture_format(arguments.plot)
    names = "target", "inputs", "steps", "history", "class_weight", "time_of_day"
    model, report = TableClassifier(**{name: getattr(arguments, name) for name in names}), Report()
    table = for_training(arguments.tables, model._settings(), table_options(arguments), report)
    with collected_cautions() as cautions, progress_bar("Training", 1.25) as advance:
        model.fit(table)
        advance(0.25)
        try:
            scores = model.validate(table, folds=arguments.folds, progress=advance)
        except NothingToScore as error:
            scores = None
            report.caution(f"accuracy is not measured: {error}")
    if arguments.save:
        model.save(arguments.save)
    if arguments.plot:
        plot_classification(arguments.plot, model.target_, scores, model.drivers())

    report.lines += model.report_
    results = ["", *(score_lines(scores) if scores else []), "", *driver_lines(model.drivers())]
    if arguments.predict:
        from tinyml.cli.saved_classifiers import print_predictions

        print_predictions(model, [arguments.predict], arguments, report, cautions, results)
    else:
        print_notes(report, cautions)
        print_report([""])
        print_report(results[1 if scores else 2 :], sys.stdout)
