"""Errors and warnings under scikit-learn's names, which its users' handlers and filters catch."""

import sys
from functools import cache
from typing import Any, TypeVar

from tinyml.runtime import warning

Kind = TypeVar("Kind", bound=Exception)


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached the minimum."""


class DataConversionWarning(UserWarning):
    """Input had to be reshaped."""


def compatible(kind: type[Kind]) -> type[Kind]:
    """`kind`, or a subclass that is scikit-learn's namesake too if the program has loaded that."""
    namesake = getattr(sys.modules.get("sklearn.exceptions"), kind.__name__, None)
    ours: Any = kind
    return kind if namesake is None else _both(ours, namesake)


@cache
def _both(ours: Any, theirs: Any) -> Any:
    # Pickle cannot find this class by name, so it crosses between processes as ours.
    members = {"__module__": __name__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), members)


def warn(message: str, kind: type[Warning] = UserWarning) -> None:
    warning.warn(message, compatible(kind))
