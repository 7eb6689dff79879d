"""An exported log, as the service's earlier readings."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from tinyml.forecasting.logs import open_log
from tinyml.live.config import Config
from tinyml.live.history import Value, value_of
from tinyml.live.service import KEPT_DAYS, Service
from tinyml.readings.cells import as_column
from tinyml.readings.clock import DAY
from tinyml.readings.labels import Labelled
from tinyml.readings.names import match_column
from tinyml.readings.report import Report, listed
from tinyml.readings.units import split_unit


def readings_in(
    seed: Any, service: Service, config: Config, say: Callable[[str], None]
) -> Iterator[tuple[str, int, Value]]:
    """Each reading's sensor, time and value."""
    site = service.site
    log = open_log(seed, "the seed", Report(), span=KEPT_DAYS * DAY)
    site.times.instant(log.clock.spell(log.times[-1]))  # Settles whether times have a zone.
    site.times.clock.require_alike(log.clock.zone is not None, "the seed")
    for column, name in _sensors_of(log.columns, config, say).items():
        if (cells := as_column(log.columns[column])) is None:
            continue
        if isinstance(cells, Labelled):
            rows = cells.codes >= 0
            values = [value_of(cells.names[code]) for code in cells.codes[rows].tolist()]
        else:
            rows, unit = np.isfinite(cells), log.units.get(column) or split_unit(column)[1]
            values = site.in_own_unit(name, cells[rows], unit).tolist()
        yield from ((name, *pair) for pair in zip(log.times[rows].tolist(), values, strict=True))


def _sensors_of(
    columns: Collection[str], config: Config, say: Callable[[str], None]
) -> dict[str, str]:
    """The sensor that each column is, by name or by entity. A broker brings no other sensors."""
    wanted = [each.name for each in config.subscriptions if not each.is_future]
    if not config.broker:
        wanted = [*config.units, *config.entities]
        for settings in (model.forecaster for model in config.models if not model.file):
            wanted += [settings["target"], *settings.get("known", ()), *settings.get("inputs", ())]
    found = {
        name: match_column(config.entities.get(name, name), columns) or match_column(name, columns)
        for name in wanted
    }
    if absent := [name for name, column in found.items() if column is None]:
        say(
            f"the seed has no column for {listed(absent)}, but {listed(columns)}; "
            "give a sensor's column as its entity, under [sensors]"
        )
    sensors = {} if config.broker else {column: column for column in columns}
    return sensors | {column: name for name, column in reversed(found.items()) if column}
