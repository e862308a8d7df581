"""An ensemble's moments, and its departures from observations."""

import math

import numpy as np

from ulmda.compiling import compiled
from ulmda.fields import Array

SHARPEST = 1e10
"""The most variance, in units of the noise's, that one analysis takes in with digits to spare."""


@compiled
def moments(members: Array, mean: Array, std: Array) -> float:
    """Fill in the members' mean and standard deviation, and return their total variance."""
    count, size = members.shape
    for j in range(size):
        mean[j] = std[j] = 0.0
    for m in range(count):
        for j in range(size):
            mean[j] += members[m, j]
    for j in range(size):
        mean[j] /= count
    for m in range(count):
        for j in range(size):
            std[j] += (members[m, j] - mean[j]) ** 2
    total = 0.0
    for j in range(size):
        total += std[j] / (count - 1)
        std[j] = math.sqrt(std[j] / (count - 1))
    return total


@compiled
def compare(
    members: Array, mean: Array, std: Array, values: Array, weights: Array, noise_std: float
) -> tuple[Array, Array, Array, Array, float]:
    """The fields of `Departures`, the factor that gives their units, and the misfit.

    The misfit is the mean squared innovation over its expected value. `weights` may be empty.
    """
    count, seen = len(members), 0
    points, scales = np.empty(len(values), np.int64), np.empty(len(values))
    variance = misfit = 0.0
    for j in range(len(values)):
        if math.isfinite(values[j]):
            scale = (math.sqrt(weights[j]) if len(weights) else 1.0) / noise_std
            spread = (scale * std[j]) ** 2
            variance += spread
            misfit += (scale * (values[j] - mean[j])) ** 2 / (1 + spread)
            points[seen], scales[seen] = j, scale
            seen += 1
    unit = 1 / math.sqrt((count - 1) * max(1.0, variance / SHARPEST))
    anomalies, innovations = np.empty((count, seen)), np.empty((1, seen))
    for i in range(seen):
        scales[i] *= unit
        innovations[0, i] = (values[points[i]] - mean[points[i]]) * scales[i]
    for m in range(count):
        for i in range(seen):
            point = np.uint64(points[i])  # Unsigned, it needs no test for counting from the end.
            anomalies[m, i] = (members[m, point] - mean[point]) * scales[i]
    return points[:seen], anomalies, innovations, scales[:seen], misfit / max(seen, 1)


@compiled
def recentre(noise: Array, scale: float, centre: Array) -> Array:
    """Scale the rows of `noise` in place, and shift them so that their mean is `centre`."""
    count, size = noise.shape
    shift = centre.copy()
    for m in range(count):
        for j in range(size):
            shift[j] -= noise[m, j] * (scale / count)
    for m in range(count):
        for j in range(size):
            noise[m, j] = noise[m, j] * scale + shift[j]
    return noise
