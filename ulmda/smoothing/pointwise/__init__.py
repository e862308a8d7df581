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
    lengths, noises = [STRETCH] * prior.free_length, [ALONG[NOISE]] * prior.free_noise
    point = settings.start(series)
    own_noise = settings.noise_per_roughness is not None
    if own := lengths * settings.own_length + noises * own_noise:
        point = prior.refine(series, point, own)
    mean, std, misfit = prior.posterior(series, point)

    # The sample may have missed a kind of series. Those give themselves away by their innovations.
    odd = np.flatnonzero(series.tunable & _surprising(misfit, series.count))
    if len(odd) and len(own) < len(lengths + noises):
        others = series.take(odd)
        shared = np.pad(point[:, odd], ((0, 0), (0, len(others.count) - len(odd))), mode="edge")
        refined = prior.refine(others, shared, noises + lengths)
        better = prior.cost(others, refined) < prior.cost(others, shared) - _UNLIKE
        own_mean, own_std, _ = prior.posterior(others, refined)
        columns = odd[better[: len(odd)]]
        for whole, part in ((mean, own_mean), (std, own_std), (point, refined)):
            whole[:, columns] = part[:, better]

    size = values[0].size
    mean, std = (
        a[:, :size].astype(values.dtype, copy=False).reshape(values.shape) for a in (mean, std)
    )
    return Smoothed(mean, std, np.exp(point[NOISE, :size] / 2), np.exp(point[LENGTH, :size]))


def _surprising(misfit: Array, count: Array) -> Array:
    ratio = np.maximum(misfit / np.maximum(count, 1), 1e-30)
    return np.minimum(count, 300) * (ratio - 1 - np.log(ratio)) > _UNLIKE
