"""Learning the kernel from gappy data, beside a simulated twin that has the same gaps.

Filling gaps with the posterior mean loses power and correlation. The twin's truth is known, so
it shows how much is lost, and its errors are a draw from the posterior's.
"""

from dataclasses import dataclass, replace

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import Basis
from ulmda.smoothing.spacetime.kernel import Kernel
from ulmda.smoothing.spacetime.rotation import learn_modes
from ulmda.smoothing.spacetime.spectrum import Spectrum

FEWEST_ROUNDS, MOST_ROUNDS = 2, 4
ROUGH_STEPS = 5
PEAK = 22.0
"""A coefficient with this many times its expected power is a cycle, and keeps its own."""


@dataclass(frozen=True)
class Solution:
    mean: Array
    filled: Array
    """The observations, with the mean in the gaps."""


@dataclass(frozen=True)
class Twin:
    """A draw from the prior, observed and solved like the data."""

    complete: Array
    """The truth with noise, without gaps."""
    filled: Array
    error: Array


class Problem:
    """Standardised observations, zero in the gaps, their weights, and where to estimate."""

    def __init__(self, values: Array, weights: Array, wanted: Array) -> None:
        self.values, self.weights, self.wanted = values, weights, wanted > 0
        self._gaps = bool((self.wanted & (weights < 0.5)).any())
        self.trust = np.minimum(weights, 1)

    def solve(self, kernel: Kernel, values: Array, guess: Array, steps: int) -> Solution:
        mean = kernel.solve(values, self.weights, guess, steps, self._gaps)
        return Solution(mean, mean + self.trust * (values - mean))

    def levels(self, values: Array) -> Array:
        return (self.trust * values).sum(axis=0) / np.maximum(self.trust.sum(axis=0), 1e-6)

    def first_guess(self, values: Array) -> Array:
        """The mean of each point, plus the mean anomaly of each step or of its neighbours."""
        trust, space = self.trust, tuple(range(1, values.ndim))
        levels = self.levels(values)
        totals, counts = (trust * (values - levels)).sum(axis=space), trust.sum(axis=space)
        known = np.flatnonzero(counts)
        anomalies = np.interp(np.arange(len(values)), known, totals[known] / counts[known])
        return levels + np.expand_dims(anomalies.astype(np.float32), space)

    def twin(self, kernel: Kernel, white: Array, error: Array | None, steps: int) -> Twin:
        """`white` is two fields of white noise, and `error` that of an earlier twin from them."""
        truth, noise = kernel.colour(white[0]), kernel.noise**0.5 * white[1]
        observed = truth + noise / np.sqrt(np.maximum(self.weights, 1e-12))
        guess = self.first_guess(observed) if error is None else truth - error
        solution = self.solve(kernel, observed, guess, steps)
        return Twin(truth + noise, solution.filled, truth - solution.mean)


def tune(
    problem: Problem, basis: Basis, noise: float | None, white: Array
) -> tuple[Kernel, Array, Array | None]:
    """The kernel, and rough values of the mean and of the twin's error to start from."""
    mean = problem.first_guess(problem.values)
    error: Array | None = None
    spectrum = Spectrum(basis.analyse(mean + problem.trust * (problem.values - mean)) ** 2, noise)
    kernel = Kernel(basis, spectrum.signal(), spectrum.noise)
    for rounds in range(1, MOST_ROUNDS + 1):
        solution = problem.solve(kernel, problem.values, mean, ROUGH_STEPS)
        twin = problem.twin(kernel, white, error, ROUGH_STEPS)
        mean, error, before = solution.mean, twin.error, kernel.noise
        if rounds > 1:
            kernel = learn_modes(
                kernel, solution.filled, twin.complete - twin.filled, spectrum.cells
            )
        kernel = _learn_spectrum(kernel, spectrum, solution, twin)
        if rounds >= FEWEST_ROUNDS and 0.7 < kernel.noise / before < 1.4:
            break
    return kernel, mean, error


def _learn_spectrum(kernel: Kernel, spectrum: Spectrum, solution: Solution, twin: Twin) -> Kernel:
    cells, expected = spectrum.cells, kernel.signal + kernel.noise
    kept, whole = (
        cells.total(kernel.basis.analyse(field) ** 2 / expected) + 4  # Steadies the smallest cells.
        for field in (twin.filled, twin.complete)
    )
    power = kernel.basis.analyse(solution.filled) ** 2
    # The first pass follows the new basis. In the second, peaks stop lifting their neighbours.
    for cap in (np.inf, 2 * PEAK):
        excess = np.minimum(power / (spectrum.signal() + spectrum.noise), cap)
        spectrum.refit(cells.total(excess) / cells.counts * whole / kept)
    signal = spectrum.signal()
    signal = np.where(power > PEAK * (signal + spectrum.noise), power, signal)
    return replace(kernel, signal=signal, noise=spectrum.noise)
