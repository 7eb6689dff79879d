"""`predict` and `evaluate` for a TableClassifier, or a SoftmaxRegression with column names."""

import json
import sys
from argparse import Namespace

from tinyml.classification.classifier import TableClassifier
from tinyml.classification.files import apply_to_files, class_names, prediction_table
from tinyml.classification.scores import commonest_class, score
from tinyml.cli.classifier_text import score_lines
from tinyml.cli.printing import print_csv, print_report
from tinyml.cli.table_options import table_options
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.report import Report

Model = TableClassifier | SoftmaxRegression


def predict(model: Model, arguments: Namespace) -> None:
    if arguments.future:
        raise ValueError("--future is for forecasters, and this model is a classifier")
    print_predictions(model, arguments.files, arguments, Report())


def print_predictions(model: Model, paths: list[str], arguments: Namespace, report: Report) -> None:
    probabilities, _ = apply_to_files(model, paths, None, table_options(arguments), report)
    print_report(report.lines)
    target = model.target_ if isinstance(model, TableClassifier) else "label"
    print_csv(prediction_table(target, class_names(model), probabilities))


def evaluate(model: Model, arguments: Namespace) -> None:
    target, commonest, drivers = arguments.target, None, None
    if isinstance(model, TableClassifier):
        target, commonest, drivers = (
            target or model.target_,
            commonest_class(model),
            model.drivers(),
        )
    elif not target:
        raise ValueError("a SoftmaxRegression does not know its target's name; give --target")
    report = Report()
    options = table_options(arguments)
    probabilities, truth = apply_to_files(model, arguments.files, target, options, report)
    scores = score(truth, probabilities, class_names(model), commonest, report)
    if arguments.plot:
        from tinyml.plots.classification import plot_classification

        plot_classification(arguments.plot, target, scores, drivers)
    print_report(report.lines)
    if arguments.json:
        print(json.dumps({"target": target, **scores.as_dict()}))
    else:
        print_report(score_lines(scores)[:-1], sys.stdout)
