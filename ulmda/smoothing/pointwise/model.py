"""From a series' settings to its likelihood and its posterior."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.pointwise import kalman
from ulmda.smoothing.pointwise.forms import COMPANIONS, CompanionName, FormName, form
from ulmda.smoothing.pointwise.lanes import WIDTH, aligned
from ulmda.smoothing.pointwise.search import line_search
from ulmda.smoothing.pointwise.series import FEW, Series

# A point of the search has a column for each series and these rows, all logarithms: the kernel's
# length, the companion's length, the odds of its share of the variance, the noise variance,
# and a factor on the variance that the series shows.
LENGTH, COMPANION, ODDS, NOISE, GAIN = range(5)

ALONG = np.eye(5)[:, :, None]
STRETCH = ALONG[LENGTH] + ALONG[COMPANION]

# Anything shorter could pass for noise.
_SHORTEST = np.log([[0.5], [1.0]])
_TINY = 1e-280
STEP = 0.35
_NO_DOUBLES = (np.empty((0, 0)),) * 2
_NO_SINGLES = (np.empty((0, 0), np.float32),) * 2


@dataclass(frozen=True)
class Prior:
    """What all series share. A companion is a second prior, at another time scale."""

    form: FormName = "matern-3/2"
    C: float | None = None
    """If None, it is set for each series so that the prior has the series' own variance."""
    variance: float = 0.0
    """That of a typical series, for those with too few observations to show their own."""
    free_length: bool = True
    free_noise: bool = True
    companion: CompanionName | None = None

    def bounded(self, series: Series, point: Array) -> Array:
        point = point.copy()
        if self.free_length:
            point[:2] = np.minimum(np.maximum(point[:2], _SHORTEST), math.log(10 * series.span))
        if self.free_noise:
            least = 0.1 * kalman.NOISE_FLOOR * series.spread / series.exposure
            np.maximum(point[NOISE], np.log(least + _TINY), out=point[NOISE])
        return point

    def cost(self, series: Series, point: Array, wanted: Array | None = None) -> Array:
        """Minus twice the log likelihood of each series, up to a constant."""
        scores, variance = self._sweep(series, point, wanted)
        return np.where(series.tunable, scores.sum(axis=0) + series.count * np.log(variance), 0)

    def posterior(
        self, series: Series, point: Array, single: bool = False
    ) -> tuple[Array, Array, Array]:
        """The mean, the standard deviation, and each series' sum of squared scaled innovations.

        In double precision the mean overwrites `series.values`, which are then in the cache.
        """
        rows, columns = series.values.shape
        if single:
            mean, std = aligned(2 * rows, columns // 2).view(np.float32).reshape(2, rows, columns)
            scores, _ = self._sweep(series, point, singles=(mean, std))
        else:
            mean, std = series.values, aligned(rows, columns)
            scores, _ = self._sweep(series, point, doubles=(mean, std))
        return mean, std, scores[1]

    def log_C(self, series: Series, point: Array) -> Array:
        """The logarithm of the kernel's C in each series."""
        variance = self._variance(series, point) / (1 + np.exp(point[ODDS]))
        return np.log(variance / form(self.form).energy) - point[LENGTH] - point[NOISE]

    def refine(self, series: Series, point: Array, directions: list[Array]) -> Array:
        """Move each series to its own best settings."""
        anchor, wanted = point[LENGTH], series.tunable

        def cost(start: Array, direction: Array, offsets: Array, wanted: Array) -> Array:
            moved = start + direction * offsets
            # This weak pull decides where a short record cannot.
            return self.cost(series, moved, wanted) + (moved[LENGTH] - anchor) ** 2

        for _ in range(4):
            far = np.zeros_like(wanted)
            for direction in directions:
                offsets = line_search(partial(cost, point, direction), wanted, STEP)
                point = self.bounded(series, point + direction * offsets)
                far |= abs(offsets) > 2 * STEP
            if not (wanted := far).any():
                break
        return point

    def _sweep(
        self,
        series: Series,
        point: Array,
        wanted: Array | None = None,
        doubles: tuple[Array, Array] = _NO_DOUBLES,
        singles: tuple[Array, Array] = _NO_SINGLES,
    ) -> tuple[Array, Array]:
        point = self.bounded(series, point)
        length, companion, odds, noise, _ = np.exp(point)
        shape, variance = form(self.form), self._variance(series, point)
        scale = np.where(series.count > 0, np.sqrt(variance), np.nan)
        rows = [length, companion, odds / (1 + odds), noise / variance, series.centre, scale]
        priors, scores = np.array(rows), np.zeros((2, len(scale)))
        moments = shape.moments + COMPANIONS[self.companion]
        wanted = np.ones(len(scale), bool) if wanted is None else wanted
        panels = np.max(wanted.reshape(-1, WIDTH), axis=1)
        observations = series.steps, series.values, series.variances
        kalman.sweep(*observations, priors, moments, shape.poles, panels, doubles, singles, scores)
        return scores, variance

    def _variance(self, series: Series, point: Array) -> Array:
        """The prior variance of each series."""
        noise = np.exp(point[NOISE])
        if self.C is not None:
            energy = form(self.form).energy * np.exp(point[LENGTH])
            return np.maximum(noise, _TINY) * self.C * energy + _TINY
        noise = noise * series.exposure
        # Noise alone would leave about this much, by chance.
        doubt = noise / np.sqrt(np.maximum(series.count, 1))
        least = np.where(series.count < FEW, np.maximum(4 * noise, self.variance), doubt)
        return np.exp(point[GAIN]) * np.maximum(series.spread - noise, least) + _TINY
