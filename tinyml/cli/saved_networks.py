"""`tinyml predict` for a network or a sequence estimator, on a table, a log or an .npy file."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from tinyml.cli.printing import print_csv, print_report
from tinyml.cli.table_options import table_options
from tinyml.conversion.walk import as_network
from tinyml.models.layers.dense import Rescale
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.series import along_series, plain_outputs
from tinyml.models.layers.residual import leaves
from tinyml.readings.names import counts_rows, find_column, names_identifier
from tinyml.readings.report import Report, count, listed, report_of
from tinyml.runtime.arrays import Floats, as_floats
from tinyml.tables.log import read_log
from tinyml.tables.table import read_table

# Between two rows, in usual steps. A weekend in daily rows is a gap, but no break in the series.
_GAP, _BREAK = 1.5, 6
_LARGEST_SCALED = 10  # Deviations from the mean.


def predict(model: Any, arguments: Namespace) -> None:
    if arguments.future:
        raise ValueError("--future is for forecasters, and this model is a network")
    network, report = as_network(model, "the command line")[0], Report()
    if all(map(_is_npy, arguments.files)):
        if arguments.columns:
            raise ValueError("--columns applies to a table, and an .npy file has no names")
        x, index = np.concatenate([_array(path) for path in arguments.files]), None
    else:
        table = _table(network, arguments, report)
        x, index = _inputs(table, network.input_size, arguments.columns, report), table.index

    _note_scale(x, network, report)
    if index is None and _is_batch(x, network):
        first, y = 0, plain_outputs(network, x)
    else:
        window = network._window_for(getattr(arguments, "window", "auto"), "--window {}")
        first, y = along_series(network, x.reshape(len(x), -1), window)
        _account_for(y, 1 if network._takes_rows else window, index, report)
    rows = pd.RangeIndex(1, len(x) + 1, name="row")
    places = index if isinstance(index, pd.DatetimeIndex) else rows
    print_report(report.lines)
    results = _results(y, places[first:], getattr(model, "classes_", None))
    print_csv(results, index=True, float_format="%.7g")


def evaluate(model: Any, arguments: Namespace) -> None:
    raise ValueError(
        "a network does not know what it predicts, so it cannot be scored: use predict"
    )


def _is_npy(path: str) -> bool:
    return path.lower().endswith(".npy")


def _array(path: str) -> Floats:
    try:
        # Mapped, so that a header cannot ask for more memory than the file has.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        return np.atleast_1d(as_floats(np.asarray(array), "it"))
    except (ValueError, TypeError, EOFError) as error:
        raise ValueError(f"{path} is not an .npy file of numbers: {error}") from None


def _is_batch(x: Floats, network: Network) -> bool:
    """Whether it is what the network itself takes, and not one series of readings."""
    axes = network.signature.input_axes
    is_series = x.ndim == 1 or (x.shape[1:] == (network.input_size,) and "steps" in axes)
    return not is_series


def _table(network: Network, arguments: Namespace, report: Report) -> pd.DataFrame:
    """A log in order of time if the files have times, and else their rows as they come."""
    options, failure = table_options(arguments), None
    if not network._takes_rows:
        try:
            log = read_log(arguments.files, **options)
            report.lines += report_of(log)
            return log
        except ValueError as error:
            failure = str(error)
    tables = [read_table(path, **options) for path in arguments.files]
    for path, table in zip(arguments.files, tables, strict=True):
        if failure and table.attrs["time"]:
            raise ValueError(failure)
        if set(table.columns) != set(tables[0].columns):
            raise ValueError(f"{path} has other columns than {arguments.files[0]}")
        report.lines += report_of(table)
    return pd.concat([it.drop(columns=it.attrs["time"]) for it in tables], ignore_index=True)


def _inputs(table: pd.DataFrame, size: int, wanted: list[str] | None, report: Report) -> Floats:
    """A network has no names for its inputs, so a table must leave no choice."""
    numeric = [name for name, dtype in table.dtypes.items() if dtype.kind == "f"]
    if wanted:
        names: list[Any] = [find_column(name, table.columns) for name in wanted]
        if text := [name for name in names if name not in numeric]:
            raise ValueError(f"not columns of numbers: {listed(text)}")
    else:
        names = [it for it in numeric if not _numbers_rows(str(it), table[it].to_numpy())]
    if len(names) != size:
        given = f"{'--columns' if wanted else 'the table'} has {len(names)}: {listed(names)}"
        raise ValueError(
            f"the network takes {count(size, 'input')}, but {given}. Name them, in the network's "
            "order, with --columns"
        )
    report.note(f"inputs, in this order: {listed(names, size)}")
    return table[names].to_numpy(float)


def _numbers_rows(name: str, values: Any) -> bool:
    return names_identifier(name) and counts_rows(values)


def _note_scale(x: Floats, network: Network, report: Report) -> None:
    """A model's scaler is rarely in its file, and nothing else would show that it is missing."""
    first = next((it for it in leaves(network.layers) if it.dtype is not None), None)
    if not isinstance(first, Rescale) and (np.abs(x) > _LARGEST_SCALED).any():
        report.caution(
            f"inputs reach {np.nanmax(np.abs(x)):g}, and the network does not scale them: if it "
            "was trained on scaled values, scale these in the same way"
        )


def _account_for(y: Floats, window: int | None, index: Any, report: Report) -> None:
    """Say what the results stand for, and empty those whose window spans a break."""
    if window is None:
        report.note("no window: the state is carried from the first row on")
    elif window > 1:
        report.note(f"each result is for the {window} rows that end at its own")
    if missing := int(np.isnan(y.reshape(len(y), -1)[:, 0]).sum()):
        report.note(f"left empty, for a missing reading: {count(missing, 'result')}")
    if isinstance(index, pd.DatetimeIndex) and len(index) > 2 and window != 1:
        steps = np.diff(index.asi8) / np.median(np.diff(index.asi8))
        if gaps := int((steps > _GAP).sum()):
            report.note(f"the times have {count(gaps, 'gap')}, which the network does not see")
        if window and (steps > _BREAK).any():
            breaks = np.concatenate([[0], np.cumsum(steps > _BREAK)])
            y[broken := breaks[window - 1 :] != breaks[: 1 - window]] = np.nan
            report.note(
                f"left empty, for a long gap in the window: {count(broken.sum(), 'result')}"
            )


def _results(y: Floats, places: Any, classes: Any) -> pd.DataFrame:
    """A line for each place, or for each of its steps."""
    values, width = y.reshape(-1, y.shape[-1]), y.shape[-1]
    index = places.repeat(y.shape[1]) if y.ndim == 3 else places
    names = ["y"] if width == 1 else [f"y{number}" for number in range(1, width + 1)]
    frame = pd.DataFrame(
        values, index, names if classes is None else [f"p({it})" for it in classes]
    )
    if classes is not None:
        labels = np.where(np.isnan(values[:, 0]), "", classes[values.argmax(1)].astype(str))
        frame.insert(0, "label", labels.astype(object))
    if y.ndim == 3:
        frame.insert(0, "step", np.tile(np.arange(1, y.shape[1] + 1), len(y)))
    return frame
