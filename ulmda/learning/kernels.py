"""Kernels, their algebra, and the radial ones. Only numpy is imported here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ulmda.errors import InputError

# Beyond this exponent a kernel is flushed to zero, since denormal products are slow.
_NEGLIGIBLE_EXPONENT = 80.0
# With more features than this, distances are faster by a matrix product.
_FEW_FEATURES = 16

# What estimators take as a kernel: rows and centres in, a (rows, centres) matrix out.
KernelFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Kernel(ABC):
    """A positive semi-definite similarity. Sums, products and multiples are kernels too."""

    def __call__(self, X: ArrayLike, Z: ArrayLike) -> np.ndarray:
        """k(x, z) for each row x of X and z of Z. A vector is a column of single numbers."""
        return self.matrix(_as_rows(X), _as_rows(Z))

    @abstractmethod
    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """The kernel between the rows of two float64 matrices."""

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Sum(self, _as_kernel(other))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product(self, _as_kernel(other))

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass
class Constant(Kernel):
    value: float = 1.0

    def __post_init__(self) -> None:
        require_positive(constant=self.value)

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return np.full((len(X), len(Z)), float(self.value))


@dataclass
class Sum(Kernel):
    first: Kernel
    second: Kernel

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return self.first.matrix(X, Z) + self.second.matrix(X, Z)


@dataclass
class Product(Kernel):
    first: Kernel
    second: Kernel

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return self.first.matrix(X, Z) * self.second.matrix(X, Z)


@dataclass
class Radial(Kernel):
    """A function of the distance √((x − z)ᵀ metric (x − z)), measured in lengths.

    `metric` is a positive semi-definite matrix, or its diagonal; None is the identity.
    """

    length: float = 1.0
    metric: ArrayLike | None = None

    def __post_init__(self) -> None:
        require_positive(length=self.length)

    @abstractmethod
    def profile(self, distance: ArrayLike) -> np.ndarray:
        """The kernel at plain distances of any shape and sign. It is 1 at 0."""

    @abstractmethod
    def slope(self, offset: ArrayLike) -> np.ndarray:
        """The derivative of `profile` at signed offsets x − centre."""

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return self.profile(np.sqrt(self._squared_distances(X, Z)))

    def _squared_distances(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        X, Z = apply_metric(X, self.metric), apply_metric(Z, self.metric)
        if X.shape[1] <= _FEW_FEATURES:
            return cdist(X, Z, "sqeuclidean")
        middle = Z.mean(axis=0)
        X, Z = X - middle, Z - middle
        return (np.square(X).sum(axis=1)[:, None] + np.square(Z).sum(axis=1) - 2 * X @ Z.T).clip(0)


@dataclass
class Gaussian(Radial):
    """exp(−d² / 2 length²). scikit-learn's γ is 1 / (2 length²)."""

    def profile(self, distance: ArrayLike) -> np.ndarray:
        return _decay(0.5 * np.square(np.divide(distance, self.length)))

    def slope(self, offset: ArrayLike) -> np.ndarray:
        return np.divide(offset, -(self.length**2)) * self.profile(offset)

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return _decay(self._squared_distances(X, Z) * (0.5 / self.length**2))


@dataclass
class Matern(Radial):
    """The Matérn kernel of smoothness `nu`: 0.5, 1.5 or 2.5."""

    nu: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu!r}")

    @property
    def _rate(self) -> float:
        return (2 * self.nu) ** 0.5 / self.length

    def profile(self, distance: ArrayLike) -> np.ndarray:
        s = self._rate * np.abs(distance)
        polynomial = 1 if self.nu == 0.5 else 1 + s if self.nu == 1.5 else 1 + s * (1 + s / 3)
        return polynomial * _decay(s)

    def slope(self, offset: ArrayLike) -> np.ndarray:
        s = self._rate * np.abs(offset)
        polynomial = 1 if self.nu == 0.5 else s if self.nu == 1.5 else s * (1 + s) / 3
        return -self._rate * np.sign(offset) * polynomial * _decay(s)


def apply_metric(X: np.ndarray, metric: ArrayLike | None) -> np.ndarray:
    """Rows whose plain dot products are xᵀ metric z."""
    if metric is None:
        return X
    full = np.asarray(metric, dtype=float)
    full = np.diag(full) if full.ndim == 1 else full
    if full.shape != (X.shape[1],) * 2:
        raise InputError(f"a metric of shape {np.shape(metric)} does not fit {X.shape[1]} features")
    values, vectors = np.linalg.eigh(full)
    if not np.allclose(full, full.T) or values[0] < -1e-12 * abs(values[-1]):
        raise InputError("the metric must be symmetric and positive semi-definite")
    return X @ (vectors * np.sqrt(values.clip(0)))


def require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Real) and 0 < value < np.inf):
            raise InputError(f"{name} must be a positive number, not {value!r}")


def require_count(**settings: int) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Integral) and value > 0):
            raise InputError(f"{name} must be a whole number above zero, not {value!r}")


def _decay(exponent: np.ndarray) -> np.ndarray:
    if np.max(exponent, initial=0) < _NEGLIGIBLE_EXPONENT:
        return np.exp(-exponent)
    return np.exp(-np.minimum(exponent, _NEGLIGIBLE_EXPONENT)) * (exponent < _NEGLIGIBLE_EXPONENT)


def _as_rows(points: ArrayLike) -> np.ndarray:
    rows = np.asarray(points, dtype=float)
    return rows.reshape(-1, 1) if rows.ndim < 2 else rows


def _as_kernel(term: Kernel | float) -> Kernel:
    return term if isinstance(term, Kernel) else Constant(term)
