"""Bounds on the rounding error (section 3.2.2) and on the generalisation error (2.3.4)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ulmda.errors import InputError
from ulmda.learning.quadratic import Coefficients


class ConditionBounds(NamedTuple):
    """Upper bounds on condition numbers. A Cholesky factor has the square root."""

    dual: float  # K Δα⁻¹ K + Δξ⁻¹ + 1 1ᵀ / δb, theorem 3.1
    general: float  # I + G Gᵀ, corollary 3.1
    symmetric: float  # I + G, corollary 3.2


def condition_bounds(K: np.ndarray, coefficients: Coefficients) -> ConditionBounds:
    delta_xi = np.asarray(coefficients.delta_xi)
    squared_norm = delta_xi.max() * _norm_bound(K) ** 2 / np.min(coefficients.delta_alpha)
    rest = delta_xi.max() * (1 / delta_xi.min() + len(K) / coefficients.delta_b)
    return ConditionBounds(squared_norm + rest, 1 + squared_norm, 1 + np.sqrt(squared_norm))


def largest_C(K: np.ndarray, digits: float = 4) -> float:
    """The C up to which algorithm 3.4's factor loses at most so many decimal digits (3.38)."""
    return ((10.0 ** (2 * digits) - 1) / _norm_bound(K)) ** 2


def generalisation_bound(
    K: np.ndarray, y: np.ndarray, alpha: np.ndarray, bias: ArrayLike, confidence: float = 0.95
) -> float:
    """A bound on the mean absolute error on new rows: the training error plus term 2.33.

    For a kernel with a unit diagonal and targets of ±1 this is 2.34, and at 95% it is 2.35.
    """
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence!r}")
    rows, fitted, offset = len(K), K @ alpha, np.abs(bias)
    norm, radius = np.sqrt(max(alpha @ fitted, 0)), np.sqrt(K.diagonal().max())
    complexity = norm * np.sqrt(K.trace()) + offset * np.sqrt(rows) + np.linalg.norm(y)
    chance = (norm + offset) * radius * np.sqrt(np.log(2 / (1 - confidence)) / (2 * rows))
    return float(np.abs(fitted + bias - y).mean() + 4 * complexity / rows + 6 * chance)


def _norm_bound(K: np.ndarray) -> float:
    """η of theorem 3.1. For a symmetric K, two of its four candidates never exceed the others."""
    return float(min(np.linalg.norm(K, 1), np.linalg.norm(K)))
