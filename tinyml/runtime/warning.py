"""Warnings that point at the user's own line."""

import sys
import warnings

_OURS = ("tinyml.", "contextlib")  # A context manager of ours is ended from contextlib.


def warn(message: str, kind: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside tinyml."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OURS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, kind, stacklevel=level)
