"""Units: their spellings, and conversion between those of one quantity.

Elsewhere a unit is its symbol here, such as "°C" or "kW", and "" where it is not known.
"""

import itertools
import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple


class Unit(NamedTuple):
    """A value in the quantity's base unit is `value * factor + offset`."""

    quantity: str
    factor: float = 1.0
    offset: float = 0.0
    spellings: str = ""  # Beside its symbol. Letter case and spaces do not count.


UNITS = {
    "°C": Unit("temperature", spellings="c oc *c degc degreec degreesc celsius degreescelsius"),
    "°F": Unit("temperature", 5 / 9, -160 / 9, "f of *f degf degreef degreesf fahrenheit"),
    "K": Unit("temperature", 1, -273.15, "°k kelvin"),
    "%": Unit("share", spellings="%rh %h rh% percent pct"),
    "W": Unit("power", spellings="watt watts"),
    "kW": Unit("power", 1e3, spellings="kilowatt kilowatts"),
    "MW": Unit("power", 1e6),
    "GW": Unit("power", 1e9),
    "mW": Unit("power", 1e-3),
    "BTU/h": Unit("power", 0.29307107, spellings="btu/hr btuh"),
    "RT": Unit("power", 3516.8528),
    "Wh": Unit("energy"),
    "kWh": Unit("energy", 1e3),
    "MWh": Unit("energy", 1e6),
    "GWh": Unit("energy", 1e9),
    "kJ": Unit("energy", 1 / 3.6),
    "MJ": Unit("energy", 1e3 / 3.6),
    "GJ": Unit("energy", 1e6 / 3.6),
    "VA": Unit("apparent power"),
    "kVA": Unit("apparent power", 1e3),
    "MVA": Unit("apparent power", 1e6),
    "Pa": Unit("pressure"),
    "hPa": Unit("pressure", 100, spellings="mbar"),
    "kPa": Unit("pressure", 1e3),
    "MPa": Unit("pressure", 1e6),
    "bar": Unit("pressure", 1e5),
    "psi": Unit("pressure", 6894.757),
    "inHg": Unit("pressure", 3386.389),
    "mmHg": Unit("pressure", 133.3224),
    "m/s": Unit("speed"),
    "km/h": Unit("speed", 1 / 3.6, spellings="kph kmh"),
    "mph": Unit("speed", 0.44704),
    "L/s": Unit("flow", spellings="l/sec"),
    "L/min": Unit("flow", 1 / 60, spellings="lpm"),
    "L/h": Unit("flow", 1 / 3600),
    "m³/h": Unit("flow", 1 / 3.6, spellings="cmh"),
    "cfm": Unit("flow", 0.47194745),
    "gpm": Unit("flow", 0.0630902),
    "ppm": Unit("concentration"),
    "ppb": Unit("concentration", 1e-3),
    "lx": Unit("light", spellings="lux"),
    "klx": Unit("light", 1e3, spellings="klux"),
    "W/m²": Unit("irradiance"),
    "kW/m²": Unit("irradiance", 1e3),
    "V": Unit("voltage", spellings="volt volts"),
    "mV": Unit("voltage", 1e-3),
    "kV": Unit("voltage", 1e3),
    "A": Unit("current", spellings="amp amps"),
    "mA": Unit("current", 1e-3),
    "µA": Unit("current", 1e-6, spellings="ua"),
    "kA": Unit("current", 1e3),
    "Hz": Unit("frequency"),
    "kHz": Unit("frequency", 1e3),
    "MHz": Unit("frequency", 1e6),
    "GHz": Unit("frequency", 1e9),
    "µg/m³": Unit("density", spellings="ug/m3"),
    "mg/m³": Unit("density", 1e3),
    "g/m³": Unit("density", 1e6),
    "mm": Unit("length", 1e-3),
    "cm": Unit("length", 1e-2),
    "m": Unit("length"),
    "km": Unit("length", 1e3),
    "g": Unit("mass"),
    "kg": Unit("mass", 1e3),
}
_PREFIXES = {"": 1.0, "μ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}


def _key(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text.replace("º", "°"))
    return re.sub(r"[\s._^]", "", plain).casefold()


# Reversed, so that `mw` in any other case than the two symbols' is the commoner megawatt.
_SYMBOLS = {
    _key(spelling): symbol
    for symbol, unit in reversed(UNITS.items())
    for spelling in [symbol, *unit.spellings.split()]
}
_BRACKETED = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]{1,20})[)\]]\s*", re.DOTALL)
_LAST_WORD = re.compile(r"(.*[^\s_,])[\s_,]+([^\s_,]{1,20})\s*", re.DOTALL)
# As a name's last word, these more often mean something else: `room_c`, `phase_a`, `share_of`.
_DOUBTFUL_WORDS = frozenset({*"cfkavwmg", "of", "oc", "rt", "pa", "ma", "ka", "ua", "va", "bar"})
# Loggers add their serial number or their interval: `Air, °C (S/N: 1)`, `Air [C](Hourly)`.
_REMARK = re.compile(r"(.*\S)\s*\([^()]*\)\s*", re.DOTALL)


def unit_spelt(text: str) -> str:
    """The symbol of the unit that `text` spells, or ""."""
    return text if text in UNITS else _SYMBOLS.get(_key(text), "")


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """`Indoor (°F)` gives `Indoor` and `°F`, and `load_kw` gives `load` and `kW`."""
    if (match := _BRACKETED.fullmatch(name)) and (unit := unit_spelt(match[2])):
        return match[1], unit
    if (match := _LAST_WORD.fullmatch(name)) and (unit := unit_spelt(match[2])):
        is_temperature = "temp" in match[1].lower() and unit in ("°C", "°F")
        if is_temperature or match[2].lower() not in _DOUBTFUL_WORDS:
            return match[1], unit
    if (match := _REMARK.fullmatch(name)) and not _REMARK.fullmatch(match[1]):
        stem, unit = split_unit(match[1])
        return (stem, unit) if unit else (name, "")
    return name, ""


def quantity_of(unit: str) -> str:
    return UNITS[unit].quantity if unit in UNITS else unit


def convert(values: Any, source: str, target: str) -> Any:
    """`values` in the unit `target`, or None if the two units measure different things."""
    if source == target:
        return values
    if not {source, target} <= UNITS.keys():  # They may still differ in a prefix alone.
        for (old_prefix, up), (new_prefix, down) in itertools.product(_PREFIXES.items(), repeat=2):
            base = source.removeprefix(old_prefix)
            if base and (source, target) == (old_prefix + base, new_prefix + base):
                return values * up / down
        return None
    if quantity_of(source) != quantity_of(target):
        return None
    old, new = UNITS[source], UNITS[target]
    return (values * old.factor + (old.offset - new.offset)) / new.factor
