"""Kernels whose features are monomials (definitions 2.5 to 2.8)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ulmda.errors import InputError
from ulmda.learning.kernels import Kernel, apply_metric, require_count


@dataclass
class Bilinear(Kernel):
    """xᵀ metric z. `metric` is a matrix or its diagonal; None gives the dot product."""

    metric: ArrayLike | None = None

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return apply_metric(X, self.metric) @ apply_metric(Z, self.metric).T


@dataclass
class Polynomial(Kernel):
    """(offset + xᵀ metric z) to the power `degree`."""

    degree: int = 2
    offset: float = 1.0
    metric: ArrayLike | None = None

    def __post_init__(self) -> None:
        require_count(degree=self.degree)
        if self.offset < 0:
            raise InputError(f"offset must not be negative, not {self.offset!r}")

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return (self.offset + Bilinear(self.metric).matrix(X, Z)) ** self.degree


@dataclass
class AllSubsets(Kernel):
    """∏ (1 + scaleᵢ xᵢ zᵢ): a feature for each set of distinct coordinates."""

    scales: ArrayLike = 1.0

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        product = np.ones((len(X), len(Z)))
        for x, z in zip(_scaled(X, self.scales).T, Z.T, strict=True):
            product *= 1 + np.outer(x, z)
        return product


@dataclass
class Anova(Kernel):
    """The sum of ∏ scaleᵢ xᵢ zᵢ over the sets of exactly `degree` coordinates (algorithm 2.5)."""

    degree: int = 2
    scales: ArrayLike = 1.0

    def __post_init__(self) -> None:
        require_count(degree=self.degree)

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        by_degree = np.zeros((self.degree + 1, len(X), len(Z)))
        by_degree[0] = 1
        for x, z in zip(_scaled(X, self.scales).T, Z.T, strict=True):
            by_degree[1:] += np.outer(x, z) * by_degree[:-1]
        return by_degree[-1]


def _scaled(X: np.ndarray, scales: ArrayLike) -> np.ndarray:
    factors = np.asarray(scales, dtype=float)
    if factors.shape not in ((), X.shape[1:]) or (factors < 0).any():
        raise InputError(f"scales must be one number or {X.shape[1]}, and none may be negative")
    return X * factors
