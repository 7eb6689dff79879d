"""One origin's forecast, before a plan is chosen."""

from typing import NamedTuple

import numpy as np

from tinyml.forecasting.response.response import Response
from tinyml.runtime.arrays import Floats


class Outlook(NamedTuple):
    response: Response
    known: Floats  # The latest rows of the known channels, up to the origin.
    hours: Floats  # Of those rows, and then of the leads.
    free: Floats  # (3, leads): the free-running target's forecast, and its interval's two ends.
    z: float  # How many standard deviations a normal interval of that coverage reaches.

    def habitual(self) -> Floats:
        """(leads, channels): the plan that the log's habit and the last few hours suggest."""
        habit, rows = self.response.habit, len(self.known)
        known = np.vstack([self.known, habit.usual(self.hours[rows:])])
        origin, step_hours = np.array([rows - 1]), self.response.step_hours
        surprises = habit.surprises(known, self.hours, origin, len(known) - rows, step_hours)
        return np.asarray(known[rows:] - surprises[0].T)

    def under(self, plan: Floats) -> tuple[Floats, list[str]]:
        """The target's forecast and interval as (3, leads), and any warnings about the plan."""
        known = np.vstack([self.known, plan])
        added = self.response.contribution(known, self.hours)[-len(plan) :]
        shift, spread, warnings = self.response.doubt(known, self.hours)
        below, above = np.hypot(self.free[1:] - self.free[0], self.z * spread)
        centre = self.free[0] + added + shift
        return np.array([centre, centre - below, centre + above]), warnings
