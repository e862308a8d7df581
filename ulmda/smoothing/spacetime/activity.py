"""Fields are lively here and quiet there: the kernel's amplitude follows them locally."""

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.kernel import Kernel
from ulmda.smoothing.spacetime.tuning import Problem, Solution, Twin

WINDOW = (10.0, 2.0)
"""Gaussian widths in steps and in grid spacings."""
REACH = 2.2
"""The logarithm of the most by which the local variance may differ from the kernel's."""


def log_activity(problem: Problem, kernel: Kernel, solution: Solution, twin: Twin) -> Array:
    """The logarithm of the signal's local variance, relative to the kernel's.

    It is measured on the modes that are about as strong as the noise, since only their share
    of the estimate depends on it.
    """
    basis, total = kernel.basis, kernel.signal + kernel.noise
    band = np.maximum(kernel.signal / total * (kernel.noise / total), 1e-9)
    expected = basis.blur(problem.trust * basis.variance(band**2 * total), *WINDOW)
    expected = np.maximum(expected, 1e-6 * expected.max())

    def surplus(filled: Array) -> Array:
        passed = basis.synthesise(band * basis.analyse(filled))
        energy = basis.blur(problem.trust * passed**2, *WINDOW)
        usual = expected * (energy.sum() / expected.sum()) + 1e-30
        return (energy - usual) / (usual + 0.02 * usual.mean())

    found, chance = surplus(solution.filled), surplus(twin.filled)
    # The twin has no lively regions, so it shows how much of the variation is chance.
    real = 1 - min(float(np.vdot(chance, chance)) / (float(np.vdot(found, found)) + 1e-9), 1)
    signal_share = np.vdot(band**2, kernel.signal) / np.vdot(band**2, total)
    return np.log(np.clip(1 + found * (real / signal_share), np.exp(-REACH), np.exp(REACH)))


def adapt(kernel: Kernel, solution: Solution, activity: Array) -> Array:
    """The mean, moved towards that of a livelier or a quieter kernel."""
    coefficients = kernel.basis.analyse(solution.filled)
    usual = kernel.signal / (kernel.signal + kernel.noise)
    mean = solution.mean.copy()
    for level in (-REACH, -REACH / 2, REACH / 2, REACH):
        share = np.maximum(1 - np.abs(activity - level) / (REACH / 2), 0)
        if share.any():
            gain = kernel.signal / (kernel.signal + kernel.noise * float(np.exp(-level)))
            mean += share * kernel.basis.synthesise((gain - usual) * coefficients)
    return mean
