"""The ULM of section 3.3.3: ridge regression on kernel columns, or on any other features.

With columns K, weights w and centred targets y it minimises

    |α|² + b² + C Σ wᵢ (Kᵢ α + b − yᵢ)²,

which is the posterior mean when α and b have prior variance σ² C and yᵢ has noise σ² / wᵢ.
One eigendecomposition of the normal equations serves every output and every C.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ulmda.errors import InputError
from ulmda.learning.kernels import require_positive

# Candidates for C, times the largest eigenvalue. Rounding would decide beyond the last.
_RELATIVE_C = np.logspace(-1, 14, 46)


@dataclass(frozen=True)
class Solution:
    """A fitted ULM. Shapes end in the targets' own: () for one output, (outputs,) for many."""

    alpha: np.ndarray  # (columns, ...)
    bias: np.ndarray  # (...), the targets' mean included
    C: float
    noise_var: np.ndarray  # (...), of a target of weight 1
    target_var: np.ndarray  # (...), the weighted variance of the targets
    loo_error: np.ndarray  # (...), the weighted mean squared leave-one-out error
    root: np.ndarray  # root rootᵀ is `covariance`

    @property
    def covariance(self) -> np.ndarray:
        """The posterior covariance of (α, b), b last, to be multiplied by `noise_var`."""
        return self.root @ self.root.T

    def predict(self, columns: np.ndarray) -> np.ndarray:
        return columns @ self.alpha + self.bias

    def std(self, columns: np.ndarray) -> np.ndarray:
        """The posterior standard deviation of the noise-free function at each row."""
        spread = np.linalg.norm(columns @ self.root[:-1] + self.root[-1], axis=1)
        return np.multiply.outer(spread, np.sqrt(self.noise_var))


def solve(
    columns: ArrayLike,
    targets: ArrayLike,
    C: float | ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Solution:
    """Fit (rows,) or (rows, outputs) targets on (rows, columns), such as `kernel(X, centres)`.

    `C` is a number, or candidates to choose among by leave-one-out; None tries a wide range.
    """
    columns, targets = np.asarray(columns, dtype=float), np.asarray(targets, dtype=float)
    weights = np.ones(len(targets)) if weights is None else np.asarray(weights, dtype=float)
    equations = NormalEquations()
    equations.add(columns, targets, weights)
    return equations.solve(C, columns, targets, weights)


class NormalEquations:
    """Sums over rows, added in batches. Their size depends on the columns alone."""

    def __init__(self) -> None:
        self.rows = 0

    def add(self, columns: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        _check(columns, targets, weights)
        targets = targets.reshape(len(targets), -1)
        if not self.rows:
            size, outputs = columns.shape[1] + 1, targets.shape[1]
            # Sums are taken about a typical target, so that a large offset costs no digits.
            self.origin = targets[np.argmax(weights)].copy()
            self.gram = np.zeros((size, size))
            self.moments = np.zeros((size, outputs))
        design = _design(columns, weights)
        shifted = (targets - self.origin) * np.sqrt(weights)[:, None]
        self.gram += design.T @ design
        self.moments += design.T @ shifted
        self.rows += int(np.count_nonzero(weights))

    def solve(
        self,
        C: float | ArrayLike | None,
        columns: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> Solution:
        """Solve for all rows added. The rows given, all or a sample of them, judge C and noise."""
        if not self.rows:
            raise InputError("nothing to fit: every weight is zero")
        values, vectors = np.linalg.eigh(self.gram)
        values = values.clip(np.finfo(float).eps * values[-1])
        candidates = _RELATIVE_C / values[-1] if C is None else _candidates(C)
        gains = 1 / (values[:, None] + 1 / candidates)
        total = self.gram[-1, -1]
        mean = self.moments[-1] / total
        ones = vectors.T @ self.gram[-1]
        moments = vectors.T @ self.moments - np.outer(ones, mean)

        basis = _design(columns, weights) @ vectors
        root_weights = np.sqrt(weights)[:, None]
        centred = (targets.reshape(len(targets), -1) - self.origin - mean) * root_weights
        freedom = (1 - np.square(basis) @ gains).clip(1e-12)
        # Leaving a row out also moves the mean, which the penalised bias does not fully absorb.
        unabsorbed = 1 - _ratio(basis @ (gains * ones[:, None]), root_weights)
        pull = unabsorbed * _ratio(weights, total - weights)[:, None]
        loo, noise = np.empty((2, len(mean), len(candidates)))
        for output, target in enumerate(centred.T[:, :, None]):
            residuals = target - basis @ (gains * moments[:, output, None])
            loo[output] = np.square((residuals + pull * target) / freedom).sum(axis=0)
            noise[output] = np.square(residuals).sum(axis=0) / freedom[weights > 0].sum(axis=0)

        # Each output counts by its own variance, so that its unit does not matter.
        squares = np.square(centred).sum(axis=0)
        scores = _ratio(loo, squares[:, None]).sum(axis=0)
        best = _choose(scores, np.median(freedom[weights > 0], axis=0))
        coefficients = vectors @ (gains[:, best, None] * moments)
        shape = targets.shape[1:]
        return Solution(
            alpha=coefficients[:-1].reshape(len(coefficients) - 1, *shape),
            bias=(coefficients[-1] + self.origin + mean).reshape(shape),
            C=float(candidates[best]),
            noise_var=noise[:, best].reshape(shape),
            target_var=(squares / weights.sum()).reshape(shape),
            loo_error=(loo[:, best] / weights.sum()).reshape(shape),
            root=vectors * np.sqrt(gains[:, best]),
        )


def _choose(scores: np.ndarray, typical_freedom: np.ndarray) -> int:
    """The smallest C that is as good as the best, so that rounding never decides."""
    # Once the fit passes through the rows, the leave-one-out formula tends to 0 / 0.
    trusted = typical_freedom >= min(1e-5, typical_freedom[0])
    return int(np.argmax(scores <= scores[trusted].min() * (1 + 1e-4)))


def _design(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    design = np.column_stack([columns, np.ones(len(columns))])
    design *= np.sqrt(weights)[:, None]
    return design


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


def _candidates(C: float | ArrayLike) -> np.ndarray:
    candidates = np.ravel(C)
    for candidate in candidates.tolist() or [C]:
        require_positive(C=candidate)
    return np.sort(candidates.astype(float))


def _check(columns: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
    if columns.ndim != 2 or not 0 < len(columns) == len(targets) == len(weights):
        raise InputError("columns, targets and weights need the same number of rows, at least one")
    if not all(np.isfinite(part).all() for part in (columns, targets, weights)):
        raise InputError("columns, targets and weights must be finite")
    if (weights < 0).any():
        raise InputError("weights must not be negative")
