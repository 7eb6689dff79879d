"""A room of two thermal masses, with its plant and the plant's control.

Heat is measured in kelvin: the rise over outdoors that it would keep up for ever.
"""

from typing import NamedTuple

import numpy as np

from pretraining.simulator.chance import Array, Chance
from pretraining.simulator.habits import Habits
from pretraining.simulator.weather import Weather


class Rooms(NamedTuple):
    indoor: Array
    power: Array  # As a share of the plant's greatest.
    emitted: Array  # The same, as it reaches the room: negative for cooling.
    airing: Array  # How much more air is changed than with the windows shut.


class _Plant(NamedTuple):
    heating: Array  # The most heat of each kind, at each step.
    cooling: Array
    heat_below: Array
    cool_above: Array
    band: Array  # The thermostat's hysteresis, or its proportional band.
    switches: Array  # On and off, rather than modulating.
    integral: Array  # The gain of a PI controller, for each step.
    lag: Array  # The emitter's, in hours.


def rooms(chance: Chance, weather: Weather, habits: Habits) -> Rooms:
    plant = _plant(chance, weather, habits)
    opens = habits.disorder * chance.flag(0.6) * chance.log_uniform(0.1, 3)
    windows = chance.spells(opens * (0.1 + 2 * (habits.people > 0)), chance.log_uniform(0.15, 3))
    airing = windows * chance.log_uniform(0.5, 6) + chance.uniform(0, 0.3) * weather.wind
    # An inner room mostly sees its neighbours, which keep their own hours.
    exposure = np.where(chance.flag(0.6), chance.uniform(0.7, 1), chance.uniform(0.1, 0.7))
    neighbours = (
        21 + 0.25 * (weather.climate - 15) + 1.5 * chance.drift(chance.log_uniform(20, 200))
    )
    outside = exposure * weather.outdoor + (1 - exposure) * neighbours
    # What the room would settle at with no plant, and how tightly it is tied to that.
    loss = 1 + airing
    free = (outside + airing * weather.outdoor + _gains(chance, weather, habits)) / loss

    coupling = chance.log_uniform(1.5, 14)  # Of air to fabric, over that of air to outside.
    air_rate = -chance.step / chance.log_uniform(0.2, 4) / (1 + coupling)
    fabric_share = chance.share_a_step(chance.log_uniform(15, 200) / (1 + coupling))
    emitter_share = chance.share_a_step(plant.lag)
    thermostat_share = chance.share_a_step(chance.log_uniform(0.03, 0.5))
    conductance = loss + coupling
    air_share = -np.expm1(air_rate * conductance)

    heated = np.minimum(
        plant.heat_below.mean(axis=0), free.mean(axis=0) + plant.heating.mean(axis=0)
    )
    cooled = np.maximum(
        plant.cool_above.mean(axis=0), free.mean(axis=0) - plant.cooling.mean(axis=0)
    )
    air = np.minimum(np.maximum(free[: 3 * chance.steps_a_day].mean(axis=0), heated), cooled)
    fabric, felt = air.copy(), air.copy()
    demand, stored = np.zeros((2, 2, chance.buildings), np.float32)  # Of heating, and of cooling.
    emitter = np.zeros(chance.buildings, np.float32)
    indoor, power, emitted = np.empty((3, *chance.shape), np.float32)
    for row in range(chance.shape[0]):
        felt += thermostat_share * (air - felt)
        error = np.array([plant.heat_below[row] - felt, felt - plant.cool_above[row]]) / plant.band
        stored = (stored + plant.integral * error).clip(0, 1)
        demand = np.where(plant.switches, error + demand > 0.5, (error + stored).clip(0, 1))
        power[row] = heat = demand[0] * plant.heating[row] - demand[1] * plant.cooling[row]
        emitter += emitter_share * (heat - emitter)
        balance = (loss[row] * free[row] + coupling * fabric + emitter) / conductance[row]
        air += air_share[row] * (balance - air)
        fabric += fabric_share * (air - fabric)
        indoor[row], emitted[row] = air, emitter

    greatest = np.abs(power).max(axis=0) + 1e-6
    # A sensor may hang over the radiator, in the supply air or in a patch of sun.
    indoor += chance.flag(0.25) * chance.log_uniform(0.2, 3) * emitted / greatest
    indoor += chance.flag(0.15) * chance.log_uniform(0.5, 6) * weather.sun_on_windows**2
    draughts = habits.disorder * chance.drift(chance.log_uniform(0.1, 2))
    indoor += chance.log_uniform(0.005, 0.15) * draughts * (0.4 + np.minimum(habits.people, 1))
    return Rooms(indoor, np.abs(power) / greatest, emitted / greatest, airing)


def _gains(chance: Chance, weather: Weather, habits: Habits) -> Array:
    blinds = np.exp(chance.uniform(0, 0.4) * chance.levels(1.0))
    sun = chance.lagged(weather.sun_on_windows * blinds, chance.log_uniform(0.1, 3))
    cooking = chance.spells(chance.uniform(0, 5) * (habits.people > 0), chance.uniform(0.3, 1.2))
    unexplained = chance.drift(chance.log_uniform(1, 48)) * chance.log_uniform(0.2, 3)
    return np.asarray(
        chance.log_uniform(1, 45) * sun
        + chance.log_uniform(0.7, 9) * habits.people
        + habits.disorder * (chance.log_uniform(0.5, 10) * cooking + unexplained)
        + chance.uniform(0, 4)
    )


def _plant(chance: Chance, weather: Weather, habits: Habits) -> _Plant:
    climate, has_plant = weather.climate, chance.flag(0.85)
    heats = has_plant & (climate < chance.uniform(13, 21))
    cools = has_plant & (climate > chance.uniform(12, 22)) & chance.flag(0.8)
    cools |= heats & ~habits.is_home & chance.flag(0.4)
    # Out of order, or switched off for the season.
    running = ~chance.spells(chance.log_uniform(0.003, 0.08), chance.log_uniform(8, 200))
    heating = (22 - climate).clip(6) * chance.log_uniform(0.9, 4.5)
    curve = 1 + chance.flag(0.35) * chance.uniform(0.02, 0.07) * (climate - weather.outdoor)
    cooling = (climate - 14).clip(6) * chance.log_uniform(1, 4)

    adjustments = chance.levels(habits.disorder * chance.log_uniform(0.03, 3))
    adjustments *= chance.log_uniform(0.2, 1.5)
    wanted = chance.uniform(18, 23) + chance.flag(0.65) * (2 * adjustments).round() / 2
    setback = np.where(chance.flag(0.45), np.float32(30), chance.uniform(1, 6))
    relaxed = setback * ~habits.comfort + chance.flag(0.5) * chance.uniform(2, 8) * habits.away
    # A stove, or a boiler on a timer alone, heats for as long as it is asked to.
    unchecked = chance.flag(0.3) & (setback == 30) & (habits.comfort.mean(axis=0) < 0.6)
    stoking = np.exp(unchecked * habits.disorder * chance.uniform(0, 0.5) * chance.levels(3.0))
    is_slow = chance.flag(0.15) & ~cools  # A heated floor, or a storage heater.
    lag = np.where(cools, chance.log_uniform(0.03, 0.4), chance.log_uniform(0.08, 1))
    switches = chance.flag(np.where(habits.is_home, 0.55, 0.25))
    return _Plant(
        heating=heats * running * heating * curve.clip(0.1) * stoking,
        cooling=cools * running * cooling,
        heat_below=wanted - relaxed + unchecked * chance.uniform(3, 10),
        cool_above=wanted + chance.uniform(1.5, 4) + relaxed + 10 * (unchecked & heats),
        band=np.where(switches, chance.log_uniform(0.15, 2), chance.log_uniform(0.6, 4)),
        switches=switches,
        integral=chance.flag(0.55) * chance.share_a_step(chance.log_uniform(0.5, 5)),
        lag=np.where(is_slow, chance.uniform(1.5, 5), lag),
    )
