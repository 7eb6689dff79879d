"""Models and their fields, to JSON and a set of arrays, and back.

What JSON lacks is an object with one key that starts with "$". Each tag names a constructor here,
and a model's kind one in the caller's table, so a file cannot name any other code.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tinyml.runtime.extras import needs
from tinyml.runtime.model_file.container import PLAIN_KINDS, Arrays


class UnknownName(ValueError):
    """A kind, field or tag that this release does not have."""


def encode(model: Any) -> tuple[Any, Arrays]:
    arrays: Arrays = {}
    return _encode(model, model._kind, arrays), arrays


def _encode(value: Any, place: str, arrays: Arrays) -> Any:
    def inner(item: Any, key: object = None) -> Any:
        return _encode(item, place if key is None else f"{place}.{key}", arrays)

    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        value = float(value) if isinstance(value, np.floating) else value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case None | int() | float() | str():
            return value
        case _ if hasattr(value, "_to_fields"):  # A model inside a model.
            return {"$model": {"kind": value._kind, "fields": inner(value._to_fields())}}
        case list():
            return [inner(item, number) for number, item in enumerate(value)]
        case tuple():
            return {"$tuple": inner(list(value))}
        case Mapping() if all(type(key) is str and key[:1] != "$" for key in value):
            return {key: inner(item, key) for key, item in value.items()}
        case Mapping():
            return {"$pairs": [[inner(key), inner(item, key)] for key, item in value.items()]}
        case np.ndarray() if value.dtype.kind in PLAIN_KINDS:
            arrays[name := str(len(arrays))] = value
            return {"$array": name}
        case np.ndarray() if value.dtype.kind in "OT" and value.ndim == 1:
            return {"$objects": inner(value.tolist())}
        case np.datetime64() | np.timedelta64():
            return {"$scalar": inner(np.asarray(value))}
        case bytes():
            return {"$bytes": value.hex()}
        case dt.datetime() | dt.date() | dt.time():
            kind = next(k for k in (dt.datetime, dt.date, dt.time) if isinstance(value, k))
            return {f"${kind.__name__}": value.isoformat()}
        case dt.timedelta():
            return {"$timedelta": [value.days, value.seconds, value.microseconds]}
    # Known by name, so that saving imports neither module.
    match type(value).__module__.partition(".")[0], type(value).__name__:
        case "decimal", "Decimal":
            return {"$decimal": str(value)}
        case "pandas", "Interval":
            return {"$interval": inner([value.left, value.right, value.closed])}
    raise TypeError(f"a model file cannot hold the {type(value).__name__} in {place}")


def _decimal(text: str) -> Any:
    from decimal import Decimal

    return Decimal(text)


def _interval(parts: list[Any]) -> Any:
    with needs("tables"):
        from pandas import Interval

    return Interval(*parts)


_TAGS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$tuple": tuple,
    "$pairs": dict,
    "$objects": lambda items: np.fromiter(items, object, len(items)),
    "$scalar": lambda array: array.reshape(())[()],
    "$bytes": bytes.fromhex,
    "$datetime": dt.datetime.fromisoformat,
    "$date": dt.date.fromisoformat,
    "$time": dt.time.fromisoformat,
    "$timedelta": lambda parts: dt.timedelta(*parts),
    "$decimal": _decimal,
    "$interval": _interval,
}


def decode(tree: Any, arrays: Arrays, build: Callable[[str, dict[str, Any]], Any]) -> Any:
    """The value that `tree` describes. Each array leaves `arrays` as it is used.

    `build` makes a model from its kind and its fields.
    """
    if isinstance(tree, list):
        return [decode(item, arrays, build) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if not any(key.startswith("$") for key in tree):
        return {key: decode(item, arrays, build) for key, item in tree.items()}
    ((tag, content),) = tree.items()
    if tag == "$array":
        if content not in arrays:
            raise ValueError(f"the array {content!r} is missing")
        return arrays.pop(content)
    if tag == "$model":
        return build(content["kind"], decode(content["fields"], arrays, build))
    if tag not in _TAGS:
        raise UnknownName(f"the type {tag!r}")
    return _TAGS[tag](decode(content, arrays, build))
