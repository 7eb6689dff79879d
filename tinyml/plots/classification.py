"""A classifier's accuracy beside its baselines, its mistakes, its confidence and its drivers."""

import os
from typing import TYPE_CHECKING

import numpy as np

from tinyml.classification.fitted import Drivers
from tinyml.classification.scores import Scores
from tinyml.plots.figures import saved_figure, short_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES, _MOST_DRIVERS = 30, 14
# Beyond this many columns, numbers no longer fit into the cells.
_MOST_NUMBERED = 12
_BLUE, _GREY = "#2171b5", "#a0a0a0"


def plot_classification(
    path: str | os.PathLike[str], target: str, scores: Scores | None, drivers: Drivers | None
) -> None:
    layout = [["confusion", "drivers" if drivers else "confusion"]] if scores else [["drivers"]]
    if scores:
        layout = [["accuracy", "balanced"], *layout, ["calibration", "holding back"]]
    with saved_figure(path, *((12.4, 9) if scores else (6.2, 6.4))) as figure:
        axes = figure.subplot_mosaic(layout, height_ratios=[1.3, 6, 3][: len(layout)])  # type: ignore[arg-type]
        if scores:
            figure.suptitle(f"{short_label(target)}: {scores.rows_scored}", x=0.01, ha="left")
            _draw_accuracies(axes["accuracy"], scores, is_balanced=False)
            _draw_accuracies(axes["balanced"], scores, is_balanced=True)
            _draw_confusion(axes["confusion"], scores)
            _draw_calibration(axes["calibration"], scores)
            _draw_holding_back(axes["holding back"], scores)
        if drivers:
            _draw_drivers(axes["drivers"], drivers)


def _draw_accuracies(axes: "Axes", scores: Scores, is_balanced: bool) -> None:
    names = {
        "commonest": f"always {short_label(scores.commonest, 16)}",
        "previous": "previous label",
    }
    shares = {names[name]: pair[is_balanced] for name, pair in scores.baselines.items()}
    shares["model"] = scores.balanced_accuracy if is_balanced else scores.accuracy
    places, colours = range(len(shares)), [_GREY] * (len(shares) - 1) + [_BLUE]
    axes.barh(places, list(shares.values()), color=colours)
    axes.set_yticks(places, [f"{name}  {share:.1%}" for name, share in shares.items()])
    folds = scores.fold_balanced_accuracies if is_balanced else scores.fold_accuracies
    title = "Balanced accuracy" if is_balanced else "Accuracy"
    if len(folds) > 1:
        axes.plot(folds, [places[-1]] * len(folds), "|", color="black")
        title += " (a mark for each fold)"
    axes.set(xticks=[], xlim=(0, 1))
    axes.spines["bottom"].set_visible(False)
    axes.set_title(title, loc="left")


def _draw_calibration(axes: "Axes", scores: Scores) -> None:
    rows, stated, true = (
        np.array([each[key] for each in scores.calibration])
        for key in ("rows", "confidence", "accuracy")
    )
    axes.plot([0, 1], [0, 1], color=_GREY, linewidth=1)
    axes.scatter(stated, true, 5 + 200 * rows / rows.sum(), color=_BLUE, clip_on=False, zorder=3)
    axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    axes.set_title("Calibration (a larger dot has more rows)", loc="left")


def _draw_holding_back(axes: "Axes", scores: Scores) -> None:
    points = {(x["decided"], x["accuracy"]): x["min_confidence"] for x in scores.holding_back}
    for point, threshold in points.items():
        axes.plot(*point, "o", color=_BLUE)
        axes.annotate(f"{threshold:g}", point, xytext=(4, 4), textcoords="offset points")
    axes.set(xlabel="share of rows decided", ylabel="accuracy on those", xlim=(0, 1.05))
    axes.set_title("Holding back, at each least confidence", loc="left")


def _draw_confusion(axes: "Axes", scores: Scores) -> None:
    totals = scores.confusion.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    counts = scores.confusion[np.ix_(shown, shown)]
    shares = counts / np.maximum(totals[shown], 1)[:, None]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    labels = [scores.labels[at] for at in shown]
    _label_grid(axes, labels, labels, np.char.mod("%d", counts), shares > 0.55)
    which = f" (the {len(shown)} commonest classes)" if len(shown) < len(totals) else ""
    axes.set(xlabel="predicted", ylabel="true")
    axes.set_title(f"Rows by true and predicted class{which}", loc="left")


def _draw_drivers(axes: "Axes", drivers: Drivers) -> None:
    strongest = np.argsort(-np.abs(drivers.effects).max(axis=0), kind="stable")[:_MOST_DRIVERS]
    effects = drivers.effects[:_MOST_CLASSES, strongest].T
    reach = np.abs(effects).max() or 1
    image = axes.imshow(effects, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    features = [drivers.features[at] for at in strongest]
    texts = np.char.mod("%+.1f", effects.round(1) + 0.0)
    _label_grid(axes, drivers.classes[:_MOST_CLASSES], features, texts, abs(effects) > 0.6 * reach)
    axes.figure.colorbar(image, ax=axes, label="log-odds for one standard deviation more")
    axes.set_title("What drives each class (red: more makes it likelier)", loc="left")


def _label_grid(
    axes: "Axes", columns: list[str], rows: list[str], texts: np.ndarray, is_dark: np.ndarray
) -> None:
    names = [short_label(name, 20) for name in columns]
    is_crowded = len(names) * max(map(len, names)) > 45
    axes.set_xticks(range(len(names)), names, rotation=90 if is_crowded else 0)
    axes.set_yticks(range(len(rows)), [short_label(name, 44) for name in rows])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(columns) <= _MOST_NUMBERED:
        for (row, column), text in np.ndenumerate(texts):
            colour = "white" if is_dark[row, column] else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour)
