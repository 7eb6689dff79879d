"""A schedule: the room within its comfort band, above the controls and the prices."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml.plots.figures import saved_figure, short_label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_BLUE, _GREEN, _ORANGE = "#2171b5", "#74c476", "#e08214"
_CONTROL_COLOURS = (_BLUE, "#756bb1", "#31a354", "#636363")


def plot_schedule(
    path: str | os.PathLike[str],
    history: "pd.Series[float]",
    schedule: "pd.DataFrame",
    controls: Sequence[str],
) -> None:
    """`history` ends one step before the schedule's first row."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    # A row's values hold during the step that ends at its time, so the first is drawn from here.
    steps = schedule.reindex(history.index[-1:].append(schedule.index)).bfill()
    with saved_figure(path, 9.6, 4.6) as figure:
        above, below = figure.subplots(2, sharex=True, height_ratios=[3, 2])
        _draw_room(above, history.iloc[-max(len(schedule) // 4, 2) :], steps)
        _draw_controls(below, steps, controls)
        cost, plain = schedule.attrs["cost"], schedule.attrs["thermostat_cost"]
        below.set_title(
            f"Cost {cost:.3g}, against a plain thermostat's {plain:.3g}",
            loc="left",
        )
        zone = getattr(schedule.index, "tz", None)
        locator = AutoDateLocator(zone)  # type: ignore[no-untyped-call]
        below.xaxis.set_major_locator(locator)
        below.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]


def _draw_room(axes: "Axes", history: "pd.Series[float]", steps: "pd.DataFrame") -> None:
    room = steps[["forecast", "lower", "upper"]].copy()
    room.iloc[0] = history.iloc[-1]
    # An end that has no limit is drawn just beyond all else.
    shown = np.append(room, steps[["comfort_low", "comfort_high"]])
    shown = shown[np.isfinite(shown)]
    band = (steps[end].clip(shown.min(), shown.max()) for end in ("comfort_low", "comfort_high"))
    flat: dict[str, Any] = {"linewidth": 0, "alpha": 0.2}
    axes.fill_between(steps.index, *band, step="pre", color=_GREEN, label="comfort", **flat)  # type: ignore[misc,arg-type]
    axes.plot(history.index, history.to_numpy(), color="#303030", linewidth=1.2, label="history")
    axes.plot(room.index, room["forecast"], color=_BLUE, linewidth=2, label="plan")
    axes.fill_between(
        room.index, room["lower"], room["upper"], color=_BLUE, label="80% interval", **flat
    )
    axes.set_title(short_label(str(history.name)), loc="left")
    _legend(axes, axes.get_legend_handles_labels())


def _draw_controls(axes: "Axes", steps: "pd.DataFrame", controls: Sequence[str]) -> None:
    drawn: list[Any] = [
        axes.fill_between(
            steps.index, steps[name], step="pre", color=colour, alpha=0.6, linewidth=0
        )
        for name, colour in zip(controls, _CONTROL_COLOURS * len(controls), strict=False)
    ]
    prices = axes.twinx()
    drawn += prices.step(steps.index, steps["price"], where="pre", color=_ORANGE)
    for each, values in ((axes, steps[list(controls)]), (prices, steps[["price"]])):
        each.set_ylim(bottom=min(float(values.min().min()), 0))
    prices.spines["right"].set_visible(True)
    prices.tick_params(axis="y", labelcolor=_ORANGE)
    _legend(axes, (drawn, [*map(short_label, controls), "price"]))


def _legend(axes: "Axes", entries: tuple[list[Any], list[Any]]) -> None:
    axes.legend(
        *entries, frameon=False, ncols=5, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0
    )
