"""Learning the modes of each axis: they turn towards the data's own, as far as evidence goes."""

from dataclasses import replace

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import Basis, Table, along
from ulmda.smoothing.spacetime.kernel import Kernel
from ulmda.smoothing.spacetime.spectrum import Cells

CONVINCING = 12.0
"""The squared z-score beyond which one covariance counts, whatever those round it do."""


def learn_modes(kernel: Kernel, complete: Array, cells: Cells) -> Kernel:
    """The kernel in a basis that better decorrelates `complete`, a field with no gaps."""
    coefficients, signal = kernel.basis.analyse(complete), kernel.signal
    axes = list(kernel.basis.axes)
    for axis, (size, old) in enumerate(zip(complete.shape, kernel.basis.axes)):
        if isinstance(old, Table) and complete.size > 2 * size**2:
            lines, prior = (
                np.moveaxis(x, axis, 0).reshape(size, -1) for x in (coefficients, signal)
            )
            turn = _rotation(lines, prior, kernel.noise, cells.members[axis])
            axes[axis] = replace(old, modes=turn @ old.modes)
            coefficients, signal = along(turn, coefficients, axis), along(turn**2, signal, axis)
    return Kernel(Basis(axes), signal, kernel.noise)


def _rotation(lines: Array, signal: Array, noise: float, bands: Array) -> Array:
    """Eigenvectors of the covariance of the rows of `lines`, shrunk towards its diagonal."""
    # Columns count equally once above the noise, so that the few largest do not decide.
    level = signal.mean(axis=0)
    weights = (level / (level + noise)) ** 2 / (signal[len(signal) // 8 :].mean(axis=0) + noise)
    weights = np.maximum(weights / weights.max(), 1e-12)
    weighted, expected = lines * np.sqrt(weights), (signal + noise) * weights
    covariance = (weighted @ weighted.T).astype(float)
    variances = np.diag(covariance).copy()
    expected *= (variances / expected.sum(axis=1)).astype(np.float32)[:, None]
    scores = covariance**2 / ((expected @ expected.T).astype(float) + 1e-35)
    np.fill_diagonal(scores, 1)
    # James and Stein's factor for each pair of bands, less what chance alone would give.
    pairs = np.outer(bands.sum(axis=1), bands.sum(axis=1))
    pooled = bands @ scores @ bands.T / (pairs + 1.3 * np.sqrt(2 * pairs))
    evidence = np.maximum(bands.T @ pooled @ bands, scores / CONVINCING)
    covariance *= 1 - 1 / np.maximum(evidence, 1)
    np.fill_diagonal(covariance, variances)
    return np.ascontiguousarray(np.linalg.eigh(covariance)[1].T[::-1], np.float32)
