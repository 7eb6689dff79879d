"""Simulated homes whose truth is known, which can be stepped under any plan.

Their physics is unlike what a forecaster fits: five heat stores, a dead time, an emitter and a
sensor that lag, draughts that follow the wind, and a heat pump whose yield follows the weather.
The log shows none of the sun, the wind and the people.
"""

import copy
import math
from dataclasses import dataclass, field

import numpy as np

START = np.datetime64("2025-01-06T00:00")  # A Monday.
DAY = 1440  # Minutes, which are the simulation's steps.
DAYS = 48
CONTROLLERS = ("on/off", "modulating")
SCHEDULES = ("fixed", "setback")


@dataclass
class State:
    minute: int
    stores: tuple  # Temperatures of the air, furniture, inner wall, outer wall and next room.
    sensed: float
    emitted: float = 0.0
    power: float = 0.0
    integral: float = 0.0
    in_transit: list = field(default_factory=list)  # Heat that is still in the pipes.


def _drift(rng, hours):
    """Noise of unit size for each minute, which forgets itself in `hours`."""
    knots, keep = np.zeros(DAYS * 96 + 1), math.exp(-0.25 / hours)
    for i, shock in enumerate(rng.normal(size=len(knots) - 1) * math.sqrt(1 - keep**2)):
        knots[i + 1] = keep * knots[i] + shock
    return np.interp(np.arange(DAYS * DAY) / 15, np.arange(len(knots)), knots)


def _bursts(rng, each_day, minutes):
    """1 during events that come at random while people are awake."""
    during = np.zeros(DAYS * DAY)
    for _ in range(rng.poisson(each_day * DAYS)):
        start = rng.integers(DAYS) * DAY + rng.integers(7 * 60, 22 * 60)
        during[start : start + int(rng.exponential(minutes))] = 1
    return during


class Home:
    """`seed` draws the building, its weather and its people. Units are °C, kW and hours."""

    def __init__(self, seed, *, cooled, controller, schedule, step=15, rounding=None):
        rng = np.random.default_rng(seed)
        self.sign, self.controller, self.step = -1 if cooled else 1, controller, step
        self._draw_building(rng)
        self._draw_weather(rng)
        self._draw_people(rng, schedule)
        self.noise = rng.uniform(0.01, 0.06) * rng.normal(size=DAYS * DAY)
        usual_rounding = rng.choice([0.01, 0.1, 0.1, 0.1, 0.1, 0.25])
        self.rounding = rounding or usual_rounding
        self.logs_means = rng.random() < 0.4  # Or the temperature at the end of each step.
        start = self.set_point[12 * 60]
        self.state = State(0, (start,) * 5, start, in_transit=[0.0] * self.dead_minutes)
        self.rows = {name: [] for name in ("minute", "indoor", "truth", "power")}
        self.run(hours=5 * 24)  # For the walls to settle.
        self.rows = {name: [] for name in self.rows}

    def _draw_building(self, rng):
        def between(low, high):
            return math.exp(rng.uniform(math.log(low), math.log(high)))

        self.loss = between(0.07, 0.2)  # kW/K, by all paths.
        self.draught_share = rng.uniform(0.3, 0.7)
        self.capacities = [between(*each) for each in ((0.3, 1), (0.3, 2), (3, 12), (2, 8), (1, 4))]
        self.couplings = [between(*each) for each in ((0.1, 0.6), (0.2, 0.7), (0.02, 0.15))]
        if rng.random() < 0.35:  # A bare room, with little but air and walls.
            self.couplings[0] *= 0.05
            self.couplings[2] *= 0.05
        self.dead_minutes = int(rng.integers(0, 6))
        radiators = self.sign > 0 and rng.random() < 0.6
        self.emitter_hours = between(0.2, 0.8) if radiators else between(0.03, 0.15)
        self.radiant_share = rng.uniform(0.1, 0.3) if radiators else 0.0
        self.sensor_hours = between(0.02, 0.15)
        self.yield_slope = 0.0 if radiators else rng.uniform(0, 0.015)  # For each K outdoors.
        self.hysteresis = rng.uniform(0.2, 0.6)
        self.proportional_band = between(0.7, 3)
        self.integral_hours = rng.choice([0.7, 1.5, 3, math.inf])

    def _draw_weather(self, rng):
        hour = np.arange(DAYS * DAY) / 60 % 24
        self.climate = rng.uniform(27, 32) if self.sign < 0 else rng.uniform(0, 9)
        swing = rng.uniform(2, 5) * np.cos((hour - 15) * np.pi / 12)
        outdoor = self.climate + swing + rng.uniform(1.5, 3) * _drift(rng, 48)
        self.outdoor = (outdoor + 0.3 * _drift(rng, 2)).tolist()
        self.wind = np.exp(rng.uniform(0, 0.2) * _drift(rng, 8)).tolist()
        half_day = 7 if self.sign < 0 else 4.5
        height = np.cos(np.clip((hour - rng.uniform(11, 15)) / half_day, -1, 1) * np.pi / 2)
        clear = np.clip(0.6 + 0.3 * _drift(rng, 20) + 0.12 * _drift(rng, 1), 0.1, 1)
        self.sun = (rng.uniform(0.2, 1.1) * height * clear).tolist()
        need = self.loss * (self.climate - 18) + 0.8 if self.sign < 0 else self.loss * 21
        self.most_power = round(max(need * rng.uniform(1.3, 2.0), 2.0), 1)

    def _draw_people(self, rng, schedule):
        day, minute = np.divmod(np.arange(DAYS * DAY), DAY)
        hour, weekend = minute / 60, day % 7 >= 5
        leaves, returns = (rng.normal(mean, 0.7, DAYS)[day] for mean in (8.5, 17.5))
        out = (hour > leaves) & (hour < returns) & ~weekend
        gains = 0.1 + rng.uniform(0.05, 0.3) * ~out + rng.uniform(0.02, 0.08) * _drift(rng, 1)
        self.gains = (gains + rng.uniform(0.2, 0.7) * _bursts(rng, 1.5, 30)).tolist()
        wakes = rng.choice([6, 6.5, 7]) + rng.choice([0, 1.5]) * weekend
        night = (hour < wakes) | (hour >= rng.choice([22, 23]))
        away = (hour >= 9) & (hour < 17) & ~weekend
        saving = (away if self.sign < 0 else night | (away & (rng.random() < 0.5))) & (
            schedule != "fixed"
        )
        self.usual = 24.0 if self.sign < 0 else 21.0
        set_point = self.usual - self.sign * rng.choice([2, 3, 4]) * saving
        if schedule == "varied":  # What the report suggests where a log cannot tell.
            set_point = self.usual + np.repeat(rng.choice([-1, 1], DAYS * 8), 180) * (day % 48 < 10)
        self.set_point, self.saving = set_point.tolist(), saving

    def run(self, hours=None, *, power=None, set_point=None):
        """Go on under the thermostat, or under a `power` or a `set_point` for each step."""
        planned = power if power is not None else set_point
        steps = len(planned) if hours is None else round(hours * 60 / self.step)
        for i in range(steps):
            self._step(*(None if each is None else float(each[i]) for each in (power, set_point)))
        return np.array(self.rows["truth"][-steps:])

    def outcome(self, **plan):
        """The temperatures that `run` would give, free of noise. The home stays as it is."""
        return self.copy().run(**plan)

    def copy(self):
        twin = copy.copy(self)
        twin.state = copy.deepcopy(self.state)
        twin.rows = {name: list(values) for name, values in self.rows.items()}
        return twin

    def _thermostat(self, set_point):
        state = self.state
        shortfall = self.sign * (set_point - state.sensed)
        if self.controller == "on/off":
            if abs(shortfall) < self.hysteresis:
                return self.most_power * (state.power > 0)
            return self.most_power * (shortfall > 0)
        wanted = 0.4 + shortfall / self.proportional_band + state.integral
        if 0 < wanted < 1:
            state.integral += shortfall / self.proportional_band / self.integral_hours / 60
        return self.most_power * min(max(wanted, 0), 1)

    def _step(self, power, set_point):
        state, energy, sensed_sum = self.state, 0.0, 0.0
        for _ in range(self.step):
            wanted = self.set_point[state.minute] if set_point is None else set_point
            state.power = self._thermostat(wanted) if power is None else power
            self._pass_a_minute()
            energy, sensed_sum = energy + state.power, sensed_sum + state.sensed
        truth = sensed_sum / self.step if self.logs_means else state.sensed
        reading = round((truth + self.noise[state.minute]) / self.rounding) * self.rounding
        row = state.minute, reading, truth, round(energy / self.step, 3)
        for values, value in zip(self.rows.values(), row, strict=True):
            values.append(value)

    def _pass_a_minute(self):
        state, now = self.state, self.state.minute
        air, furniture, inner, outer, next_room = state.stores
        outdoor, sun = self.outdoor[now], self.sun[now]
        heat_yield = 1 + self.sign * self.yield_slope * (outdoor - self.climate)
        state.in_transit.append(self.sign * state.power * heat_yield)
        state.emitted += (state.in_transit.pop(0) - state.emitted) / self.emitter_hours / 60
        radiant = self.radiant_share * state.emitted
        to_furniture = self.couplings[0] * (air - furniture)
        to_wall = self.couplings[1] * (air - inner)
        to_next_room = self.couplings[2] * (air - next_room)
        wall = 2 * self.loss * (1 - self.draught_share)
        through_wall = wall * (inner - outer)
        draught = self.loss * self.draught_share * self.wind[now] * (air - outdoor)
        into_air = state.emitted - radiant + self.gains[now] + 0.4 * sun
        size = self.capacities
        state.stores = (
            air + (into_air - to_furniture - to_wall - to_next_room - draught) / size[0] / 60,
            furniture + (to_furniture + 0.3 * sun) / size[1] / 60,
            inner + (to_wall + radiant + 0.3 * sun - through_wall) / size[2] / 60,
            outer + (through_wall - wall * (outer - outdoor - 3 * sun)) / size[3] / 60,
            next_room + (to_next_room - 0.01 * (next_room - outdoor)) / size[4] / 60,
        )
        state.sensed += (air - state.sensed) / self.sensor_hours / 60
        state.minute += 1

    def log(self, last=None):
        """A dict of arrays: all the rows so far, or the `last` few."""
        rows = {name: np.array(each[-(last or 0) :]) for name, each in self.rows.items()}
        return self._exogenous(rows["minute"]) | {"indoor": rows["indoor"], "power": rows["power"]}

    def future(self, hours):
        """The weather and the thermostat's schedule for the coming steps."""
        steps = np.arange(1, round(hours * 60 / self.step) + 1)
        return self._exogenous(self.state.minute + self.step * steps)

    def _exogenous(self, minutes):
        middles = minutes - (self.step + 1) // 2
        return {
            "time": START + minutes.astype("timedelta64[m]"),
            "outdoor": np.round([self.outdoor[minute] for minute in minutes], 1),
            "set_point": np.array([self.set_point[minute] for minute in middles]),
            "mode": np.where(self.saving[middles], "eco", "comfort"),
        }


def varied_homes(first_seed, count, schedules=SCHEDULES, steps=(15, 15, 5, 15, 30, 10, 15)):
    """Each kind in turn, with a name."""
    kinds = [(c, k, s) for s in schedules for k in CONTROLLERS for c in (False, True)]
    for i in range(count):
        (cooled, controller, schedule), step = kinds[i % len(kinds)], steps[i % len(steps)]
        home = Home(
            first_seed + i, cooled=cooled, controller=controller, schedule=schedule, step=step
        )
        yield f"{'cooled' if cooled else 'heated'}, {controller}, {schedule}", home
