"""A backtest as lines of text, and as JSON's plain values."""

import math
from typing import TYPE_CHECKING, Any

from tinyml.cli.text_tables import aligned
from tinyml.forecasting.backtest import lead_names
from tinyml.readings.report import count, quoted

if TYPE_CHECKING:
    import pandas as pd

_MOST_LEADS = 24


def backtest_lines(table: "pd.DataFrame", target: str) -> list[str]:
    about, stride = table.attrs, -(-len(table) // _MOST_LEADS)
    shown = sorted({0, *range(len(table) - 1, -1, -stride)})
    names = lead_names(table)
    rows = {names[at]: table.iloc[at] for at in shown} | {"all": table.mean()}
    lines = [
        f"Backtest: mean absolute error of {quoted(target)} in "
        f"{count(about['forecasts'], 'forecast')} from {about['first']} to {about['last']}",
        *["(by a copy of the model that learnt only from earlier rows)"] * about["refitted"],
    ]
    return [*lines, *error_lines("lead", rows), about["verdict"]]


def error_lines(heading: str, rows: "dict[str, pd.Series[float]]") -> list[str]:
    """A table of errors to three figures or so, and the interval's coverage."""
    first = next(iter(rows.values()))
    usual = sorted(row["model"] for row in rows.values())[len(rows) // 2]
    places = max(2 - math.floor(math.log10(usual)), 0) if usual > 1e-9 else 3
    header = [heading, *(name.replace("_", " ").replace("lstm", "LSTM") for name in first.index)]
    body = [
        [
            name,
            *("-" if math.isnan(error) else f"{error:.{places}f}" for error in row.iloc[:-1]),
            f"{row['coverage']:.0%}",
        ]
        for name, row in rows.items()
    ]
    return aligned([header, *body])


def backtest_values(table: "pd.DataFrame", target: str) -> dict[str, Any]:
    def plain(row: "pd.Series[float]") -> dict[str, float | None]:
        return {str(name): None if math.isnan(value) else value for name, value in row.items()}

    leads = zip(lead_names(table), table.iterrows(), strict=True)
    by_lead = [{"lead": name, **plain(row)} for name, (_, row) in leads]
    about = {str(name): value for name, value in table.attrs.items()}
    return {"target": target, **about, "mean": plain(table.mean()), "leads": by_lead}
