"""Choose the settings that series share, by the likelihood of a sample."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.pointwise.forms import FormName
from ulmda.smoothing.pointwise.lanes import WIDTH
from ulmda.smoothing.pointwise.model import (
    ALONG,
    EXPONENTIAL,
    GAIN,
    LENGTH,
    NO_EXPONENTIAL,
    NOISE,
    ODDS,
    STEP,
    STRETCH,
    Prior,
)
from ulmda.smoothing.pointwise.search import line_search
from ulmda.smoothing.pointwise.series import FEW, Series

_SAMPLE_VALUES = 2**15
_SAMPLE_STEPS = 2**13
_ROUGHER: tuple[FormName, ...] = ("matern-1", "matern-1/2")

Observations = tuple[Array, Array, Array | None]
"""Times, then values and weights of shape (time, ...)."""


@dataclass(frozen=True)
class Settings:
    """Where every series starts from, and what it then tunes for itself."""

    prior: Prior
    noise_std: float
    length: float
    exponential_length: float = 1.0
    exponential_odds: float = 0.0
    gain: float = 1.0
    own_length: bool = False
    noise_per_roughness: float | None = None
    """If set, noise levels differ, and each series starts from this multiple of its roughness."""

    def start(self, series: Series) -> Array:
        noise = np.full(len(series.count), self.noise_std**2)
        if self.noise_per_roughness is not None:
            noise = np.where(series.tunable, self.noise_per_roughness * series.roughness, noise)
        if self.prior.free_noise:
            noise[(series.count >= FEW) & (series.spread == 0)] = 0
        rows = (self.length, self.exponential_length, self.exponential_odds, noise, self.gain)
        with np.errstate(divide="ignore"):
            return self.prior.bounded(series, np.log(np.broadcast_arrays(*rows)))


def tune(
    sample: list[Observations],
    form: FormName | None = None,
    length: float | None = None,
    C: float | None = None,
    noise_std: float | None = None,
) -> Settings:
    """Tune what is None. Given a form, a length or C, the result is a plain ULM of one kernel."""
    parts, variance = _thin(sample)
    prior = Prior(form or "matern-3/2", C, variance, length is None, noise_std is None)
    if not parts:
        ratio = 0.5 if prior.free_noise else None
        return Settings(prior, noise_std or 0, length or 4, 1, 0, 1, prior.free_length, ratio)
    search = _Search(parts)
    fit = search.first(prior, length or 4, noise_std)
    fit = search.with_own_lengths(fit)
    if form is None and length is None and C is None:
        fit = search.with_rougher_kernel(search.with_exponential(fit))
    fit = search.without_noise(search.descend(fit, STEP / 3))
    return search.settings(fit, noise_std)


def _thin(sample: list[Observations]) -> tuple[list[Series], float]:
    """Evenly spaced series that can be tuned, and the variance of a typical one."""
    parts, spreads = [], []
    merged = _merged([(t, _flat(v), None if w is None else _flat(w)) for t, v, w in sample])
    for times, values, weights in merged:
        if len(times) > _SAMPLE_STEPS:
            rows = np.flatnonzero(~np.isnan(values).all(axis=1))
            rows = rows[max(0, len(rows) - _SAMPLE_STEPS) // 2 :][:_SAMPLE_STEPS]
            if not len(rows):
                continue
            times, values = times[rows], values[rows]
            weights = None if weights is None else weights[rows]
        series = Series.of(times, values, weights)
        spreads.extend(series.spread[series.count > 1])
        usable = np.flatnonzero(series.tunable)
        room = WIDTH * max(1, _SAMPLE_VALUES // (len(merged) * len(times) * WIDTH))
        if size := min(len(usable), room):
            parts.append(
                series.take(usable[((np.arange(size) + 0.5) * len(usable) / size).astype(int)])
            )
    return parts, float(np.median(spreads)) if spreads else 0.0


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _merged(sample: list[Observations]) -> list[Observations]:
    """Patches side by side, if they have the same times."""
    times = sample[0][0]
    if len(sample) == 1 or not all(np.array_equal(times, part[0]) for part in sample):
        return sample
    values = np.hstack([part[1] for part in sample])
    if all(part[2] is None for part in sample):
        return [(times, values, None)]
    return [
        (times, values, np.hstack([np.ones(v.shape) if w is None else w for _, v, w in sample]))
    ]


class _Fit(NamedTuple):
    prior: Prior
    points: list[Array]
    cost: float = np.inf
    own_length: bool = False
    own_noise: bool = False

    def moved(self, offset: Array) -> "_Fit":
        return self._replace(points=[point + offset for point in self.points])

    def placed(self, rows: dict[int, float]) -> "_Fit":
        points = [point.copy() for point in self.points]
        for point in points:
            point[list(rows)] = np.array(list(rows.values()))[:, None]
        return self._replace(points=points)


class _Search:
    """Each elaboration of the model must earn its place by a fall in cost."""

    def __init__(self, parts: list[Series]) -> None:
        self.parts = parts
        self.values = sum(float(part.count.sum()) for part in parts)
        self.series = sum(int(part.tunable.sum()) for part in parts)
        # A smaller fall in cost may be real, but would not show in the estimate.
        self.negligible = 0.002 * self.values

    def first(self, prior: Prior, length: float, noise_std: float | None) -> _Fit:
        """One length, and a noise level that is shared unless the series differ in it."""
        roughness = self._pooled([part.roughness for part in self.parts])
        noise = np.sqrt(np.median(roughness)) if noise_std is None else noise_std
        start = Settings(prior, noise, length)
        fit = self.descend(_Fit(prior, [start.start(part) for part in self.parts]))
        if not prior.free_noise or roughness.max() < 1.5 * roughness.min():
            return fit
        start = replace(start, noise_per_roughness=1.0)
        rival = _Fit(prior, [start.start(part) for part in self.parts], own_noise=True)
        # A shared level must not lose only because the shared length suits few series.
        return self._better(self.with_own_lengths(fit), rival, 4 * self.series, own_lengths=True)

    def with_own_lengths(self, fit: _Fit) -> _Fit:
        if fit.own_length or self.series == 1 or not fit.prior.free_length:
            return fit
        points = [fit.prior.refine(*pair, [STRETCH]) for pair in zip(self.parts, fit.points)]
        rival = fit._replace(points=points, own_length=True)
        if self._cost(rival) > fit.cost - 3 * self.series - self.negligible:
            return fit
        return self.descend(rival)

    def with_exponential(self, fit: _Fit) -> _Fit:
        """Try it as a wandering level beneath the kernel, and as roughness on a slower kernel."""
        length = self._typical(fit, LENGTH)
        span = max(part.span for part in self.parts)
        level = fit.placed({EXPONENTIAL: np.log(span), ODDS: -1.0})
        rough = fit.placed({LENGTH: max(length + 1, 3), EXPONENTIAL: 1.0, ODDS: -1.5})
        rough = rough.moved(-0.5 * fit.prior.free_noise * ALONG[NOISE])._replace(own_length=False)
        best = self._better(fit, level, 8)
        refund = 2 * self.series * fit.own_length
        best = self._better(best, rough, 8 * (best is fit) - refund)
        return self.with_own_lengths(best) if best is not fit else fit

    def with_rougher_kernel(self, fit: _Fit) -> _Fit:
        for form in _ROUGHER:
            rival = fit.moved(0.2 * ALONG[LENGTH])._replace(prior=replace(fit.prior, form=form))
            if (better := self._better(fit, rival, 1)) is fit:
                break
            fit = better
        return fit

    def without_noise(self, fit: _Fit) -> _Fit:
        """Stay on the observations, unless they give evidence of noise."""
        if not fit.prior.free_noise or fit.prior.C is not None:
            return fit
        exact = fit.placed({NOISE: -np.inf})._replace(prior=replace(fit.prior, free_noise=False))
        if self._cost(exact) > fit.cost + self.values:
            return fit
        exact = self.descend(exact, goal=fit.cost + 2)
        return (
            exact._replace(prior=fit.prior, own_noise=False) if exact.cost < fit.cost + 2 else fit
        )

    def descend(self, fit: _Fit, step: float = STEP, goal: float = np.inf) -> _Fit:
        """Move all series together, until the cost stalls or `goal` is out of reach."""
        for _ in range(12):
            fallen = 0.0
            for direction in self._directions(fit):
                fit, fall = self._along(fit, direction, step)
                fallen += fall
            fit = fit._replace(cost=self._cost(fit))
            if fallen < 0.5 + 0.2 * self.negligible or fit.cost - 2 * fallen > goal:
                break
        return fit

    def settings(self, fit: _Fit, noise_std: float | None) -> Settings:
        length, exponential, odds, noise, gain = (
            np.exp(self._typical(fit, row)) for row in range(5)
        )
        ratio = None
        if fit.own_noise:
            levels = np.exp(self._pooled([point[NOISE] for point in fit.points]))
            roughness = self._pooled([part.roughness for part in self.parts])
            ratio = float(np.median(levels / np.maximum(roughness, levels * 1e-3)))
        noise_std = np.sqrt(noise) if noise_std is None else noise_std
        numbers = map(float, (noise_std, length, exponential, odds, gain))
        return Settings(fit.prior, *numbers, fit.own_length, ratio)

    def _better(self, fit: _Fit, rival: _Fit, price: float, own_lengths: bool = False) -> _Fit:
        goal = fit.cost - price - self.negligible
        if own_lengths:
            rival = self.with_own_lengths(self.descend(rival))
        else:
            rival = self.descend(rival, goal=goal)
        return rival if rival.cost < goal else fit

    def _along(self, fit: _Fit, direction: Array, step: float) -> tuple[_Fit, float]:
        def cost(offsets: Array, _: Array) -> Array:
            return np.array([self._cost(fit.moved(direction * offsets[0]))])

        offsets, fall = line_search(cost, np.ones(1, bool), step)
        moved = fit.moved(direction * offsets[0]).points
        points = [fit.prior.bounded(*pair) for pair in zip(self.parts, moved)]
        return fit._replace(points=points), float(fall[0])

    def _directions(self, fit: _Fit) -> list[Array]:
        prior = fit.prior
        directions = [ALONG[LENGTH]] if prior.free_length else [ALONG[GAIN]] * (prior.C is None)
        if fit.points[0][ODDS, 0] > NO_EXPONENTIAL:
            # The second keeps the roughness from one step to the next, which the data pin down.
            directions = [ALONG[ODDS], *directions, ALONG[ODDS] + ALONG[EXPONENTIAL]]
        return directions + [ALONG[NOISE]] * prior.free_noise

    def _cost(self, fit: _Fit) -> float:
        return sum(float(fit.prior.cost(*pair).sum()) for pair in zip(self.parts, fit.points))

    def _pooled(self, arrays: list[Array]) -> Array:
        return np.concatenate([array[part.tunable] for array, part in zip(arrays, self.parts)])

    def _typical(self, fit: _Fit, row: int) -> float:
        values = np.sort(self._pooled([point[row] for point in fit.points]))
        return float(values[len(values) // 2])
