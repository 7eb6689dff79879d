"""Run `tinyml serve` against a real Home Assistant, through a Mosquitto on loopback.

Run it with a Python that has `homeassistant` and `paho-mqtt`, and with `tinyml` and `mosquitto` on
the path. A simulated sensor goes out through Statestream, and the entities must come back.
"""

import asyncio
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from types import MappingProxyType

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.const import __version__
from homeassistant.setup import async_setup_component

CONFIG = """
[mqtt]
port = {port}
statestream = "statestream"
[sensors]
indoor = {{ entity = "sensor.hall", unit = "°C" }}
"""
FORECAST, STATUS = "sensor.tinyml_indoor_forecast", "sensor.tinyml_indoor_status"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def start_home_assistant(folder, port):
    (folder / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    config = {
        "http": {"server_host": ["127.0.0.1"], "server_port": free_port()},
        "mqtt_statestream": {"base_topic": "statestream", "include": {"entities": ["sensor.hall"]}},
    }
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    from homeassistant.auth import auth_manager_from_config

    hass.auth = await auth_manager_from_config(hass, [], [])
    assert await async_setup_component(hass, "http", config)
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="loopback",
        data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
        options={},
        version=2,
        minor_version=1,
        source="user",
        unique_id=None,
        discovery_keys=MappingProxyType({}),
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    assert await async_setup_component(hass, "mqtt_statestream", config)
    await hass.async_start()
    return hass


async def wait_for(hass, what, entity, accepts, sensor=None):
    for _ in range(300):
        hass.states.async_set("sensor.hall", sensor or f"{21 + time.monotonic() % 100 / 100:.3f}")
        await asyncio.sleep(0.2)
        if (state := hass.states.get(entity)) and accepts(state.state):
            print(f"{what}: {entity} is {state.state!r}")
            return state
    raise TimeoutError(f"{what}: {hass.states.async_all()}")


def is_number(state):
    return state not in ("unavailable", "unknown")


async def check(folder, port):
    (config := folder / "tinyml.toml").write_text(CONFIG.format(port=port), "utf-8")
    options = "--target", "indoor", "--step", "1s", "--horizon", "6s", "--state", folder / "state"
    with subprocess.Popen(["tinyml", "serve", "--config", config, *options]) as service:
        try:
            await asyncio.sleep(5)  # Home Assistant comes later, and finds only what was retained.
            hass = await start_home_assistant(folder, port)
            state = await wait_for(hass, "found", FORECAST, is_number)
            assert len(state.attributes["forecast"]) == 6
            assert state.attributes["device_class"] == "temperature"
            await wait_for(hass, "scored", "sensor.tinyml_indoor_last_value_error", is_number)
            await wait_for(hass, "sensor dead", FORECAST, "unavailable".__eq__, "unavailable")
            await wait_for(hass, "told why", STATUS, lambda it: "stale" in it, "unavailable")
            await wait_for(hass, "sensor back", FORECAST, is_number)
        finally:
            service.kill()
    await wait_for(hass, "service killed", STATUS, "unavailable".__eq__)
    print(f"Home Assistant {__version__}:", *sorted(hass.states.async_entity_ids()))
    await hass.async_stop()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        settings = folder / "mosquitto.conf"
        settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
        with subprocess.Popen(["mosquitto", "-c", settings], stderr=subprocess.DEVNULL) as broker:
            try:
                asyncio.run(check(folder, port))
            finally:
                broker.kill()


if __name__ == "__main__":
    main()
