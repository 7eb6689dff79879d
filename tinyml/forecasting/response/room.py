"""A room's linear response: air that loses heat outdoors, and trades it with two stores.

Each channel heats the air through a delay, a lag of its own and a sensor's lag. Weather also comes
in slowly, through the walls. Rates and times are fitted as logarithms, so every room is stable, and
a control's effect never changes sign. Times are in hours.

Functions take many rooms at once, a row of parameters for each.
"""

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.response.spectra import Complexes
from tinyml.runtime.arrays import Floats

# What is likely before a log is seen: each parameter's usual value and its deviation.
# They are judged from ordinary rooms, and are wide.
_ROOM = (
    (np.log(0.2), 0.8),  # The rate of loss outdoors.
    (np.log(0.15), 1.2),  # The rate of exchange with a quick store, such as furniture,
    (np.log(2.5), 0.6),  # and its time constant.
    (np.log(0.7), 0.8),  # The same for a slow store, such as walls.
    (np.log(18.0), 0.7),
    (np.log(0.04), 1.0),  # The sensor's lag.
    (0.02, 0.04),  # Quick changes look larger in a reading than in a mean: ω²/24 against 0.
)
_LAG = (np.log(0.15), 1.2)
_DELAY = (0.4, 0.5)  # In steps. It is 0 for a reading at the step's end, and 0.5 for a mean.
# Gains are for an hour, with the target and the channel both of deviation 1.
_ANY_GAIN, _WEATHER_GAIN, _NO_GAIN = (0, 1e3), (0, 3), (0, 1e-6)
_SHARED = len(_ROOM)
_EACH = 4  # A channel's gain, its gain through the walls, its lag and its delay.


def prior(weather: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The mean and the deviation of each parameter, for channels that are weather or not."""
    rows = list(_ROOM)
    for is_weather in weather:
        rows += [_WEATHER_GAIN, _WEATHER_GAIN] if is_weather else [_ANY_GAIN, _NO_GAIN]
        rows += [_LAG, _DELAY]
    mean, deviation = np.array(rows).T
    return mean, deviation


def usual() -> Floats:
    """One usual room, with one control whose gain is 1."""
    rooms = prior(np.array([False]))[0][None]
    gains(rooms)[:] = 1
    return rooms


def gains(parameters: Floats) -> Floats:
    """A view of the direct gains."""
    return parameters[..., _SHARED::_EACH]


def is_gain(channels: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which parameters are the two gains of these channels."""
    return np.append(np.zeros(_SHARED, bool), np.outer(channels, [True, True, False, False]))


def _channel_parts(rooms: Floats) -> Floats:
    """(4, rooms, channels, 1)."""
    return np.moveaxis(rooms[:, _SHARED:].reshape(len(rooms), -1, _EACH, 1), 2, 0)


def frequency_response(rooms: Floats, frequency: Floats, step_hours: float) -> Complexes:
    """(rooms, channels, frequencies), from a channel's mean over each step to the target."""
    s = 1j * frequency
    loss, quick, quick_time, slow, slow_time, sensor = np.exp(rooms[:, :6].T)[..., None, None]
    gain, wall_gain, lag, delay = _channel_parts(rooms)
    stores = quick * s / (s + 1 / quick_time) + slow * s / (s + 1 / slow_time)
    air = 1 / (s + loss + stores) / (1 + s * sensor)
    heat = gain / (1 + s * np.exp(lag)) + wall_gain / (1 + s * slow_time)
    # A step's mean power stands half a step before the reading that ends the step.
    turn = s * step_hours
    sampling = np.exp((0.5 - delay) * turn - rooms[:, 6, None, None] * turn**2)
    return np.asarray(air * heat * sampling)


def step_response(rooms: Floats, steps: Floats, step_hours: float) -> Floats:
    """(rooms, channels, steps): the target's change once a channel has been 1 higher so long."""
    loss, quick, quick_time, slow, slow_time, sensor = np.exp(rooms[:, :6].T)
    gain, wall_gain, lag, delay = _channel_parts(rooms)
    # Scaled by the roots of their heat capacities, the three temperatures have a symmetric matrix.
    matrix = np.zeros((len(rooms), 3, 3))
    matrix[:, [0, 1, 2], [0, 1, 2]] = np.transpose(
        [loss + quick + slow, 1 / quick_time, 1 / slow_time]
    )
    matrix[:, 1:, 0] = -np.sqrt(np.transpose([quick / quick_time, slow / slow_time]))
    rates, modes = np.linalg.eigh(matrix)
    air = _lagged(modes[:, None, 0] ** 2, rates[:, None], sensor[:, None, None])
    hours = (steps - delay.clip(0)).clip(0) * step_hours
    direct = _integral(*_lagged(*air, np.exp(lag)), hours)
    through_walls = _integral(*_lagged(*air, slow_time[:, None, None]), hours)
    return np.asarray(gain * direct + wall_gain * through_walls)


def _lagged(sizes: Floats, rates: Floats, lag: Floats) -> tuple[Floats, Floats]:
    """A sum of decaying exponentials, after a first-order lag, as another such sum."""
    apart = 1 - rates * lag
    sizes = sizes / np.where(abs(apart) < 1e-4, 1e-4, apart)
    added = np.broadcast_to(1 / lag, (*sizes.shape[:-1], 1))
    return (
        np.concatenate([sizes, -sizes.sum(axis=-1, keepdims=True)], axis=-1),
        np.concatenate([np.broadcast_to(rates, sizes.shape), added], axis=-1),
    )


def _integral(sizes: Floats, rates: Floats, hours: Floats) -> Floats:
    risen = -np.expm1(-rates[..., None] * hours[..., None, :])
    return np.asarray(np.einsum("rcm,rcmt->rct", sizes / rates, risen))
