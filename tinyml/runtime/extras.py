"""The error for an optional package that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

# Packages are named one by one: "tinyml" on PyPI is an unrelated project.
PACKAGES = {
    "tables": "pandas openpyxl chardet tqdm",
    "plot": "matplotlib",
    "convert": "onnx h5py",
    "fleet": "joblib",
    "plan": "highspy",
    "mqtt": "paho-mqtt",
}


class MissingExtraError(ImportError):
    """A feature needs packages that are not installed."""


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra's packages, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}, from the '{extra}' extra: pip install {PACKAGES[extra]}"
        ) from error
