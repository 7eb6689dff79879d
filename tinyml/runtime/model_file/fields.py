"""How a model becomes named fields, and comes back from them.

A savable class has `_kind`, `_to_fields` and `_from_fields`, and a line in
tinyml/loading.py. Every later release must read what it writes, so fields say what a
model is and not how the kernels hold it. tinyml/migration/ rewrites earlier versions.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, overload

import numpy as np

from tinyml.runtime.arrays import FLOAT32, FLOAT64, Floats, require_finite

if TYPE_CHECKING:
    from os import PathLike

Value = TypeVar("Value")
_REQUIRED: Any = object()


class Savable:
    _kind: ClassVar[str]  # Its name in the file.

    def _to_fields(self) -> dict[str, Any]:
        """Numbers, text, dates, arrays of any type, savable models, and lists or dicts of those."""
        raise NotImplementedError

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        """Take every field. A ValueError or TypeError is reported as damage to the file."""
        raise NotImplementedError

    def _summary(self) -> dict[str, object]:
        """The lines of `tinyml info MODEL`. A list is shown as its items."""
        return {"model": repr(self)}

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, for `tinyml.load`. An old file stays whole until the new one is."""
        from tinyml.runtime.model_file import container, values

        container.write(path, *values.encode(self))


class Fields:
    """A saved model's fields. Each is checked as it is taken, and none may be left over."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.unread = dict(values)
        self._groups: list[Fields] = []

    def group(self, values: dict[str, Any]) -> Fields:
        """A dict that was taken from here, as fields in their turn."""
        self._groups.append(Fields(values))
        return self._groups[-1]

    def left_over(self) -> list[str]:
        return [*self.unread, *(name for group in self._groups for name in group.left_over())]

    @overload
    def take(self, name: str, kind: type[Value]) -> Value: ...
    @overload
    def take(self, name: str, kind: Any, default: Any = ...) -> Any: ...
    def take(self, name: str, kind: Any, default: Any = _REQUIRED) -> Any:
        """A field that is an instance of `kind`, such as `int`, `LSTM` or `str | None`."""
        if name not in self.unread:
            if default is _REQUIRED:
                raise ValueError(f"the field {name!r} is missing")
            return default
        value = self.unread.pop(name)
        if kind is float and type(value) is int:
            return float(value)
        if not isinstance(value, kind):
            raise ValueError(f"the field {name!r} cannot be of type {type(value).__name__}")
        return value

    def items(self, name: str, kind: type[Value]) -> list[Value]:
        """A list whose items are all of one kind."""
        items = self.take(name, list)
        if odd := [item for item in items if not isinstance(item, kind)]:
            raise ValueError(f"the field {name!r} cannot hold a {type(odd[0]).__name__}")
        return items

    def array(self, name: str, *shape: int | None) -> np.ndarray[Any, Any]:
        """An array of any type, such as labels. None in `shape` is any size."""
        array: np.ndarray[Any, Any] = self.take(name, np.ndarray)
        if array.ndim != len(shape) or any(
            size not in (found, None) for size, found in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(f"the field {name!r} has shape {array.shape}, not {shape}")
        return array

    def floats(self, name: str, *shape: int | None) -> Floats:
        """An array of finite float32 or float64 numbers."""
        array = self.array(name, *shape)
        if array.dtype not in (FLOAT32, FLOAT64):
            raise ValueError(f"the field {name!r} cannot hold {array.dtype}")
        require_finite(array, f"the field {name!r}")
        return array
