"""`predict` and `evaluate` for a TableClassifier, or a SoftmaxRegression with column names."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence

from tinyml.classification import regression
from tinyml.classification.classifier import TableClassifier
from tinyml.classification.files import prediction_table, resampled_times
from tinyml.classification.sources import for_model
from tinyml.cli.classifier_text import print_notes, score_lines
from tinyml.cli.printing import print_csv, print_report
from tinyml.cli.table_options import table_options
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.report import Report, collected_cautions

Model = TableClassifier | SoftmaxRegression


def predict(model: Model, arguments: Namespace) -> None:
    if arguments.future:
        raise ValueError("--future is for forecasters, and this model is a classifier")
    if isinstance(model, TableClassifier):
        print_predictions(model, arguments.files, arguments, Report())
        return
    report = Report()
    tables = regression.read_files(model, arguments.files, None, table_options(arguments), report)
    probabilities = regression.probabilities_of(model, tables, report)
    print_notes(report, [])
    print_csv(prediction_table("label", list(map(str, model.classes_)), probabilities))


def print_predictions(
    model: TableClassifier,
    paths: list[str],
    arguments: Namespace,
    report: Report,
    earlier_cautions: Sequence[str] = (),
    scores: Sequence[str] = (),
) -> None:
    """Steps always come as decisions, and other labels when an option asks for that."""
    policy = model._policy(arguments.min_confidence or 0, arguments.otherwise)
    tables = for_model(paths, model._fitted, None, table_options(arguments), report)
    with collected_cautions() as cautions:
        predictions = model._predictions(tables)
    is_asked = (arguments.min_confidence, arguments.otherwise) != (None, None)
    decisions = policy.decide(predictions) if is_asked or model.steps else None
    print_notes(report, [*earlier_cautions, *cautions])
    print_report([*scores, ""] if scores else [])
    classes, times = model._fitted.classes, resampled_times(tables)
    print_csv(prediction_table(model.target_, classes, predictions.probabilities, decisions, times))


def evaluate(model: Model, arguments: Namespace) -> None:
    report, options, target, drivers = Report(), table_options(arguments), arguments.target, None
    with collected_cautions() as cautions:
        if isinstance(model, TableClassifier):
            target, drivers = target or model.target_, model.drivers()
            tables = for_model(arguments.files, model._fitted, target, options, report)
            scores = model.evaluate(tables, target=target, other_room=arguments.other_room)
        elif target:
            tables = regression.read_files(model, arguments.files, target, options, report)
            scores = regression.scores_of(model, tables, target, report)
        else:
            raise ValueError("a SoftmaxRegression does not know its target's name; give --target")
    if arguments.plot:
        from tinyml.plots.classification import plot_classification

        plot_classification(arguments.plot, target, scores, drivers)
    print_notes(report, cautions)
    if arguments.json:
        print(json.dumps({"target": target, **scores.as_dict()}))
    else:
        print_report(score_lines(scores), sys.stdout)
