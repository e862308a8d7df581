"""Learning the modes of each axis: they turn towards the data's own, as far as evidence goes."""

from dataclasses import replace

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import Basis, Table, along
from ulmda.smoothing.spacetime.kernel import Kernel
from ulmda.smoothing.spacetime.spectrum import Cells

CONVINCING = 12.0
"""The squared z-score beyond which one covariance counts, whatever those round it do."""


def learn_modes(kernel: Kernel, filled: Array, lost: Array, cells: Cells) -> Kernel:
    """The kernel in a basis that better decorrelates the data.

    `filled` has the posterior mean in its gaps, and `lost` is a draw of what that leaves out.
    """
    fields = [kernel.basis.analyse(filled), kernel.basis.analyse(lost)]
    axes, signal = list(kernel.basis.axes), kernel.signal
    for axis, old in enumerate(kernel.basis.axes):
        if isinstance(old, Table) and filled.size > 2 * old.size**2:
            prior, *lines = (
                np.moveaxis(x, axis, 0).reshape(old.size, -1) for x in (signal, *fields)
            )
            weights = _importance(prior, kernel.noise, in_space=axis > 0)
            turn = _rotation(lines, prior, kernel.noise, weights, cells.members[axis])
            turn = turn if axis else _in_time_order(turn)
            axes[axis] = replace(old, modes=turn @ old.modes)
            fields = [along(turn, field, axis) for field in fields]
            signal = along(turn**2, signal, axis)
    return Kernel(Basis(axes), signal, kernel.noise)


def _importance(signal: Array, noise: float, in_space: bool) -> Array:
    """How much each line counts. Those under the noise say nothing.

    Along time the largest scales must decide, since they fill empty steps. In space the lines
    count equally, or the mean map and the seasons would decide alone.
    """
    level = signal.mean(axis=0)
    weights = (level / (level + noise)) ** 2
    if in_space:
        weights /= signal[len(signal) // 8 :].mean(axis=0) + noise
    return np.maximum(weights / weights.max(), 1e-12)


def _rotation(
    lines: list[Array], signal: Array, noise: float, weights: Array, bands: Array
) -> Array:
    """Eigenvectors of the summed covariance of the rows of `lines`, shrunk towards the prior."""
    expected = (signal + noise) * weights
    weighted = [rows * np.sqrt(weights) for rows in lines]
    covariance = np.sum([rows @ rows.T for rows in weighted], axis=0, dtype=float)
    prior = np.diag(expected.sum(axis=1, dtype=float))
    expected *= (np.diag(covariance) / np.diag(prior)).astype(np.float32)[:, None]
    chance = (expected @ expected.T) * (1 + np.eye(len(prior))) + 1e-35
    scores = (covariance - prior) ** 2 / chance
    # James and Stein's factor for each pair of bands, less what chance alone would give.
    pairs = np.outer(bands.sum(axis=1), bands.sum(axis=1))
    pooled = bands @ scores @ bands.T / (pairs + 1.3 * np.sqrt(2 * pairs))
    evidence = np.maximum(bands.T @ pooled @ bands, scores / CONVINCING)
    covariance += (prior - covariance) / np.maximum(evidence, 1)
    return np.ascontiguousarray(np.linalg.eigh(covariance)[1].T[::-1], np.float32)


def _in_time_order(turn: Array) -> Array:
    """From slow to fast, as fine scales need, except that a strong cycle moves forward."""
    ranks = np.arange(len(turn))
    frequencies = turn**2 @ ranks
    return turn[np.argsort(np.minimum(frequencies, 3 * ranks + frequencies / len(turn)))]
