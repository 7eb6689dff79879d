"""What a caller gives, be it files, DataFrames or dicts, as tables for training or for a model.

`options` are those for reading files. pandas is imported only when there is a file to read.
"""

from __future__ import annotations

import os
from typing import Any

from tinyml.classification.examples import Settings
from tinyml.classification.fitted import Fitted
from tinyml.classification.resampling import resampled
from tinyml.classification.table import Table, as_table
from tinyml.readings.report import Report


def for_training(source: Any, settings: Settings, options: dict[str, Any], report: Report) -> Table:
    """With steps, a log may be in several files, or have a row for each reading."""
    paths = _as_list(source)
    if not all(map(_is_path, paths)):
        return as_table(source, settings.has_history)
    from tinyml.classification.files import log_table, training_table

    if not settings.steps:
        if len(paths) > 1:
            raise ValueError("a table of labels must be one file; only --steps joins several")
        return training_table(paths[0], [settings.target], settings.has_history, options, report)
    if len(paths) == 1:
        table = training_table(paths[0], [], True, options, trial := Report())
        if table.has(settings.target) or table.times is None:
            _pass_on(trial, report)
            return table
    return log_table(paths, options, report)


def for_model(
    sources: Any, fitted: Fitted, target: str | None, options: dict[str, Any], report: Report
) -> list[Table]:
    """One source or a list of them. With a `target` they are to be scored."""
    sources = _as_list(sources)
    if fitted.steps is None:
        return [_read(source, fitted, target, options, report) for source in sources]
    set_point, pace = target or fitted.target, fitted.recipe.pace
    if not all(map(_is_path, sources)):
        tables = [_read(source, fitted, target, options, report) for source in sources]
        # A prediction has a row for each row of a DataFrame or a dict.
        return [resampled(each, set_point, pace, report) for each in tables] if target else tables
    from tinyml.classification.files import MissingColumn, log_table

    trial = Report()
    try:
        tables = [_read(path, fitted, target, options, trial) for path in sources]
    except MissingColumn as missing:
        try:
            log = log_table(sources, options, report)
        except ValueError:
            raise missing from None
        # Even where no row is changed, the rows are no longer those of the files.
        return [resampled(log, set_point, pace, report)._replace(is_resampled=True)]
    _pass_on(trial, report)
    if target or any(each.sensor.held for each in fitted.recipe.inputs):
        return [resampled(each, set_point, pace, report) for each in tables]
    return tables


def _read(
    source: Any, fitted: Fitted, target: str | None, options: dict[str, Any], report: Report
) -> Table:
    inputs, is_steps = fitted.recipe.inputs, fitted.steps is not None
    needs_times = fitted.recipe.needs_times or (is_steps and target is not None)
    if not _is_path(source):
        return as_table(source, needs_times)
    from tinyml.classification.files import model_table

    numbers = [each.name for each in inputs if not each.sensor.categories]
    text = [each.name for each in inputs if each.sensor.categories]
    if target:
        (numbers if is_steps else text).append(target)
    return model_table(
        source, numbers, text, options, report, needs_times=needs_times, keep_empty=not target
    )


def _as_list(sources: Any) -> list[Any]:
    return list(sources) if isinstance(sources, list | tuple) and sources else [sources]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _pass_on(trial: Report, report: Report) -> None:
    report.lines += trial.lines
    report.cautions += trial.cautions
