"""Kernels on one real number (2.12 to 2.15) or one category, multiplied over the coordinates."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ulmda.errors import InputError
from ulmda.learning.kernels import Kernel, require_positive


class _OnNumbers(Kernel):
    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        for values in (X, Z):
            outside = values[~self._allows(values)]
            if outside.size:
                raise InputError(f"{self} is not defined at {outside[0]:g}: rescale the features")
        product = np.ones((len(X), len(Z)))
        for x, z in zip(X.T, Z.T, strict=True):
            product *= self._factor(x[:, None], z)
        return product

    def _allows(self, values: np.ndarray) -> np.ndarray:
        return values > 0

    @abstractmethod
    def _factor(self, x: np.ndarray, z: np.ndarray) -> np.ndarray: ...


@dataclass
class Minimum(_OnNumbers):
    """min(x, z), for numbers from 0 up."""

    def _allows(self, values: np.ndarray) -> np.ndarray:
        return values >= 0

    def _factor(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.minimum(x, z)


@dataclass
class InverseMaximum(_OnNumbers):
    """1 / max(x, z) to the `power`, for positive numbers."""

    power: float = 1.0

    def __post_init__(self) -> None:
        require_positive(power=self.power)

    def _factor(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.maximum(x, z) ** -self.power


@dataclass
class Ratio(_OnNumbers):
    """min(x, z) / max(x, z), for positive numbers."""

    def _factor(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.minimum(x, z) / np.maximum(x, z)


@dataclass
class Remainder(_OnNumbers):
    """top − max(x, z), for numbers from 0 to `top`."""

    top: float = 1.0

    def _allows(self, values: np.ndarray) -> np.ndarray:
        return (values >= 0) & (values <= self.top)

    def _factor(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.top - np.maximum(x, z)


@dataclass
class _OnCategories(Kernel):
    """Categories are coded as numbers. `sizes` counts those of each coordinate, or of all."""

    sizes: ArrayLike
    sigma: float = 0.5

    def matrix(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        sizes = np.asarray(self.sizes, dtype=float)
        if sizes.shape not in ((), X.shape[1:]) or (sizes < 1).any():
            raise InputError(f"sizes must be one count of categories or {X.shape[1]}")
        product = np.ones((len(X), len(Z)))
        for x, z, size in zip(X.T, Z.T, np.broadcast_to(sizes, X.shape[1:]), strict=True):
            product *= np.where(x[:, None] == z, *self._match_and_mismatch(size))
        return product

    @abstractmethod
    def _match_and_mismatch(self, size: float) -> tuple[float, float]: ...


@dataclass
class Hamming(_OnCategories):
    """The sum over all rows u of sigma to the power (mismatches of u with x and with z)."""

    def __post_init__(self) -> None:
        if not 0 < self.sigma < 1:
            raise InputError(f"sigma must lie between 0 and 1, not {self.sigma!r}")

    def _match_and_mismatch(self, size: float) -> tuple[float, float]:
        match = 1 + (size - 1) * self.sigma**2
        return match, match - (1 - self.sigma) ** 2


@dataclass
class Diffusion(_OnCategories):
    """Heat spread for a time `sigma` on the graph that joins rows one mismatch apart."""

    def __post_init__(self) -> None:
        require_positive(sigma=self.sigma)

    def _match_and_mismatch(self, size: float) -> tuple[float, float]:
        remaining = np.exp(-size * self.sigma)
        return 1.0, (1 - remaining) / (1 + (size - 1) * remaining)
