"""The ULM along time, for many series at once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.pointwise.model import ALONG, LENGTH, NOISE, STRETCH
from ulmda.smoothing.pointwise.series import Series
from ulmda.smoothing.pointwise.settings import Settings
from ulmda.smoothing.pointwise.tuning import tune

# Twice the log likelihood ratio beyond which a series is taken not to be like the others.
_UNLIKE = 20


class Smoothed(NamedTuple):
    mean: Array
    std: Array
    noise_std: Array
    """The noise level of each series."""
    length: Array
    """The kernel length of each series, in steps."""


def smooth_series(
    times: Array,
    values: Array,
    weights: Array | None = None,
    noise_std: float | Array | None = None,
) -> Smoothed:
    """Tune and smooth each column of `values` (time, series), given its noise level or not."""
    levels = np.ones(values.shape[1])
    if noise_std is not None and np.ndim(noise_std):
        levels = np.maximum(np.asarray(noise_std, float), 1e-50)
        weights = np.broadcast_to((1 if weights is None else weights) / levels**2, values.shape)
        noise_std = 1.0
    settings = tune(
        [(times, values, weights)], noise_std=None if noise_std is None else float(noise_std)
    )
    result = smooth(replace(settings, own_length=True), times, values, weights)
    return result._replace(noise_std=result.noise_std * levels)


def smooth(settings: Settings, times: Array, values: Array, weights: Array | None) -> Smoothed:
    """Smooth `values` (time, ...). Mean and std have its shape and type."""
    series, prior = Series.of(times, values, weights), settings.prior
    point = settings.start(series)
    own = _directions(settings.own_length and prior.free_length, settings.own_noise)
    if own:
        point = prior.refine(series, point, own)
    mean, std, misfit = prior.posterior(series, point, values.dtype == np.float32)

    if len(own) < prior.free_length + prior.free_noise:
        odd = np.flatnonzero(series.tunable & _unlike_the_sample(series, misfit, settings))
        if len(odd):
            observed = values.reshape(len(times), -1)[:, odd]
            trusted = None if weights is None else weights.reshape(len(times), -1)[:, odd]
            better, *retuned = _retune(settings, Series.of(times, observed, trusted), point[:, odd])
            mean[:, odd[better]], std[:, odd[better]], point[:, odd[better]] = retuned

    size = values[0].size
    mean, std = (array[:, :size].reshape(values.shape) for array in (mean, std))
    return Smoothed(mean, std, np.exp(point[NOISE, :size] / 2), np.exp(point[LENGTH, :size]))


def _directions(length: bool, noise: bool) -> list[Array]:
    return [STRETCH] * length + [ALONG[NOISE]] * noise


def _unlike_the_sample(series: Series, misfit: Array, settings: Settings) -> Array:
    """A kind of series that the sample missed gives itself away by the size of its innovations."""
    ratio = np.maximum(misfit / np.maximum(series.count, 1), 1e-30)
    # However long the record, a ratio between 0.8 and 1.2 would change little.
    unlike = np.minimum(series.count, 1000) * (ratio - 1 - np.log(ratio)) > _UNLIKE
    if settings.noise_std == 0 and series.tunable.any():
        # Among clean series, a short length could explain noise away.
        roughness = series.roughness / np.where(series.tunable, series.spread, np.inf)
        unlike |= roughness > 10 * np.median(roughness[series.tunable])
    return unlike


def _retune(settings: Settings, series: Series, before: Array) -> tuple[Array, Array, Array, Array]:
    """The series that gain by settings of their own, and their mean, std and settings."""
    prior = settings.prior
    start = replace(settings, noise_per_roughness=0.5 if prior.free_noise else None).start(series)
    if prior.free_length:
        # From far too long a length, a fast signal would be written off as noise.
        start += STRETCH * np.minimum(series.memory + 0.5 - start[LENGTH], 0)
    own = prior.refine(series, start, _directions(prior.free_length, prior.free_noise))
    before = np.hstack([before, own[:, before.shape[1] :]])
    better = np.flatnonzero(prior.cost(series, own) < prior.cost(series, before) - _UNLIKE)
    mean, std, _ = prior.posterior(series, own)
    return better, mean[:, better], std[:, better], own[:, better]
