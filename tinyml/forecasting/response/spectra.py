"""A log as narrow bands of frequency, so that a fit costs the same however long the log is."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tinyml.runtime.arrays import Floats

Complexes: TypeAlias = NDArray[np.complex128]

_PERIODS = (0.3, 240.0)  # Hours.
_HIGHEST = 2.6  # Radians a step. Nearer to the grid's limit of π, aliases swamp everything.
_BAND_WIDTH = 0.03  # As a share of the band's frequency.
_BRIDGED_HOURS = 0.75
_FADE_HOURS = 12


class Spectra(NamedTuple):
    """Series 0 is the target, and the others are channels."""

    frequency: Floats  # Of each band, in radians an hour.
    bins: Floats  # How many independent frequencies it holds.
    # (bands, series, rank), such that |weights @ root|² is a weighted sum's energy in a band.
    root: Complexes

    @classmethod
    def of(cls, series: Floats, hours: Floats, step_hours: float) -> Self | None:
        """None if the log is too short or too broken. `series` is (rows, series)."""
        series = np.column_stack([_bridged(each, step_hours) for each in series.T])
        complete = np.asarray(~np.isnan(series).any(axis=1))
        window = _window(complete, step_hours)
        if window @ window < max(24, 12 / step_hours):
            return None
        # Sun and people come back each day, as a schedule does, so that wave proves nothing.
        angle = hours[complete] * np.pi / 12
        trend = np.column_stack([angle**0, angle - angle.mean(), np.sin(angle), np.cos(angle)])
        fit = np.linalg.lstsq(trend, series[complete], rcond=1e-9)[0]
        rest = np.zeros_like(series)
        rest[complete] = (series[complete] - trend @ fit) * window[complete, None]
        waves = np.fft.rfft(rest, axis=0) / np.sqrt(window @ window)
        frequency = 2 * np.pi * np.fft.rfftfreq(len(rest), step_hours)
        highest = min(2 * np.pi / _PERIODS[0], _HIGHEST / step_hours)
        kept = (frequency > 2 * np.pi / _PERIODS[1]) & (frequency < highest)
        return cls._banded(frequency[kept], waves[kept], float(np.mean(window**2)))

    @classmethod
    def _banded(cls, frequency: Floats, waves: Complexes, share_read: float) -> Self:
        band = np.floor(np.log(frequency) / _BAND_WIDTH)
        starts = np.flatnonzero(np.diff(band, prepend=-np.inf))
        cross = np.array([each.T @ each.conj() for each in np.split(waves, starts[1:])])
        energies, directions = np.linalg.eigh(cross * share_read)
        weight = (abs(waves[:, 1:]) ** 2).sum(axis=1) + 1e-30
        centre = np.add.reduceat(frequency * weight, starts) / np.add.reduceat(weight, starts)
        bins = np.diff(starts, append=len(frequency)) * share_read
        return cls(centre, bins, directions * np.sqrt(energies.clip(0))[:, None])

    def keeping(self, channels: NDArray[np.bool_]) -> "Spectra":
        return self._replace(root=self.root[:, np.append(True, channels)])

    @property
    def energy(self) -> Floats:
        """(bands, series)."""
        return np.asarray((abs(self.root) ** 2).sum(axis=2))

    @property
    def cross(self) -> Complexes:
        """(bands, channels): the target's cross-spectrum with each channel."""
        return np.asarray(np.einsum("br,bcr->bc", self.root[:, 0], self.root[:, 1:].conj()))

    def unexplained(self, responses: Complexes) -> Complexes:
        """(rooms, bands, rank): the target, less what each room makes of the channels."""
        explained = responses.transpose(2, 0, 1) @ self.root[:, 1:]
        return np.ascontiguousarray(self.root[:, 0] - explained.transpose(1, 0, 2))

    def smoothed(self, energy: NDArray[Any]) -> NDArray[Any]:
        """The power at one frequency, from the energy in each band (the last axis) and near it."""
        return np.asarray(_with_neighbours(energy) / _with_neighbours(self.bins))


def _with_neighbours(values: NDArray[Any]) -> NDArray[Any]:
    sums = values.copy()
    for distance in (1, 2):
        sums[..., distance:] += values[..., :-distance]
        sums[..., :-distance] += values[..., distance:]
    return sums


def _bridged(values: Floats, step_hours: float) -> Floats:
    """With straight lines across short gaps."""
    read = np.flatnonzero(~np.isnan(values))
    if len(read) in (0, len(values)):
        return values
    rows = np.arange(len(values))
    gap = np.diff(read, prepend=-np.inf, append=np.inf)[np.searchsorted(read, rows)] - 1
    short = gap <= max(_BRIDGED_HOURS / step_hours, 2)
    return np.where(short, np.interp(rows, read, values[read]), values)


def _window(complete: NDArray[np.bool_], step_hours: float) -> Floats:
    """Fades out towards each gap and each end, since a sharp edge would leak into every band."""
    rows = np.arange(len(complete))
    before = np.maximum.accumulate(np.where(complete, -1, rows))
    after = np.minimum.accumulate(np.where(complete, len(rows), rows)[::-1])[::-1]
    distance = np.minimum(rows - before, after - rows) * step_hours
    return np.asarray(np.sin(np.pi / 2 * np.minimum(distance / _FADE_HOURS, 1)) ** 2)
