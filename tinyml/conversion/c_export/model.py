"""`tinyml.to_c`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from tinyml.conversion.c_export.header import Header
from tinyml.conversion.c_export.networks import NetworkExport
from tinyml.conversion.c_export.spelling import identifier, in_comment
from tinyml.conversion.c_export.tables import TableExport
from tinyml.conversion.walk import as_network
from tinyml.runtime.arrays import whole_number
from tinyml.runtime.replacing import replacing
from tinyml.runtime.warning import warn


def to_c(
    model: Any,
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    window: int | str | None = "auto",
    buffer_steps: int | None = None,
) -> None:
    """Write a layer, a network, a fitted estimator or a table classifier as one C99 header.

    name: starts each name that the header defines. By default it is the file's stem.
    window: the readings that `NAME_step` looks at, as in `Network.stream`.
    buffer_steps: the most rows kept for a layer that reads backwards. Fewer take less RAM and more
        time, and give the same result. By default it is the window, or 128.
    """
    if name is not None and identifier(name) != name:
        raise ValueError(f"{name!r} cannot start a name in C: try {identifier(name)!r}")
    if buffer_steps is not None:
        buffer_steps = whole_number(buffer_steps, "buffer_steps", most=2**20)
    header, kind = Header(name or identifier(Path(path).stem)), type(model).__name__
    if kind in ("Forecaster", "Fleet"):
        raise TypeError(
            f"a {kind} cannot go to C, since its grid, members and bands need Python: run it on a "
            "gateway, or fit a SequenceRegressor and export that"
        )
    caution = ""
    if kind == "TableClassifier":
        if window != "auto":
            raise ValueError("a TableClassifier has its own history, and takes no window")
        model._require_fitted()
        table = TableExport(header, model._fitted)
        ram = table.write()
        if table.uses_clock:
            caution = (
                f"the model reads the time of day, so {header.name}_predict and {header.name}_step "
                f"give NaN until they are told it: define {header.name}_NOW, as the header says. "
                "For a controller with no clock, fit with --no-time-of-day"
            )
    else:
        network = as_network(model, "C")[0]
        quantiles = getattr(getattr(model, "_coding", None), "quantile_count", None) or 1
        export = NetworkExport(header, network, window, buffer_steps)
        ram = export.write()
        if not export.can_step:
            caution = (
                f"{header.name}_step is left out, since the model does not say how long its window "
                "is: give that with --window, or window= in Python"
            )
        _write_names(header, model)
        if quantiles > 1:
            header.describe(f"y has {quantiles} rising quantiles for each target in turn.")
    text = header.text(f"one {kind}", ram)
    with replacing(path) as file:
        file.write(text.encode())
    if caution:
        warn(caution)


def _write_names(header: Header, model: Any) -> None:
    """What an estimator knows of its columns."""
    if hasattr(model, "feature_names_in_"):
        names = enumerate(model.feature_names_in_)
        header.describe("A row of x:", [f"x[{n}]  {in_comment(it)}" for n, it in names])
    if hasattr(model, "classes_"):
        labels = np.asarray(model.classes_).tolist()
        header.describe(
            f"A row of y is the probability of each label. {header.name}_label(i) is its text.",
            [f"y[{n}]  {in_comment(it)}" for n, it in enumerate(labels)],
        )
        header.lookup("label", labels)
