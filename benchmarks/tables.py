"""Reading files with no options, beside pandas given the right ones."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tinyml
from benchmarks.harness import Table, median_times

ROWS = 1_000_000


def simulated_log(rows):
    random = np.random.default_rng(0)
    columns = {
        "indoor": random.normal(21, 2, rows).round(2),
        "outdoor": random.normal(8, 9, rows).round(1),
        "ac_power": random.integers(0, 3000, rows),
        "window": random.integers(0, 2, rows),
        "occupants": random.integers(0, 5, rows),
    }
    return pd.DataFrame(columns, pd.date_range("2023-01-01", periods=rows, freq="min", name="time"))


def spelt(index, day, clock):
    """`strftime`, once for each day and each time of day."""
    days, which_day = np.unique(index.normalize(), return_inverse=True)
    minutes = pd.date_range("2000-01-01", periods=1440, freq="min").strftime(clock)
    dates = np.asarray(pd.DatetimeIndex(days).strftime(day), object)
    return pd.Index(
        dates[which_day] + np.asarray(minutes, object)[index.hour * 60 + index.minute], name="time"
    )


def cases(path) -> Iterator[tuple]:
    """Write each file in turn, and yield its name, our reader and pandas'."""
    log = simulated_log(ROWS)

    def wide(day, clock, date_format=None, **settings):
        log.set_axis(spelt(log.index, day, clock)).to_csv(path, **settings)
        dates = {"index_col": 0, "parse_dates": [0], "date_format": date_format or day + clock}
        return tinyml.read_log, lambda: pd.read_csv(path, **dates, **settings)

    yield "ISO times", *wide("%Y-%m-%d", " %H:%M:%S", "ISO8601")
    yield "Day first, decimal commas", *wide("%d.%m.%Y", " %H:%M", sep=";", decimal=",")
    yield "12-hour US times", *wide("%m/%d/%y", " %I:%M:%S %p")

    def with_errors():
        dates = {"index_col": 0, "parse_dates": [0], "date_format": "ISO8601"}
        return pd.read_csv(path, na_values=["#VALUE!"], encoding="cp1252", **dates)

    saved = log.set_axis(spelt(log.index, "%Y-%m-%d", " %H:%M:%S"))
    saved = saved.assign(indoor=saved["indoor"].mask(np.arange(ROWS) % 9999 == 9998))
    saved = saved.rename(columns={"indoor": "indoor °C"})
    saved.to_csv(path, na_rep="#VALUE!", encoding="cp1252", lineterminator="\r\n")
    yield "From a spreadsheet: cp1252, CRLF, #VALUE!", tinyml.read_log, with_errors

    def epoch():
        table = pd.read_csv(path, index_col=0)
        return table.set_axis(pd.to_datetime(table.index, unit="s", utc=True))

    log.set_axis(pd.Index(log.index.as_unit("s").asi8, name="timestamp")).to_csv(path)
    yield "Epoch seconds", tinyml.read_log, epoch

    def long():
        dates = {"parse_dates": [0], "date_format": "ISO8601", "dtype": {"sensor": "category"}}
        return pd.read_csv(path, **dates).pivot(index="time", columns="sensor", values="value")

    fifth = log[: ROWS // 5].set_axis(spelt(log.index[: ROWS // 5], "%Y-%m-%d", " %H:%M:%S"))
    fifth.melt(var_name="sensor", ignore_index=False).to_csv(path)
    yield "Long layout, to a column a sensor", tinyml.read_log, long

    steps = np.array(["lower", "hold", "raise"])[log["occupants"] % 3]
    log.assign(step=steps).to_csv(path, index=False)
    yield (
        "No times, a text column",
        tinyml.read_table,
        lambda: pd.read_csv(path, dtype={"step": "category"}),
    )


def other_cases(folder) -> Iterator[tuple]:
    """As `cases`, for inputs that are not one plain file."""
    log, dates = simulated_log(30_000), {"parse_dates": ["time"], "date_format": "ISO8601"}
    book = folder / "log.xlsx"
    log[:20_000].to_excel(book)
    yield "A workbook of 20,000 rows", book, lambda: pd.read_excel(book, engine="openpyxl")

    days = [folder / f"{day}.csv" for day in range(300)]
    for day, path in enumerate(days):
        log[96 * day :][:96].to_csv(path)
    yield "300 files of 96 rows", days, lambda: pd.concat(pd.read_csv(p, **dates) for p in days)

    random, changes = np.random.default_rng(0), folder / "changes.csv"
    since = np.sort(random.integers(0, 90 * 86_400_000, (20, 25_000))).ravel()
    columns = {
        "entity_id": np.repeat([f"sensor.room_{n}" for n in range(20)], 25_000),
        "state": random.normal(20, 2, len(since)).round(1),
        "last_changed": np.char.add((np.datetime64("2024", "ms") + since).astype(str), "Z"),
    }
    pd.DataFrame(columns).to_csv(changes, index=False)

    def held():
        settings = dates | {"parse_dates": [2], "dtype": {"entity_id": "category"}}
        rows = pd.read_csv(changes, **settings).drop_duplicates(["last_changed", "entity_id"])
        return rows.pivot(index="last_changed", columns="entity_id", values="state").ffill()

    yield "500,000 changes of 20 sensors", changes, held


def run():
    # pandas 3.1 reads with several threads by default.
    with contextlib.suppress(KeyError):
        pd.set_option("mode.max_threads", tinyml.get_num_threads())
    title, target = "Reading a million rows", "at least 0.5× (at most twice pandas' time)"
    with tempfile.TemporaryDirectory() as folder, Table(title, target) as table:
        path = Path(folder) / "log.csv"
        for name, read, peer in cases(path):
            ours, theirs = read(path), peer()
            assert (ours.index == theirs.index).all()
            assert all(
                ours[c].astype(theirs[c].dtype).array.equals(theirs[c].array) for c in theirs
            )
            times = median_times({"tinyml": lambda read=read: read(path), "pandas": peer}, rounds=5)
            table.add(name, times, f"{path.stat().st_size / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory() as folder, Table("Other inputs", "none") as table:
        for name, paths, peer in other_cases(Path(folder)):
            calls = {"tinyml": lambda p=paths: tinyml.read_log(p, warn=False), "pandas": peer}
            assert len(calls["tinyml"]()) == len(peer())
            table.add(name, median_times(calls, rounds=3))
