"""The list of members, and how their predictions are blended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tinyml.forecasting.blend import Adaptation, Blend, Predictions
from tinyml.forecasting.members import member_from_fields, member_to_fields
from tinyml.forecasting.members.base import Member, Request
from tinyml.forecasting.members.networks import Networks
from tinyml.forecasting.members.pretrained import Pretrained
from tinyml.forecasting.windows import Windows
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields


def predict(members: Sequence[Member], windows: Windows, request: Request) -> Predictions:
    anchor = members[0].predict(windows, request, {})
    if anchor.spread is None:
        raise ValueError("its first member gives no interval")
    changes = {members[0].name: anchor.changes}
    for member in members[1:]:
        changes[member.name] = member.predict(windows, request, changes).changes
    return Predictions(request.origins, np.array(list(changes.values())), anchor.spread)


@dataclass(frozen=True)
class Ensemble:
    members: list[Member]  # The blend's anchor first, and any LSTMs last.
    adaptation: Adaptation
    blend: Blend
    blend_without_lstm: Blend  # For the backtest to show what the LSTMs add.

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def is_pretrained(self) -> bool:
        return isinstance(self.members[0], Pretrained)

    @property
    def shares(self) -> dict[str, float]:
        """Each member's weight, as a mean over the leads."""
        weights = self.blend.weights.mean(axis=1).tolist()
        return dict(zip(self.names, [abs(round(1 - sum(weights), 9)), *weights], strict=True))

    def predictions(
        self, windows: Windows, record: Indices, origins: Indices, coverage: float
    ) -> Predictions:
        """From `origins`, and from the earlier ones that serve only as their `record`."""
        request = Request(np.append(record, origins), self.adaptation.leads, len(record), coverage)
        return predict(self.members, windows, request)

    def forecast(self, windows: Windows, predictions: Predictions, first: int) -> Floats:
        return self.blend.apply(windows, predictions, self.adaptation, first)

    def forecast_without_lstm(
        self, windows: Windows, predictions: Predictions, first: int
    ) -> Floats:
        others = predictions.of(slice(1 + len(self.blend_without_lstm.weights)))
        return self.blend_without_lstm.apply(windows, others, self.adaptation, first)

    def to_fields(self) -> dict[str, Any]:
        return {
            "members": [member_to_fields(member) for member in self.members],
            "adaptation": self.adaptation._asdict(),
            "blend": self.blend.to_fields(),
            "blend_without_lstm": self.blend_without_lstm.to_fields(),
        }

    @classmethod
    def from_fields(cls, fields: Fields, leads: int) -> Self:
        def group(name: str) -> Fields:
            return fields.group(fields.take(name, dict))

        members = [member_from_fields(fields.group(m)) for m in fields.items("members", dict)]
        if not members:
            raise ValueError("it has no members")
        others = sum(not isinstance(member, Networks) for member in members)
        return cls(
            members,
            Adaptation.from_fields(group("adaptation"), leads),
            Blend.from_fields(group("blend"), len(members), leads),
            Blend.from_fields(group("blend_without_lstm"), others, leads),
        )
