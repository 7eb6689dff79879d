"""From the members' predictions to one forecast and its interval.

The first member is the anchor: it always answers, and its spread shapes the interval. Each other
member moves the forecast from there towards its own, by a weight that validation fixed. Then the
forecast looks at its record: the forecasts before it that have come true. If they would have done
better with the other members trusted more or less, or with no change at all, as when a
building starts to be run in another way, it does so now. The record scales the interval too.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.windows import Windows, take_edges
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields


class Predictions(NamedTuple):
    origins: Indices
    changes: Floats  # (members, origins, leads)
    spread: Floats  # The anchor's, as in a member's `Prediction`.

    def of(self, members: Any) -> "Predictions":
        return self._replace(changes=self.changes[members])


class Adaptation(NamedTuple):
    """How a forecast learns from its record."""

    lags: Indices  # How many rows back the record's forecasts were made.
    leads: Indices  # Those that are scored, counted from 0.
    trusts: Floats  # (2, choices): factors for the anchor's change and for the moves. First 1, 1.
    trust_costs: Floats  # The share of the error that each choice must save.
    largest_error: float  # In the anchor's spreads. One surprise widens the interval no more.
    # The interval is part constant, part the record's error and part the size of the change.
    width_shares: Floats

    @classmethod
    def from_fields(cls, fields: Fields, leads: int) -> Self:
        trusts = fields.floats("trusts", 2, None)
        found = cls(
            take_edges(fields, "lags"),
            take_edges(fields, "leads"),
            trusts,
            fields.floats("trust_costs", trusts.shape[1]),
            fields.take("largest_error", float),
            fields.floats("width_shares", 3),
        )
        if not (
            found.leads[-1] < min(leads, found.lags[0])
            and trusts[:, :1].tolist() == [[1], [1]]
            and min(found.largest_error, *found.width_shares) >= 0
        ):
            raise ValueError("its record is impossible")
        return found


@dataclass(frozen=True)
class Blend:
    weights: Floats  # (members after the anchor, leads)
    usual: Floats  # The mean error, in the anchor's spreads, and the mean change.
    widths: Floats  # (2, leads): times the anchor's spread, below and above.
    widening: float  # How much wider the interval is when only the anchor has its inputs.

    def apply(
        self, windows: Windows, predictions: Predictions, adaptation: Adaptation, first: int = 0
    ) -> Floats:
        """(3, origins, leads): the change and its interval, from each origin from the `first` on.

        The origins before each one are its record.
        """
        origins, changes, spread = predictions
        support = windows.support(origins)[:, None]
        moves = np.einsum("ml,mnl->nl", self.weights, changes[1:] - changes[0]) * support
        errors, relative_error = self._record(windows, predictions, moves, adaptation, first)
        best = (errors / errors[:, :1] + adaptation.trust_costs).argmin(axis=1)
        in_anchor, in_moves = adaptation.trusts[:, best, None]
        centre = in_anchor * changes[0, first:] + in_moves * moves[first:]

        constant, by_error, by_change = adaptation.width_shares
        sizes = np.abs(centre).sum(axis=1, keepdims=True) / centre.shape[1]
        scales = (
            constant + by_error * relative_error / self.usual[0] + by_change * sizes / self.usual[1]
        )
        scales *= 1 + self.widening * (1 - support[first:])
        below, above = scales * self.widths[:, None] * spread[1:, first:]
        return np.array([centre, centre - below, centre + above])

    def _record(
        self,
        windows: Windows,
        predictions: Predictions,
        moves: Floats,
        adaptation: Adaptation,
        first: int,
    ) -> tuple[Floats, Floats]:
        """The mean error under each choice of trusts; and under the first, in anchor's spreads."""
        (origins, changes, spread), leads = predictions, adaptation.leads
        in_anchor, in_moves = adaptation.trusts[..., None, None]
        tried = in_anchor * changes[0][:, leads] + in_moves * moves[:, leads]
        misses, spreads = np.abs(tried - windows.changes(origins, leads)), spread[0][:, leads]
        relative = np.minimum(misses[:1] / spreads, adaptation.largest_error)
        errors = np.concatenate([misses, relative]).sum(axis=2) / len(leads)
        wanted = origins[first:, None] - adaptation.lags
        earlier = origins.searchsorted(wanted)
        found = origins[earlier] == wanted
        found &= wanted >= windows.rows.starts[origins[first:], None]
        totals = np.einsum("tnr,nr->nt", errors.take(earlier, axis=1), found)
        # Half a forecast of the usual error keeps a short record from saying too much.
        totals[:, :-1] += (
            self.usual[0] / 2 * spreads[first:].sum(axis=1, keepdims=True) / len(leads)
        )
        totals[:, -1] += self.usual[0] / 2
        means = totals / (found.sum(axis=1, keepdims=True) + 0.5)
        return means[:, :-1], means[:, -1:]

    def to_fields(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_fields(cls, fields: Fields, members: int, leads: int) -> Self:
        weights, usual = fields.floats("weights", members - 1, leads), fields.floats("usual", 2)
        widths, widening = fields.floats("widths", 2, leads), fields.take("widening", float)
        if not (
            min(weights.min(initial=0), widths.min(), widening) >= 0
            and weights.sum(axis=0).max() <= 1.001
            and usual.min() > 0
        ):
            raise ValueError("its blend is impossible")
        return cls(weights, usual, widths, widening)
