"""Fitting a ULM to any number of rows in linear time and bounded memory.

Rows are only stored until there are enough to settle the kernel and the centres. From then on
each batch is folded into the normal equations, and a random sample is kept to judge C.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ulmda.errors import InputError
from ulmda.learning.kernels import Gaussian, KernelFunction, Matern, Radial
from ulmda.learning.solver import NormalEquations, Solution, solve
from ulmda.learning.thinning import clear_neighbourhoods, independent_rows

RADIAL_FAMILIES: dict[str, type[Radial]] = {"gaussian": Gaussian, "matern": Matern}
SAMPLE_ROWS = 10_000
_SEARCH_CENTRES = 500
_BATCH_VALUES = 4_000_000


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def take(self, index: np.ndarray | slice) -> "Rows":
        return Rows(*(part[index] for part in self))


@dataclass(frozen=True)
class Machine:
    """The function Σ αⱼ k(x, centreⱼ) + b."""

    kernel: KernelFunction
    centres: np.ndarray
    solution: Solution


@dataclass
class Stream:
    kernel: str | KernelFunction  # a name in RADIAL_FAMILIES leaves the length to be found
    C: ArrayLike | None
    centres: np.ndarray | None
    max_centres: int
    radius: float | None
    rng: np.random.RandomState

    def __post_init__(self) -> None:
        count = self.max_centres if self.centres is None else len(self.centres)
        if count > SAMPLE_ROWS:
            need = 6 * 8 * count**2 / 1e9  # the columns, the normal equations and their factors
            raise InputError(
                f"{count:,} centres would need {need:,.0f} GB: use {SAMPLE_ROWS:,} at most"
            )
        self._sample: Rows | None = None
        self._tickets = np.empty(0)  # the lowest are in the sample
        self._settled: tuple[KernelFunction, np.ndarray, NormalEquations] | None = None
        self._machine: Machine | None = None

    def add(self, rows: Rows) -> None:
        if self._sample is not None and rows.y.shape[1:] != self._sample.y.shape[1:]:
            raise InputError(f"y has shape {rows.y.shape}, which does not match earlier batches")
        self._machine = None
        tickets = np.append(self._tickets, self.rng.random(len(rows.y)))
        pool = rows if self._sample is None else Rows(*map(np.concatenate, zip(self._sample, rows)))
        chosen = np.argsort(tickets)[:SAMPLE_ROWS]
        sample = pool.take(chosen)
        if self._settled is None and len(tickets) > SAMPLE_ROWS:
            self._settled = (*self._settle(_merge_copies(sample)), NormalEquations())
            rows = pool
        if self._settled is not None:
            kernel, centres, equations = self._settled
            for batch in batches(len(rows.y), len(centres)):
                equations.add(kernel(rows.X[batch], centres), rows.y[batch], rows.weights[batch])
        self._sample, self._tickets = sample, tickets[chosen]

    def machine(self) -> Machine:
        """The fit to all rows so far. It is solved on demand, so that small batches are cheap."""
        if self._machine is None:
            assert self._sample is not None
            X, y, weights = sample = _merge_copies(self._sample)
            if self._settled is None:
                kernel, centres = self._settle(sample)
                solution = solve(kernel(X, centres), y, self.C, weights)
            else:
                kernel, centres, equations = self._settled
                solution = equations.solve(self.C, kernel(X, centres), y, weights)
            self._machine = Machine(kernel, centres, solution)
        return self._machine

    def _settle(self, sample: Rows) -> tuple[KernelFunction, np.ndarray]:
        kernel = self.kernel
        if isinstance(kernel, str):
            wide = RADIAL_FAMILIES[kernel](wide_length(sample.X, sample.weights))
            kernel = _shorten(wide, sample, self.C)
        if self.centres is not None:
            return kernel, self.centres
        return kernel, _choose_centres(sample.X, kernel, self.max_centres, self.radius)


def batches(rows: int, columns: int) -> Iterator[slice]:
    size = max(_BATCH_VALUES // columns, 1)
    return (slice(start, start + size) for start in range(0, rows, size))


def wide_length(X: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The RMS distance between rows. On standardised features it gives γ = 0.25 / features."""
    variance = np.average(np.square(X - np.average(X, 0, weights)), 0, weights).sum()
    return float(np.sqrt(2 * variance)) if np.ptp(X, axis=0).any() else 1.0


def _shorten(kernel: Radial, sample: Rows, C: ArrayLike | None) -> Radial:
    """Halve the length for as long as that may lower the leave-one-out error."""
    X, y, weights = sample
    margin = 1 - min(0.03, 10 / len(y))  # a narrower kernel must win by more than chance
    best, least = kernel, np.inf
    for _ in range(9):
        centres = _choose_centres(X, kernel, _SEARCH_CENTRES, None)
        fit = solve(kernel(X, centres), y, C, weights)
        error = np.mean(fit.loo_error / np.where(fit.target_var > 0, fit.target_var, np.inf))
        if error < margin * least:
            best, least = kernel, error
        elif least < 0.8 or error > 1.1 * least:  # while little is explained, keep looking
            break
        kernel = replace(kernel, length=kernel.length / 2)
    return best


def _choose_centres(
    X: np.ndarray, kernel: KernelFunction, limit: int, radius: float | None
) -> np.ndarray:
    """Every distinct row if there is room. X is in random order, so its head is a fair sample."""
    X = X[np.sort(np.unique(X, axis=0, return_index=True)[1])]
    if radius is not None:
        return X[clear_neighbourhoods(X, kernel, radius, limit)]
    return X if len(X) <= limit else X[independent_rows(X[:limit], kernel)]


def _merge_copies(rows: Rows) -> Rows:
    """Turn copies of a row into a weight, so that leaving it out leaves no twin to predict it.

    Repeats with different targets, or very many, are no copies: new rows will repeat them too.
    """
    _, first, group = np.unique(rows.X, axis=0, return_index=True, return_inverse=True)
    group = group.ravel()
    if 4 * len(first) < len(group) or (rows.y != rows.y[first][group]).any():
        return rows
    merged = Rows(rows.X[first], rows.y[first], np.bincount(group, rows.weights))
    return merged.take(np.argsort(first))
