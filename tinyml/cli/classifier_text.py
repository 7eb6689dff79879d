"""A classifier's scores and drivers as lines of text."""

import numpy as np

from tinyml.classification.classifier import Drivers
from tinyml.classification.scores import Scores
from tinyml.cli.text_tables import aligned, padded, width_of

# With more classes a matrix no longer fits a terminal.
_MOST_CLASSES = 30


def score_lines(scores: Scores) -> list[str]:
    lines = [
        f"Accuracy {scores.accuracy:.1%} on {scores.rows_scored}",
        f"Always choosing the commonest class, {scores.commonest}: {scores.baseline_accuracy:.1%}",
    ]
    if scores.accuracy <= scores.baseline_accuracy:
        lines.append("The model does no better than that.")
    if len(scores.labels) <= _MOST_CLASSES:
        title = "Confusion matrix (rows: true, columns: predicted)"
        rows = [["", *scores.labels]]
        rows += [
            [label, *map(str, row)]
            for label, row in zip(scores.labels, scores.confusion, strict=True)
        ]
    else:
        title, rows = "Confusion: the commonest mistakes", [["true", "predicted", "rows"]]
        wrong = scores.confusion - np.diag(scores.confusion.diagonal())
        for cell in np.argsort(-wrong, axis=None, kind="stable")[
            : min(20, np.count_nonzero(wrong))
        ]:
            true, predicted = divmod(int(cell), len(wrong))
            rows.append([scores.labels[true], scores.labels[predicted], str(wrong.flat[cell])])
    return [*lines, "", title, *aligned(rows), ""]


def driver_lines(drivers: Drivers) -> list[str]:
    lines = ["What drives each class (log-odds for one standard deviation more)"]
    width = max(map(width_of, drivers.classes))
    for label, effects in zip(drivers.classes, drivers.effects, strict=True):
        strongest = np.argsort(-np.abs(effects), kind="stable")[:3]
        parts = (f"{drivers.features[at]} ({effects[at]:+.2f})" for at in strongest)
        lines.append(f"  {padded(label, width)}  {', '.join(parts)}")
    return lines
