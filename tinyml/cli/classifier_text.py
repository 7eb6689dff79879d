"""A classifier's scores and drivers as lines of text."""

import unicodedata

import numpy as np

from tinyml.workflows.classification.classifier import Drivers
from tinyml.workflows.classification.scores import Scores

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
    return [*lines, "", title, *_aligned(rows), ""]


def driver_lines(drivers: Drivers) -> list[str]:
    lines = ["What drives each class (log-odds for one standard deviation more)"]
    width = max(map(_width, drivers.classes))
    for label, effects in zip(drivers.classes, drivers.effects, strict=True):
        strongest = np.argsort(-np.abs(effects), kind="stable")[:3]
        parts = (f"{drivers.features[at]} ({effects[at]:+.2f})" for at in strongest)
        lines.append(f"  {_padded(label, width)}  {', '.join(parts)}")
    return lines


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(_padded, row, widths)) for row in rows]


def _padded(text: str, width: int) -> str:
    return " " * (width - _width(text)) + text


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
