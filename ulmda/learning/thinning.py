"""Choosing few rows that keep the shape of many (section 2.1.3)."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from ulmda.errors import InputError
from ulmda.learning.kernels import KernelFunction

_BLOCK = 256
# What the other centres leave of a column below this share is lost in the normal equations.
_REDUNDANT = 1e-7


def clear_neighbourhoods(
    X: np.ndarray, kernel: KernelFunction, radius: float, limit: int | None = None
) -> np.ndarray:
    """Algorithm 2.1: the indices of the rows that have no earlier kept row within `radius`.

    Distance is that of the kernel's features, √(k(x, x) + k(z, z) − 2 k(x, z)). The search stops
    at `limit` rows. It takes time in proportion to the rows read times the rows kept.
    """
    if not radius >= 0:
        raise InputError(f"radius must not be negative, not {radius!r}")
    kept, kept_norms = np.empty(0, dtype=int), np.empty(0)
    for start in range(0, len(X), _BLOCK):
        block = X[start : start + _BLOCK]
        within = kernel(block, block)
        norms = within.diagonal()
        apart = norms[:, None] + norms - 2 * within > radius**2
        alive = np.ones(len(block), dtype=bool)
        if len(kept):
            alive = (norms[:, None] + kept_norms - 2 * kernel(block, X[kept]) > radius**2).all(1)
        for row in np.flatnonzero(alive):
            if alive[row]:
                alive[row + 1 :] &= apart[row, row + 1 :]
        kept = np.append(kept, start + np.flatnonzero(alive))
        kept_norms = np.append(kept_norms, norms[alive])
        if limit is not None and len(kept) >= limit:
            break
    return kept[:limit]


def independent_rows(X: np.ndarray, kernel: KernelFunction) -> np.ndarray:
    """The indices of rows whose kernel columns span those of all, by pivoted Cholesky."""
    gram = kernel(X, X)
    _, order, rank, _ = dpstrf(gram, tol=_REDUNDANT * gram.diagonal().max())
    return order[: max(rank, 1)] - 1
