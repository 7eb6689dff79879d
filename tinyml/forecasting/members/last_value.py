"""The forecast that nothing will change."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from tinyml.forecasting.members.base import COVERAGE, Prediction, Request
from tinyml.forecasting.windows import Windows
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields


class LastValue:
    name = "last value"

    def predict(
        self, windows: Windows, request: Request, earlier: Mapping[str, Floats]
    ) -> Prediction:
        """Its spread has a logistic distribution's shape, and leaves the size to the blend."""
        changes = np.zeros((len(request.origins), windows.reach.leads))
        reach = math.atanh(request.coverage) / math.atanh(COVERAGE)
        return Prediction(changes, changes + np.array([1, reach, reach])[:, None, None])

    def to_fields(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        return cls()
