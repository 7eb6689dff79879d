"""A forecast after its history, and a backtest beside the baselines."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tinyml.plots.figures import saved_figure, short_label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_BLUE = "#2171b5"
# A backtest's columns, with their labels, colours and dashes.
_CONTESTANTS = {
    "model": ("model", _BLUE, "-"),
    "linear": ("linear model", "#e08214", "--"),
    "last_value": ("last value", "#505050", "-."),
    "yesterday": ("same time yesterday", "#a0a0a0", ":"),
}
_MOST_ROOMS = 40


def plot_forecast(
    path: str | os.PathLike[str],
    history: "pd.Series[float]",
    forecast: "pd.DataFrame | None",
    backtest: "pd.DataFrame | None",
) -> None:
    with saved_figure(path, 9.6, 3.4) as figure:
        widths = [2] if backtest is None else [2, 1]
        axes = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
        _draw_history(axes[0], history, forecast)
        if backtest is not None:
            _draw_backtest(axes[1], backtest)


def _draw_history(
    axes: "Axes", history: "pd.Series[float]", forecast: "pd.DataFrame | None"
) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    title, zone = short_label(str(history.name)), getattr(history.index, "tz", None)
    axes.plot(history.index, history.to_numpy(), color="#303030", linewidth=1.2, label="history")
    if forecast is not None:
        # Both start from the last reading, so that a short horizon still shows.
        joined = forecast.reindex(history.index[-1:].append(forecast.index))
        joined.iloc[0] = history.iloc[-1]
        axes.plot(joined.index, joined["forecast"], color=_BLUE, linewidth=2, label="forecast")
        band = joined.index, joined["lower"], joined["upper"]
        axes.fill_between(*band, color=_BLUE, alpha=0.2, linewidth=0, label="80% interval")
        axes.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
    locator = AutoDateLocator(zone)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    axes.grid(axis="y", color="#e8e8e8")
    axes.set_title(title, loc="left")


def _draw_backtest(axes: "Axes", table: "pd.DataFrame") -> None:
    seconds = table.index.to_series().dt.total_seconds().to_numpy()
    units = ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
    unit, size = next((each for each in units if seconds[-1] >= 2 * each[1]), units[-1])
    marker = "o" if len(table) < 4 else ""
    for name, (label, colour, dashes) in _CONTESTANTS.items():
        if table[name].isna().all():
            continue
        style = {"color": colour, "linewidth": 2 if name == "model" else 1.2, "label": label}
        axes.plot(seconds / size, table[name], dashes + marker, **style)  # type: ignore[arg-type]
    # The room above the lines is for the legend.
    top = 1.35 * float(table[list(_CONTESTANTS)].max().max()) or 1
    axes.set(xlabel=f"{unit} ahead", ylabel="mean absolute error", xlim=(0, None), ylim=(0, top))
    axes.legend(frameon=False, ncols=2, loc="upper left", fontsize=8, columnspacing=1)
    axes.set_title(f"Backtest: the interval held {table['coverage'].mean():.0%}", loc="left")


def plot_fleet(path: str | os.PathLike[str], backtests: "Mapping[str, pd.DataFrame]") -> None:
    """Each room's error beside its baselines', the worst rooms first."""
    means = {name: table.mean() for name, table in backtests.items()}
    rooms = sorted(means, key=lambda name: -means[name]["model"])[:_MOST_ROOMS]
    with saved_figure(path, 7, 1.6 + 0.22 * len(rooms)) as figure:
        axes = figure.subplots()
        for (name, (label, colour, _)), marker in zip(_CONTESTANTS.items(), "ox|+", strict=True):
            errors = [means[room][name] for room in rooms]
            axes.scatter(errors, range(len(rooms)), color=colour, marker=marker, label=label)
        axes.set_yticks(range(len(rooms)), [short_label(room) for room in rooms])
        axes.set(xlabel="mean absolute error", xlim=(0, None), ylim=(len(rooms) - 0.5, -0.5))
        which = f": the worst {len(rooms)} of {len(means):,}" if len(rooms) < len(means) else ""
        axes.set_title(f"Backtest{which}", loc="left")
        figure.legend(frameon=False, ncols=4, loc="outside lower center")
