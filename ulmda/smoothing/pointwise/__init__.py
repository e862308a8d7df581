"""The ULM along time, for many series at once."""

from dataclasses import replace

import numpy as np

from ulmda.fields import Array, Estimate
from ulmda.smoothing.pointwise.model import ALONG, LENGTH, NOISE, STRETCH
from ulmda.smoothing.pointwise.series import Series
from ulmda.smoothing.pointwise.settings import Settings

# Twice the log likelihood ratio beyond which a series is taken not to be like the others.
_UNLIKE = 20


def smooth(settings: Settings, times: Array, values: Array, weights: Array | None) -> Estimate:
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
            mean[:, odd[better]], std[:, odd[better]] = retuned

    size = values[0].size
    mean, std = (array[:, :size].reshape(values.shape) for array in (mean, std))
    return Estimate(mean, std)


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


def _retune(settings: Settings, series: Series, before: Array) -> tuple[Array, Array, Array]:
    """The series that gain by settings of their own, and their mean and std."""
    prior = settings.prior
    start = replace(settings, noise_per_roughness=0.5 if prior.free_noise else None).start(series)
    if prior.free_length:
        # From far too long a length, a fast signal would be written off as noise.
        start += STRETCH * np.minimum(series.memory + 0.5 - start[LENGTH], 0)
    own = prior.refine(series, start, _directions(prior.free_length, prior.free_noise))
    before = np.hstack([before, own[:, before.shape[1] :]])
    better = np.flatnonzero(prior.cost(series, own) < prior.cost(series, before) - _UNLIKE)
    mean, std, _ = prior.posterior(series, own)
    return better, mean[:, better], std[:, better]
