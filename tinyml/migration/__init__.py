"""Files of earlier format versions, rewritten into today's fields before a model reads them.

Nothing outside this folder knows an earlier version.
"""

from importlib import import_module
from typing import Any

# The kinds whose fields changed after version 1, each with the function here that rewrites them.
_CHANGED_AFTER_1: dict[str, str] = {
    "Forecaster": "forecaster:from_version_1",
    "Network": "networks:network",
    "SequenceClassifier": "sequence:classifier",
    "SequenceRegressor": "sequence:regressor",
    "TableClassifier": "classifier:from_version_1",
}


def upgrade(version: int, kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Today's fields for one model. Models inside it have been upgraded and built already."""
    if version == 1 and kind in _CHANGED_AFTER_1:
        module, function = _CHANGED_AFTER_1[kind].split(":")
        fields = getattr(import_module(f"{__name__}.{module}"), function)(fields)
    return fields
