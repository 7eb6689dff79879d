"""The topics that the service writes, and the entities that Home Assistant makes of them.

Users' names enter a topic only as slugs, under `tinyml/` or as a sensor's `config`. So no name can
reach a device's command topic, or a template.
"""

import json
import re
import unicodedata
import zlib
from typing import Any

from tinyml import __version__
from tinyml.live.config import Broker
from tinyml.live.runner import Entity, Line, Runner
from tinyml.readings.clock import SECOND

_DEVICE_CLASSES = {"°C": "temperature", "°F": "temperature", "W": "power", "kW": "power"}
_LONGEST_STATE = 255


def slug(name: str) -> str:
    """Names that differ have slugs that differ."""
    if re.fullmatch(r"[a-z0-9_]{1,40}", name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    words = "_".join(re.findall("[a-z0-9]+", letters))[:40]
    return f"{words}-{zlib.crc32(ascii(name).encode()):08x}"


def status_topic(broker: Broker) -> str:
    return f"tinyml/{broker.name}/status"


def state_topic(broker: Broker, runner: Runner) -> str:
    return f"tinyml/{broker.name}/{slug(runner.name)}/state"


def state_payload(runner: Runner, line: Line) -> str:
    """The line, and under "entities" each entity's state. One that has none is unavailable."""
    states = {slug(entity.key): entity.state_in(line) for entity in runner.entities()}
    states = {key: it[:_LONGEST_STATE] if isinstance(it, str) else it for key, it in states.items()}
    return json.dumps(line | {"entities": states})


def configs(broker: Broker, runner: Runner) -> dict[str, str]:
    """Each entity's discovery message, by topic."""
    node = f"tinyml_{broker.name}_{slug(runner.name)}"
    return {
        f"{broker.discovery_prefix}/sensor/{node}/{slug(entity.key)}/config": json.dumps(
            _config(broker, runner, entity, node)
        )
        for entity in runner.entities()
    }


def _config(broker: Broker, runner: Runner, entity: Entity, node: str) -> dict[str, Any]:
    topic, value = state_topic(broker, runner), f"value_json.entities['{slug(entity.key)}']"
    config = {
        "name": entity.key,
        "unique_id": f"{node}_{slug(entity.key)}",
        "device": {"identifiers": [node], "name": f"tinyml {runner.name}", "model": "tinyml"},
        "origin": {"name": "tinyml", "sw_version": __version__},
        "state_topic": topic,
        "value_template": f"{{{{ {value} }}}}",
        "availability_mode": "all",
        "availability": [
            {"topic": status_topic(broker)},
            {
                "topic": topic,
                "value_template": f"{{{{ 'offline' if {value} is none else 'online' }}}}",
            },
        ],
        # A service that hangs sends no last will.
        "expire_after": max(3 * runner.step // SECOND, 60),
    }
    if entity.unit is not None:
        config["state_class"] = "measurement"
    if entity.unit:
        config["unit_of_measurement"] = entity.unit
    # Home Assistant would convert an error in °C to °F as if it were a temperature.
    if entity.unit in _DEVICE_CLASSES and not entity.is_difference:
        config["device_class"] = _DEVICE_CLASSES[entity.unit]
    if entity.attributes:
        pairs = ", ".join(f"'{name}': value_json.get('{name}')" for name in entity.attributes)
        config["json_attributes_topic"] = topic
        config["json_attributes_template"] = f"{{{{ {{{pairs}}} | tojson }}}}"
    return config
