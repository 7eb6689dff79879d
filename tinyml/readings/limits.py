"""What a column's readings can be. `faults` applies these limits, and `learning` finds them."""

import math
from typing import NamedTuple, Self

from tinyml.runtime.model_file.fields import Fields


class Limits(NamedTuple):
    """Values are in the column's unit, and times in microseconds. The defaults limit nothing."""

    low: float = -math.inf  # The plausible range. Nothing outside it is believed.
    high: float = math.inf
    usual_low: float = -math.inf  # Outside these, an error code is not taken for a reading.
    usual_high: float = math.inf
    jump: float = math.inf  # A larger move within `pace` waits for later readings to confirm it.
    pace: float = 1.0  # The usual time between readings.
    stuck_after: float = math.inf  # For how long a working sensor may repeat itself.
    usual_move: float = math.inf  # One that moves only in larger steps may do so for longer.
    floor: float = -math.inf  # At or beyond these it may rest for ever, as a heater does when off.
    ceiling: float = math.inf
    trusted_low: float = math.inf  # A jump to between these needs no confirming. See `deciding`.
    trusted_high: float = -math.inf
    least: float = -math.inf  # The range of the readings in training.
    most: float = math.inf

    def spell_range(self) -> str:
        return f"{self.least:.4g} to {self.most:.4g}"

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        limits = cls(*(fields.take(name, float) for name in cls._fields))
        sizes = limits.pace, limits.stuck_after, limits.usual_move
        if any(map(math.isnan, limits)) or limits.low > limits.high or min(sizes) <= 0:
            raise ValueError("a column's limits are impossible")
        return limits
