"""`serve`: the models, the state and the source of readings, put together and run."""

import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib import import_module
from typing import Any, BinaryIO, TextIO

from tinyml.classification.classifier import TableClassifier
from tinyml.forecasting.fleet import Fleet
from tinyml.forecasting.forecaster import Forecaster
from tinyml.live.config import Config, ModelSettings
from tinyml.live.decisions import DecisionRunner
from tinyml.live.forecasts import ForecastRunner
from tinyml.live.json_lines import serve_lines
from tinyml.live.refits import Refits
from tinyml.live.runner import Line, Runner
from tinyml.live.seeds import readings_in
from tinyml.live.service import Service
from tinyml.live.store import Store
from tinyml.loading import load
from tinyml.readings.clock import DAY, HOUR, MINUTE, duration, spell_duration
from tinyml.readings.names import match_column
from tinyml.readings.report import listed, quoted
from tinyml.runtime.extras import needs

Say = Callable[[str], None]

# For how long a message on a topic holds. A target must show that it is alive; a valve need not.
_TARGET_LIFETIME, _INPUT_LIFETIME = 3 * HOUR, DAY


def serve(
    config: Config,
    folder: str | os.PathLike[str],
    source: BinaryIO,
    out: TextIO,
    say: Say,
    seed: Any = None,
) -> None:
    """Run on the broker in `config`, or else on the lines of `source` until they end.

    `seed` is a log of earlier readings, and `say` gets each remark for the operator.
    """

    def write(_: Runner, line: Line) -> None:
        print(json.dumps(line), file=out, flush=True)

    with ExitStack() as stack:
        worker = ThreadPoolExecutor(1, "tinyml-refit")
        stack.callback(worker.shutdown, cancel_futures=True)
        runners, room_keys = _runners(config, worker)
        connection = None
        if config.broker:
            from tinyml.live.mqtt.client import Connection

            connection = Connection(config.broker, config.subscriptions, say)
            _complete_for_broker(config, runners)
        store = stack.enter_context(closing(Store(folder)))
        give = connection.give if connection else write
        service = stack.enter_context(closing(Service(runners, store, config, give, say)))
        if seed is not None:
            service.seed(readings_in(seed, service, config, say))
        if connection:
            connection.run(service)
        else:
            serve_lines(service, source, say, room_keys)


def _runners(config: Config, worker: Executor) -> tuple[list[Runner], list[str]]:
    """A runner for each model, and the keys that name the rooms of fleets."""
    runners: list[Runner] = []
    room_keys = []
    targets = [each.forecaster["target"] for each in config.models if each.file is None]
    if any(settings.goal for settings in config.models):
        with needs("plan"):  # Or else it would only be missed at the first schedule, days later.
            import_module("highspy")
    for settings in config.models:
        if settings.file is None:
            runners.append(_self_fitting(settings, targets, worker, waits=config.broker is None))
        elif isinstance(model := load(settings.file), Fleet):
            runners += [_saved(each, settings, str(room)) for room, each in model.items()]
            room_keys += [model.by] if model.by else []
        else:
            runners.append(_saved(model, settings, ""))
    if not runners:
        raise ValueError("nothing to run: give a MODEL, --target, or [[model]] in --config")
    # Two models of one target, as for two horizons, are told apart by their places.
    counts = Counter[str]()
    for runner in runners:
        counts[runner.name] += 1
        if counts[runner.name] > 1:
            runner.name = f"{runner.name} {counts[runner.name]}"
    return runners, room_keys


def _self_fitting(
    settings: ModelSettings, targets: list[str], worker: Executor, waits: bool
) -> Runner:
    chosen = {"horizon": "3h", **settings.forecaster}
    horizon, target = duration(chosen["horizon"], "horizon"), chosen["target"]
    usual_step = 15 * MINUTE if horizon <= 2 * DAY else HOUR
    chosen.setdefault("step", spell_duration(min(usual_step, horizon)))
    if duration(chosen["step"], "step") > horizon:
        raise ValueError("the step cannot be longer than the horizon")
    refits = Refits(chosen, [name for name in targets if name != target], worker, waits)
    return ForecastRunner(settings.name or target, target, refits, settings.goal)


def _saved(model: Any, settings: ModelSettings, room: str) -> Runner:
    if not isinstance(model, Forecaster | TableClassifier):
        raise ValueError(
            f"{settings.file} holds a {type(model).__name__}; "
            "only forecasters, their fleets and table classifiers can be served"
        )
    name = room or settings.name or model.target_
    if isinstance(model, Forecaster):
        if settings.forecaster or settings.decision:
            raise ValueError(f"{settings.file} holds a forecaster, whose settings are its own")
        return ForecastRunner(name, model.target_, model, settings.goal, room)
    if settings.goal:
        raise ValueError(f"{settings.file} holds a classifier, which makes no schedule")
    return DecisionRunner(name, model, settings.decision, room, settings.forecaster.get("step"))


def _complete_for_broker(config: Config, runners: Sequence[Runner]) -> None:
    """Mistakes that would otherwise only show as an entity that never comes."""
    sensors = [each.name for each in config.subscriptions if not each.is_future]
    for runner in runners:
        if runner.needs_zone and config.zone is None:
            raise ValueError(
                f"{quoted(runner.name)} learnt from times with no zone; name it with --timezone"
            )
        if isinstance(runner, ForecastRunner):
            wanted = f"{runner.room} {runner.target}".strip()
            if (target := match_column(wanted, sensors)) is None:
                raise ValueError(f"[sensors] has no {quoted(wanted)}, but {listed(sensors)}")
            config.lifetimes.setdefault(target, _TARGET_LIFETIME)
    config.lifetimes = dict.fromkeys(sensors, _INPUT_LIFETIME) | config.lifetimes
