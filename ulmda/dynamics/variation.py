"""What differs from point to point: the forcing, the model's error, and its hold at the edges."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ulmda.dynamics.regression import Tendencies
from ulmda.dynamics.transition import Transition
from ulmda.fields import Array

STRETCHES = 8
"""Parts of the record whose means show how uncertain the mean of all of it is."""


class Variation(NamedTuple):
    model: Transition
    pattern: Array
    """The model's error at each point, relative to the typical one."""
    excess: Array
    """The std of the tendency that it misses at the rim, beyond what it misses inside."""


def vary(model: Transition, tendencies: Tendencies, land: Array) -> Variation:
    predicted = tendencies.predicted(model)
    changes = np.where(tendencies.known, tendencies.changes, predicted)
    inner = model.inner(land)

    missed, total = (changes - predicted).var(axis=0), changes.var(axis=0)
    usual = missed[inner].mean() * np.maximum(total / total[inner].mean(), 1)
    # At the rim the equation holds only as far as the made-up neighbours are right.
    poor = ~inner & (missed > 2 * usual)
    power = predicted.var(axis=0)
    agreement = np.mean((predicted - predicted.mean(axis=0)) * changes, axis=0)
    share = np.divide(agreement, power, out=np.ones_like(power), where=poor & (power > 0))
    share = share.clip(0.05, 1)
    residuals = changes - share * predicted
    forcing = share * model.forcing + local_forcing(residuals, inner) / model.scale
    model = replace(model, gain=share * model.gain, forcing=forcing * (model.gain > 0))
    excess = np.where(poor, residuals.var(axis=0) - usual, 0.0).clip(0)
    pattern = np.where(poor, usual, missed) / missed[inner].mean()
    # Smoothing flattens quiet regions, and their errors with them.
    return Variation(model, np.sqrt(0.9 * pattern + 0.1), np.sqrt(excess))


def local_forcing(residuals: Array, inner: Array) -> Array:
    """The part of the residuals' mean over time that is particular to a point, and no accident."""
    stretches = np.array([part.mean(axis=0) for part in np.array_split(residuals, STRETCHES)])
    stretches -= stretches[:, inner].mean(axis=1).reshape(-1, *[1] * inner.ndim)
    means, doubts = stretches.mean(axis=0), stretches.var(axis=0, ddof=1) / STRETCHES
    chance = doubts[inner].mean()
    real = np.mean(means[inner] ** 2) - chance
    if real < 5 * chance / np.sqrt(inner.sum()):
        real = 0.0
    real = np.where(inner, real, (means**2 - 4 * doubts).clip(real))
    return means * real / (real + (doubts + chance) / 2 + 1e-300)
