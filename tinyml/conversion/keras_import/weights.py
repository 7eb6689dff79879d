"""Which of a file's arrays are which layer's weights."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from tinyml.conversion.keras_import.settings import name_of
from tinyml.conversion.refusals import ConversionError
from tinyml.runtime.arrays import Floats

Entry = dict[str, Any]
Read = Callable[[Any], Floats]  # From an HDF5 dataset.


class Weights(ABC):
    """Those of a model, of a layer or of a part of one."""

    @abstractmethod
    def of_member(self, attribute: str, members: list[Entry], number: int) -> Weights:
        """Of one of a model's "layers", or of a stack's "cells"."""

    @abstractmethod
    def of_part(self, attribute: str) -> Weights:
        """Of a wrapper's "layer", "forward_layer", "backward_layer" or "cell"."""

    @abstractmethod
    def take(self, role: str) -> Floats:
        """The next weight, which Keras calls `role`, as in "kernel"."""

    @abstractmethod
    def shapes(self) -> list[tuple[int, ...]]:
        """Of those not yet taken."""


def _missing() -> ConversionError:
    return ConversionError("its weights are missing: was the model built?")


class ByPlace(Weights):
    """A .keras file numbers a layer's weights in order. It files the layer under its class and a
    counter, whatever the user named it."""

    def __init__(self, read: Read, datasets: list[tuple[list[str], Any]]) -> None:
        self._read = read
        self._left = sorted(datasets, key=lambda it: (it[0][:-1], len(it[0][-1]), it[0][-1]))

    def of_member(self, attribute: str, members: list[Entry], number: int) -> Weights:
        kind = members[number]["class_name"]
        # Operations such as `a + b` are listed among the layers, but hold no weights.
        counter = sum(it["class_name"] == kind for it in members[:number])
        name = re.compile("_?".join(re.escape(it) for it in kind.lower().replace("_", "")))
        ending = f"_{counter}" if counter else ""
        own = [
            (path[2:], dataset)
            for path, dataset in self._left
            if len(path) > 2
            and path[0] == attribute
            and path[1].endswith(ending)
            and name.fullmatch(path[1].removesuffix(ending))
        ]
        return ByPlace(self._read, own)

    def of_part(self, attribute: str) -> Weights:
        own = [(path[1:], it) for path, it in self._left if len(path) > 1 and path[0] == attribute]
        return ByPlace(self._read, own)

    def take(self, role: str) -> Floats:
        if not self._left:
            raise _missing()
        return self._read(self._left.pop(0)[1])

    def shapes(self) -> list[tuple[int, ...]]:
        return [dataset.shape for _, dataset in self._left]


class ByName(Weights):
    """An .h5 file lists the weights of each of the outermost layers, the trainable ones first. So
    the order alone does not say which is which."""

    def __init__(self, read: Read, listed: Callable[[str], list[tuple[str, Any]]]) -> None:
        self._read, self._listed = read, listed

    def of_member(self, attribute: str, members: list[Entry], number: int) -> Weights:
        entry = members[number]
        named = [(name.split("/"), it) for name, it in self._listed(name_of(entry))]
        return _Listed(self._read, named, len(set(_trainable_flags(entry))) > 1, [])

    def of_part(self, attribute: str) -> Weights:
        raise _missing()

    def take(self, role: str) -> Floats:
        raise _missing()

    def shapes(self) -> list[tuple[int, ...]]:
        return []


class _Listed(Weights):
    """The parts of one layer take from one list. `scopes` are patterns for the parts' names."""

    def __init__(
        self, read: Read, left: list[tuple[list[str], Any]], partly_frozen: bool, scopes: list[str]
    ) -> None:
        self._read, self._left = read, left
        self._partly_frozen, self._scopes = partly_frozen, scopes

    def _within(self, *scopes: str) -> Weights:
        return _Listed(self._read, self._left, self._partly_frozen, [*self._scopes, *scopes])

    def of_member(self, attribute: str, members: list[Entry], number: int) -> Weights:
        # Old versions number a scope anew when it is loaded, so a name is the second choice.
        name = name_of(members[number])
        return self._within(re.escape(name)) if self._partly_frozen else self

    def of_part(self, attribute: str) -> Weights:
        direction = attribute.removesuffix("layer")
        return self._within(f"{direction}.*") if attribute.endswith("ward_layer") else self

    def take(self, role: str) -> Floats:
        pattern = re.compile(rf"{role}(_\d+)?(:\d+)?")
        found = [it for it in self._left if pattern.fullmatch(it[0][-1])] or self._left
        for scope in self._scopes:
            inside = [it for it in found if any(re.fullmatch(scope, part) for part in it[0][:-1])]
            found = inside or found
        if not found:
            raise _missing()
        if len(found) > 1 and self._partly_frozen:
            raise ConversionError(
                "it is partly frozen, and its weights' names do not tell them apart"
            )
        self._left[:] = [it for it in self._left if it is not found[0]]
        return self._read(found[0][1])

    def shapes(self) -> list[tuple[int, ...]]:
        return [dataset.shape for _, dataset in self._left]


def _trainable_flags(config: Any) -> Iterator[bool]:
    if isinstance(config, dict):
        if "trainable" in config:
            yield bool(config["trainable"])
        config = list(config.values())
    for inner in config if isinstance(config, list) else ():
        yield from _trainable_flags(inner)
