"""Each point's mean and its periodic part: where every forecast settles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ulmda.fields import Array, Block
from ulmda.forecasting import State
from ulmda.forecasting.leads import columns

_ROWS, _POINTS = 4096, 512


def wave_columns(times: Array, periods: Array) -> Array:
    """Ones, then a cosine for each period, then a sine for each."""
    if not periods.size:
        return np.ones((len(times), 1))
    phases = 2 * np.pi * np.divide.outer(times, periods)
    return np.concatenate([np.ones((len(times), 1)), np.cos(phases), np.sin(phases)], axis=1)


def wave_values(times: Array, periods: Array, waves: Array) -> Array:
    """The sum of the waves, (time, points). A long record goes in pieces, to bound the memory."""
    values = np.empty((len(times), waves.shape[1]))
    for first in range(0, len(times), _ROWS):
        rows = slice(first, first + _ROWS)
        np.matmul(wave_columns(times[rows], periods), waves, out=values[rows])
    return values


def fit_waves(
    times: Array, periods: Array, penalties: Array, values: Array, weights: Array
) -> Array:
    """Ridge coefficients (columns, points). `weights` is zero in gaps, and `values` finite."""
    size = 1 + 2 * len(periods)
    shared = bool((weights == weights[:, :1]).all())
    grams = np.zeros((1 if shared else values.shape[1], size, size))
    moments = np.zeros((size, values.shape[1]))
    for first in range(0, len(times), _ROWS):
        rows = slice(first, first + _ROWS)
        design = wave_columns(times[rows], periods)
        moments += design.T @ (weights[rows] * values[rows])
        if shared:
            grams += (design.T * weights[rows, 0]) @ design
        else:
            products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
            grams += (weights[rows].T @ products).reshape(grams.shape)
    grams += np.diag(np.r_[1e-9, penalties, penalties])
    if shared:
        return np.linalg.solve(grams[0], moments)
    return np.linalg.solve(grams, moments.T[:, :, None])[:, :, 0].T


@dataclass(frozen=True)
class Climate:
    """The waves are fitted at the start. The mean and variance about them keep running."""

    periods: tuple[float, ...]
    penalties: tuple[float, ...]
    """Of each wave's squared amplitude, in observations."""
    variance: float
    """About the waves, over all points."""

    def start(self, times: Array, values: Array, weights: Array | None = None) -> State:
        """From values of shape (time, points)."""
        points, periods = values.shape[1], np.array(self.periods)
        waves, moments = np.empty((1 + 2 * len(periods), points)), np.empty((3, points))
        for first in range(0, points, _POINTS):
            part = np.s_[:, first : first + _POINTS]
            seen = np.isfinite(values[part])
            counted = seen * (1.0 if weights is None else np.nan_to_num(weights[part]))
            # Fitting about one of the values keeps digits, and constant series exact.
            offset = np.nan_to_num(np.fmax.reduce(values[part], axis=0)).astype(float)
            shifted = np.where(seen, values[part] - offset, 0)
            waves[part] = fit_waves(times, periods, np.array(self.penalties), shifted, counted)
            shifted -= wave_values(times, periods, waves[part])
            moments[part] = _moments(shifted, counted)
            waves[part][0] += offset
        return {"waves": waves, "moments": moments}

    def cycle(self, state: State, times: Array) -> Array:
        """The fitted constant and waves, (time, points)."""
        return wave_values(times, np.array(self.periods), state["waves"])

    def advance(self, state: State, anomalies: Array, weights: Array | None = None) -> None:
        """Take in departures from `cycle`."""
        seen = np.isfinite(anomalies)
        counted = seen if weights is None else np.where(seen, weights, 0)
        state["moments"] += _moments(np.where(seen, anomalies, 0), counted)

    def level(self, state: State) -> Array:
        """The mean departure from `cycle`, NaN at points never observed."""
        count, total, _ = state["moments"]
        return total / np.where(count > 0, count, np.nan)

    def spread(self, state: State) -> Array:
        """The variance of a new observation about the climatology."""
        count, total, squares = state["moments"]
        freedom = np.maximum(count - len(state["waves"]), 0)
        about_mean = np.maximum(squares - total * self.level(state), 0)
        # Two observations' worth of the common variance steadies short series.
        return (about_mean + 2 * self.variance) / (freedom + 2) * (1 + 1 / np.maximum(count, 1))

    def typical_spread(self, sample: Sequence[Block]) -> float:
        states = [self.start(block.times, columns(block.values)) for block in sample]
        spreads = np.concatenate([self.spread(state) for state in states])
        return float(np.nanmean(spreads)) if np.isfinite(spreads).any() else 0.0


def _moments(anomalies: Array, weights: Array) -> Array:
    weighted = weights * anomalies
    return np.array([weights.sum(0), weighted.sum(0), (weighted * anomalies).sum(0)])
