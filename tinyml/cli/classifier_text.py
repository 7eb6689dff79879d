"""A classifier's scores and drivers as lines of text."""

from collections.abc import Iterable

import numpy as np

from tinyml.classification.fitted import Drivers
from tinyml.classification.scores import Scores
from tinyml.cli.printing import print_report
from tinyml.cli.text_tables import aligned, padded, width_of
from tinyml.readings.report import Report

# With more classes a matrix no longer fits a terminal.
_MOST_CLASSES = 30


def print_notes(report: Report, cautions: Iterable[str]) -> None:
    """The report's notes, then each of its cautions and the further ones as a warning, once."""
    warnings = dict.fromkeys([*report.cautions, *cautions])
    print_report(line for line in report.lines if line not in warnings)
    print_report(f"tinyml: warning: {line}" for line in warnings)


def score_lines(scores: Scores) -> list[str]:
    return [
        *_headlines(scores),
        "",
        *_confusion(scores),
        "",
        *_confidence(scores),
        "",
        scores.verdict,
    ]


def _headlines(scores: Scores) -> list[str]:
    names = {
        "commonest": f"Always choosing the commonest class, {scores.commonest}",
        "previous": "Repeating the previous label",
    }
    lines = [f"Accuracy {scores.accuracy:.1%} on {scores.rows_scored}"]
    lines += _by_fold(scores.fold_accuracies)
    lines += [
        f"Balanced accuracy {scores.balanced_accuracy:.1%} (the mean of the classes' recalls)"
    ]
    lines += _by_fold(scores.fold_balanced_accuracies)
    for name, (accuracy, balanced) in scores.baselines.items():
        lines.append(f"{names[name]}: {accuracy:.1%} (balanced {balanced:.1%})")
    if errors := scores.step_errors:
        lines.append(
            f"Mean error {errors['mean_error']:.2f} steps. Of {errors['real_steps']:,} real steps, "
            f"{errors['wrong_way']:,} ({errors['wrong_way_share']:.2%}) go the wrong way"
        )
    return lines


def _by_fold(shares: list[float]) -> list[str]:
    if len(shares) < 2:
        return []
    each = ", ".join(f"{share:.1%}" for share in shares)
    return [f"  by fold: {each}; standard deviation {100 * np.std(shares, ddof=1):.1f} points"]


def _confusion(scores: Scores) -> list[str]:
    labels, confusion, recall = scores.labels, scores.confusion, scores.recall
    if len(labels) <= _MOST_CLASSES:
        rows = [["", *labels, "recall"]]
        for label, row in zip(labels, confusion, strict=True):
            rows.append([label, *map(str, row), f"{recall[label]:.1%}" if label in recall else "-"])
        return ["Confusion matrix (rows: true, columns: predicted)", *aligned(rows)]
    rows = [["true", "predicted", "rows"]]
    wrong = confusion - np.diag(confusion.diagonal())
    for cell in np.argsort(-wrong, axis=None, kind="stable")[: min(20, np.count_nonzero(wrong))]:
        true, predicted = divmod(int(cell), len(wrong))
        rows.append([labels[true], labels[predicted], str(wrong.flat[cell])])
    lowest = [
        [label, f"{recall[label]:.1%}"] for label in sorted(recall, key=recall.__getitem__)[:20]
    ]
    return [
        "Confusion: the commonest mistakes",
        *aligned(rows),
        "",
        "The lowest recalls",
        *aligned(lowest),
    ]


def _confidence(scores: Scores) -> list[str]:
    bins, levels = scores.calibration, scores.holding_back
    calibration = [
        ["mean confidence", *(f"{each['confidence']:.0%}" for each in bins)],
        ["accuracy", *(f"{each['accuracy']:.0%}" for each in bins)],
        ["rows", *(f"{each['rows']:,}" for each in bins)],
    ]
    holding_back = [
        ["--min-confidence", *(f"{each['min_confidence']:g}" for each in levels)],
        ["rows decided", *(f"{each['decided']:.1%}" for each in levels)],
        ["accuracy on those", *(f"{each['accuracy']:.1%}" for each in levels)],
    ]
    error = 100 * scores.calibration_error
    title = f"Calibration: confidence and accuracy differ by {error:.1f} points on average"
    return [title, *aligned(calibration), "", "Holding back", *aligned(holding_back)]


def driver_lines(drivers: Drivers) -> list[str]:
    lines = ["What drives each class (log-odds for one standard deviation more)"]
    width = max(map(width_of, drivers.classes))
    for label, effects in zip(drivers.classes, drivers.effects, strict=True):
        strongest = np.argsort(-np.abs(effects), kind="stable")[:3]
        parts = (f"{drivers.features[at]} ({effects[at]:+.2f})" for at in strongest)
        lines.append(f"  {padded(label, width)}  {'; '.join(parts)}")
    return lines
