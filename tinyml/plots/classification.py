"""A classifier's accuracy, its confusion matrix and what drives each class."""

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


def plot_classification(
    path: str | os.PathLike[str], target: str, scores: Scores | None, drivers: Drivers | None
) -> None:
    panels = [name for name, shown in (("confusion", scores), ("drivers", drivers)) if shown]
    layout = [["accuracy"] * len(panels), panels] if scores else [panels]
    with saved_figure(path, 6.2 * len(panels), 6.4) as figure:
        axes = figure.subplot_mosaic(layout, height_ratios=[1, 6][-len(layout) :])  # type: ignore[arg-type]
        if scores:
            _draw_accuracy(axes["accuracy"], target, scores)
            _draw_confusion(axes["confusion"], scores)
        if drivers:
            _draw_drivers(axes["drivers"], drivers)


def _draw_accuracy(axes: "Axes", target: str, scores: Scores) -> None:
    shares = [scores.baselines["commonest"][0], scores.accuracy]
    bars = axes.barh([0, 1], shares, color=["#a0a0a0", "#2171b5"])
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3)
    axes.set_yticks([0, 1], [f"always {short_label(scores.commonest, 16)}", "model"])
    axes.set_xticks([])
    axes.set_xlim(0, 1.1)
    axes.spines["bottom"].set_visible(False)
    axes.set_title(f"{short_label(target)}: accuracy on {scores.rows_scored}", loc="left")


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
    axes.set_yticks(range(len(rows)), [short_label(name) for name in rows])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(columns) <= _MOST_NUMBERED:
        for (row, column), text in np.ndenumerate(texts):
            colour = "white" if is_dark[row, column] else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour)
