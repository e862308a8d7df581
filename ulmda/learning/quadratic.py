"""Problem 3.21 with all its coefficients, and the solvers of section 3.3.

    minimise    αᵀ Δα α + ξᵀ Δξ ξ + δb b² + cαᵀ α + cξᵀ ξ + cb b
    subject to  K α + b − ξ = y

All solvers reduce it to systems in I + G Gᵀ, with G = Δα^(−1/2) K Δξ^(1/2) (lemma 3.1), and
differ in how they solve those.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from ulmda.errors import InputError
from ulmda.learning.kernels import require_positive

# Each term of the symmetric series is at most half the one before.
_SERIES_TERMS = 60


@dataclass(frozen=True)
class Coefficients:
    """The diagonals of Δα and Δξ, δb, and the linear terms. A number stands for every row."""

    delta_alpha: ArrayLike = 1.0
    delta_xi: ArrayLike = 1.0
    delta_b: float = 1.0
    c_alpha: ArrayLike = 0.0
    c_xi: ArrayLike = 0.0
    c_b: float = 0.0

    def __post_init__(self) -> None:
        require_positive(
            delta_alpha=np.min(self.delta_alpha),
            delta_xi=np.min(self.delta_xi),
            delta_b=self.delta_b,
        )


class Optimum(NamedTuple):
    alpha: np.ndarray
    slack: np.ndarray
    bias: float


def solve_general(K: np.ndarray, y: ArrayLike, coefficients: Coefficients) -> Optimum:
    """Algorithm 3.1: one Cholesky factorisation of I + G Gᵀ."""
    return _solve(K, y, coefficients, _by_cholesky)


def solve_symmetric(K: np.ndarray, y: ArrayLike, coefficients: Coefficients) -> Optimum:
    """Algorithms 3.2 and 3.3: a series in the better conditioned I + G."""
    products = np.multiply(coefficients.delta_alpha, coefficients.delta_xi)
    if np.ptp(products) > 1e-12 * np.max(products):
        raise InputError("the symmetric series needs the same delta_alpha * delta_xi in every row")
    return _solve(K, y, coefficients, _by_series)


def solve_optimal(K: np.ndarray, y: ArrayLike, C: float) -> Optimum:
    """Algorithm 3.4: Δα = I, Δξ = C I, δb = 1, with the bias measured from the targets' midrange.

    The listing also scales the targets to [−1, 1]. The solution is linear in them, so undoing
    that scale, as one must, cancels it.
    """
    require_positive(C=C)
    midrange = (np.min(y) + np.max(y)) / 2
    optimum = solve_symmetric(K, np.subtract(y, midrange), Coefficients(delta_xi=C))
    return optimum._replace(bias=optimum.bias + midrange)


def solve_cg(K: np.ndarray | sparse.csr_array, y: ArrayLike, coefficients: Coefficients) -> Optimum:
    """Conjugate gradients. Only products with K are taken, so a sparse K stays sparse."""
    return _solve(K, y, coefficients, _by_conjugate_gradients)


def _solve(
    K: np.ndarray | sparse.csr_array,
    y: ArrayLike,
    given: Coefficients,
    invert: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Optimum:
    y = np.asarray(y, dtype=float)
    per_row = (given.delta_alpha, given.delta_xi, given.c_alpha, given.c_xi)
    if K.shape != y.shape * 2 or any(np.shape(c) not in ((), y.shape) for c in per_row):
        raise InputError("K must be square, with one target and one of each coefficient per row")
    delta_alpha, delta_xi, c_alpha, c_xi = (np.broadcast_to(c, y.shape) for c in per_row)

    # Completing the squares moves the linear terms into the targets.
    alpha_0, bias_0 = -c_alpha / (2 * delta_alpha), -given.c_b / (2 * given.delta_b)
    u = y - K @ alpha_0 - bias_0 - c_xi / (2 * delta_xi)
    scale, root = delta_alpha**-0.5, np.sqrt(delta_xi)
    G: Any = sparse.diags_array(scale) @ K @ sparse.diags_array(root)
    sides = np.column_stack([root * u, root])
    fits = invert(G, G @ sides)
    d, e = root @ (sides - G.T @ fits)
    shift = d / (given.delta_b + e)
    alpha = alpha_0 + scale * (fits[:, 0] - shift * fits[:, 1])
    return Optimum(alpha, K @ alpha + bias_0 + shift - y, float(bias_0 + shift))


def _factor_plus_identity(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    try:
        return linalg.cho_factor(matrix + np.eye(len(matrix)))
    except linalg.LinAlgError:
        raise InputError("C (delta_xi) is too large, or K is not positive semi-definite") from None


def _by_cholesky(G: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return linalg.cho_solve(_factor_plus_identity(G @ G.T), sides)


def _by_series(G: np.ndarray, sides: np.ndarray) -> np.ndarray:
    factor = _factor_plus_identity(G)
    total = term = linalg.cho_solve(factor, linalg.cho_solve(factor, sides))
    for _ in range(_SERIES_TERMS):
        term = linalg.cho_solve(factor, 2 * (term - linalg.cho_solve(factor, term)))
        total = total + term
        if (abs(term).max(axis=0) <= 1e-16 * abs(total).max(axis=0)).all():
            return total
    raise InputError("the series diverges: K is not positive semi-definite")


def _by_conjugate_gradients(G: np.ndarray, sides: np.ndarray) -> np.ndarray:
    system = LinearOperator(G.shape, lambda v: v + G @ (G.T @ v), dtype=float)
    results = [cg(system, side, rtol=1e-15, maxiter=100 * len(side)) for side in sides.T]
    if any(failed for _, failed in results):
        raise InputError("conjugate gradients did not converge: lower C (delta_xi)")
    return np.column_stack([fit for fit, _ in results])
