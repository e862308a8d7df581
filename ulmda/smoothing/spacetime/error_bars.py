"""The posterior variance, from how the twins' errors grow as nearby observations thin out."""

from collections.abc import Iterator

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import Basis
from ulmda.smoothing.spacetime.kernel import Kernel
from ulmda.smoothing.spacetime.tuning import Problem

WIDTHS = ((1, 0), (4, 0), (0, 1), (0, 3), (0, 8), (1, 1), (3, 3))
"""Neighbourhoods, in steps and in grid spacings."""
SAMPLE = 30_000
ACTIVITY_POWER = 0.4
"""How the error follows the local activity among observations."""
REGION = 6.0
"""Deep in a gap it follows the activity in full, averaged over this many grid spacings."""
DOUBT, DOUBT_IN_GAPS = 1.03, 1.18
"""The twins know their kernel and the data does not, which adds to its error variance."""


def posterior_variance(
    problem: Problem, kernel: Kernel, squared_error: Array, activity: Array
) -> Array:
    """The exact variance for complete data, divided by a local measure of completeness."""
    shrinkage = kernel.noise / (kernel.signal + kernel.noise)
    complete = kernel.basis.variance(kernel.signal * shrinkage)
    if (problem.weights == 1).all():
        return DOUBT * complete * np.exp(ACTIVITY_POWER * activity)
    completeness = _completeness(problem, kernel.basis, squared_error / complete)
    depth = 1 - np.minimum(completeness, 1)
    doubt = DOUBT + (DOUBT_IN_GAPS - DOUBT) * depth
    regional = np.log(np.maximum(kernel.basis.blur(np.exp(activity), 0, REGION), 1e-3))
    local = np.exp((1 - depth) * ACTIVITY_POWER * activity + depth * regional)
    return doubt * local * complete / completeness


def _completeness(problem: Problem, basis: Basis, squares: Array) -> Array:
    """The sum of densities of observations whose inverse best fits `squares`."""
    weights = problem.weights
    densities = [np.maximum(basis.blur(np.minimum(weights, 4), *w), 1e-4) for w in WIDTHS]
    places = np.flatnonzero(problem.wanted)
    if len(places) > SAMPLE:
        places = places[np.sort(np.random.default_rng(0).integers(len(places), size=SAMPLE))]

    def features(weights: Array, densities: list[Array]) -> Iterator[Array]:
        yield from (np.ones_like(weights), weights, *densities)
        yield from (np.square(np.square(np.minimum(density, 1))) for density in densities)

    sampled = features(weights.take(places), [density.take(places) for density in densities])
    shares = _fit_precision(np.array(list(sampled), float), squares.take(places) + 1e-6)
    total = np.zeros_like(weights)
    for share, feature in zip(shares, features(weights, densities)):
        total += np.float32(max(share, 1e-12)) * feature
    return total


def _fit_precision(features: Array, squares: Array) -> Array:
    """The β ≥ 0 under which normal errors of precision β · features are likeliest."""
    demand = features @ squares + 1e-12
    shares = np.full(len(features), len(squares) / demand.sum())
    for _ in range(40):
        shares *= features @ (1 / (shares @ features)) / demand
    return shares
