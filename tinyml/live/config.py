"""The service's TOML file, checked. docs/serve.md describes each key."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from tinyml.live.history import LONGEST_NAME, MOST_SERIES
from tinyml.readings.clock import duration
from tinyml.readings.report import listed, quoted
from tinyml.readings.units import unit_spelt
from tinyml.runtime.reading import read_at_most

MOST_BYTES = 2**20
PASSWORD_VARIABLE = "TINYML_MQTT_PASSWORD"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    username: str | None
    password: str | None = field(repr=False)
    tls: bool
    ca_file: Path | None
    name: str  # Of this service, in its topics.
    discovery_prefix: str


@dataclass(frozen=True)
class Subscription:
    """Where a sensor's readings, or a column's future, arrive."""

    name: str
    is_future: bool
    topic: str
    key: str | None  # Into a JSON payload, with dots between levels.
    time_key: str | None
    value_key: str  # In each item of a future's list.
    takes_retained: bool


@dataclass(frozen=True)
class ModelSettings:
    """A saved model's `file`, or the arguments of a forecaster that the service fits."""

    name: str | None = None
    file: Path | None = None
    forecaster: Mapping[str, Any] = field(default_factory=dict)
    goal: Mapping[str, Any] = field(default_factory=dict)  # The arguments of `Forecaster.plan`.
    decision: Mapping[str, Any] = field(default_factory=dict)  # Those of `TableClassifier.decide`.


@dataclass
class Config:
    zone: tzinfo | None = None
    broker: Broker | None = None
    models: list[ModelSettings] = field(default_factory=list)
    subscriptions: list[Subscription] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    lifetimes: dict[str, int] = field(default_factory=dict)
    # Each sensor's name in Home Assistant, and so in an export from there.
    entities: dict[str, str] = field(default_factory=dict)


class _Table:
    """A TOML table whose keys are checked as they are taken. No message shows a value."""

    def __init__(self, values: Any, place: str) -> None:
        if not isinstance(values, dict):
            raise ValueError(f"{place} must be a table")
        self._unread, self._known, self.place = dict(values), list[str](), place

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        self._known.append(key)
        value = self._unread.pop(key, default)
        if value is not default and not isinstance(value, kind):
            raise ValueError(f"{self.place}: {key} cannot be of type {type(value).__name__}")
        return value

    def take_all(self, **kinds: Any) -> dict[str, Any]:
        found = {key: self.take(key, kind) for key, kind in kinds.items()}
        return {key: value for key, value in found.items() if value is not None}

    def finish(self) -> None:
        if self._unread:
            known = listed(self._known, 20)
            raise ValueError(f"{self.place} has no key {listed(self._unread)}; it takes {known}")


def zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{quoted(name)} is no time zone; give one like Europe/Berlin") from None


def read_config(path: str | os.PathLike[str]) -> Config:
    with open(path, "rb") as file:
        data = read_at_most(file, MOST_BYTES)
    try:
        if data is None:
            raise ValueError(f"it is over the limit of {MOST_BYTES:,} bytes")
        top = _Table(tomllib.loads(data.decode("utf-8-sig")), "the file")
        return _config(top, Path(path).parent)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def _config(top: _Table, folder: Path) -> Config:
    config = Config(zone_named(name) if (name := top.take("timezone", str)) else None)
    statestream = None
    if (values := top.take("mqtt", dict)) is not None:
        mqtt = _Table(values, "[mqtt]")
        statestream = mqtt.take("statestream", str)
        config.broker = _broker(mqtt, folder)
    for section in ("sensors", "future"):
        for name, entry in top.take(section, dict, {}).items():
            table = _Table({"topic": entry} if isinstance(entry, str) else entry, quoted(name))
            _add_sensor(config, name, table, section == "future", statestream)
    for entry in top.take("model", list, []):
        config.models.append(_model(_Table(entry, "[[model]]"), folder))
    top.finish()
    if len(config.subscriptions) > MOST_SERIES:
        raise ValueError(f"it is over the limit of {MOST_SERIES:,} sensors")
    if config.broker and all(each.is_future for each in config.subscriptions):
        raise ValueError("[mqtt] needs [sensors], with a topic for each")
    return config


def _broker(table: _Table, folder: Path) -> Broker:
    host, username = table.take("host", str, "localhost"), table.take("username", str)
    if table.take("password", object) is not None:
        raise ValueError(
            f"keep the password out of here: give password_file or {PASSWORD_VARIABLE}"
        )
    password = os.environ.get(PASSWORD_VARIABLE)
    if file := table.take("password_file", str):
        password = (folder / file).read_text("utf-8", "replace").rstrip("\r\n")
    if password and not username:
        raise ValueError("[mqtt] has a password but no username")
    ca_file = table.take("ca_file", str)
    # A password crosses the network in the clear only if the user says so.
    tls = table.take("tls", bool, bool(ca_file or (password and host not in _LOOPBACK)))
    port, name = table.take("port", int, 8883 if tls else 1883), table.take("name", str, "home")
    prefix = _topic(table.take("discovery_prefix", str, "homeassistant"), table.place)
    table.finish()
    if not host or not 0 < port < 2**16:
        raise ValueError("[mqtt] needs a host, and a port from 1 to 65535")
    if not re.fullmatch(r"[a-z0-9_]{1,32}", name):
        raise ValueError("[mqtt]: name is up to 32 small letters, digits and underscores")
    return Broker(host, port, username, password, tls, ca_file and folder / ca_file, name, prefix)


def _topic(text: str, place: str) -> str:
    if not 0 < len(text) <= 1000 or not text.isprintable() or re.search("[+#]", text):
        raise ValueError(f"{place}: a topic is printable text with no wildcard")
    return text


def _add_sensor(
    config: Config, name: str, table: _Table, is_future: bool, statestream: str | None
) -> None:
    if len(name) > LONGEST_NAME:
        raise ValueError(f"{table.place}: a name is at most {LONGEST_NAME} characters long")
    topic, attribute = table.take("topic", str), table.take("attribute", str, "state")
    if (entity := table.take("entity", str)) and not is_future:
        config.entities[name] = entity if attribute == "state" else f"{entity} {attribute}"
    if entity and config.broker and not topic:
        if not statestream or not re.fullmatch(r"\w+\.\w+", entity):
            raise ValueError(
                f"{table.place}: with no topic, it needs an entity such as sensor.hall, and that "
                "needs statestream, the base topic, under [mqtt]"
            )
        topic = f"{statestream.rstrip('/')}/{entity.replace('.', '/')}/{attribute}"
    keys = (
        table.take("key", str),
        table.take("time_key", str),
        table.take("value_key", str, "value"),
    )
    retained = table.take("retained", bool, is_future)
    if not is_future and (unit := table.take("unit", str)):
        config.units[name] = unit_spelt(unit) or unit
    if not is_future and (lifetime := table.take("expire_after", str)):
        config.lifetimes[name] = duration(lifetime, "expire_after")
    table.finish()
    if bool(topic) != bool(config.broker):
        raise ValueError(f"{table.place}: a topic and an [mqtt] table each need the other")
    if topic:
        topic = _topic(topic, table.place)
        config.subscriptions.append(Subscription(name, is_future, topic, *keys, retained))


def _model(table: _Table, folder: Path) -> ModelSettings:
    name, file = table.take("name", str), table.take("file", str)
    forecaster = table.take_all(target=str, horizon=str, step=str, inputs=list, known=list)
    forecaster |= table.take_all(effects=dict)
    goal = table.take_all(control=dict, comfort=list, price=int | float | str, min_run=str)
    decision = table.take_all(min_confidence=int | float, otherwise=str)
    table.finish()
    is_whole = forecaster.keys() <= {"step"} if file else "target" in forecaster
    if not is_whole:
        raise ValueError("[[model]] needs either a file, or a target with its settings")
    if goal:
        if not (goal.get("control") and goal.get("comfort")):
            raise ValueError("[[model]]: a schedule needs both control and comfort")
        if [isinstance(it, int | float | str) for it in goal["comfort"]] != [True, True]:
            raise ValueError("[[model]]: comfort is [low, high], as numbers or names of futures")
        control = {key: _choices(key, it) for key, it in goal["control"].items()}
        goal |= {"control": control, "comfort": tuple(goal["comfort"])}
        if not file:
            known = [*map(str, forecaster.get("known", ())), *control]
            forecaster["known"] = list(dict.fromkeys(known))
    return ModelSettings(name, folder / file if file else None, forecaster, goal, decision)


def _choices(name: str, choices: Any) -> Any:
    """A range as a tuple, or levels as a list."""
    if isinstance(choices, list):
        return choices
    try:
        low, high = map(float, str(choices).split(":"))
    except ValueError:
        raise ValueError(f'{quoted(name)} needs a range such as "0:2.5", or a list') from None
    return low, high
