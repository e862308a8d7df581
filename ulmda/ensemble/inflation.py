"""Inflation that tunes itself, and a guard that keeps any inflation from running away.

The innovations of a well-tuned filter are white. One that trusts its forecasts too much goes on
correcting them in the same direction, so its innovations agree with its `drift`: the recent
corrections, carried forward by the model. Inflation rises while they agree and falls while they
oppose. Unlike a match of variances, this does not hinge on an exact noise level.
"""

import math

import numpy as np
from numba import njit

from ulmda.fields import Array

PACE = 0.03
CAUTION = 0.05
LEAST = 0.1
"""The least share of the spread lost in analyses that inflation gives back."""
MOST = 1.0
MEMORY = 50
WARM_UP = 400
"""Analyses over which a first ensemble locks on to the observations."""


def warm_up(analyses: int) -> float:
    """Extra inflation while an ensemble too small to span the state finds where errors grow."""
    return 4 / (analyses + 10) * max(0.0, 1 - analyses / WARM_UP)


def first_control() -> Array:
    """The inflation less one, the mean squared agreement, and the mean share of spread lost."""
    return np.array([0.05, 0.0, 0.0])


def adapt(control: Array, analyses: int, agreement: float, lost: float) -> float:
    """Update `control` from one analysis, and return the inflation."""
    excess, power, usual = control.tolist()
    rate = 1 / min(analyses + 1, MEMORY)
    power += rate * (agreement**2 - power)
    usual += rate * (min(lost, 0.2) - usual)
    if power > 0:
        excess *= math.exp(PACE * (agreement / math.sqrt(power) + CAUTION))
    excess = min(max(excess, LEAST * usual, 1e-6), MOST)
    control[:] = excess, power, usual
    return 1 + excess


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def moments(members: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of the members."""
    count, size = members.shape
    mean, std = np.zeros(size), np.zeros(size)
    for m in range(count):
        for j in range(size):
            mean[j] += members[m, j]
    for j in range(size):
        mean[j] /= count
    for m in range(count):
        for j in range(size):
            std[j] += (members[m, j] - mean[j]) ** 2
    for j in range(size):
        std[j] = math.sqrt(std[j] / (count - 1))
    return mean, std


def inflate(
    members: Array, mean: Array, std: Array, factor: float | Array, ceiling: Array, observed: Array
) -> Array:
    """Multiply the anomalies in place, but not past `ceiling` where unobserved. Gives the std."""
    factors = np.minimum(factor, np.maximum(ceiling / np.maximum(std, 1e-300), 1.0))
    factors[observed] = factor if np.ndim(factor) == 0 else factor[observed]
    members -= mean
    members *= factors
    members += mean
    return std * factors
