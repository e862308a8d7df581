"""Smoothing one block: standardise, learn the kernel, solve, and add error bars."""

from typing import Any

import numpy as np

from ulmda.fields import Array, Block
from ulmda.smoothing.spacetime.activity import adapt, log_activity
from ulmda.smoothing.spacetime.axes import Basis, Table
from ulmda.smoothing.spacetime.cycles import with_cycles
from ulmda.smoothing.spacetime.error_bars import posterior_variance
from ulmda.smoothing.spacetime.layout import Layout
from ulmda.smoothing.spacetime.scaling import standardise
from ulmda.smoothing.spacetime.tuning import Problem, tune

STEPS, TWIN_STEPS = 28, 10
"""Of the solver. Error bars need less precision than the mean."""
TWIN_VALUES, MOST_TWINS = 250_000, 3
"""A small block holds few gaps, so its error bars need several twins."""


class FieldFit:
    """The noise-free field of a block. Points with no observation are NaN, unless `everywhere`."""

    def __init__(
        self, block: Block, noise_std: float | None = None, seed: int = 0, everywhere: bool = False
    ) -> None:
        self._shape, self._dtype = block.values.shape, block.values.dtype
        values = block.values.reshape(len(block.times), -1)
        seen = np.isfinite(values)
        counts, lowest = seen.sum(axis=0), np.fmin.reduce(values, axis=0)
        self._constant = _constant_points(values, counts)
        self._constant_std = (noise_std or 0.0) / np.sqrt(counts[self._constant])
        self._varying = ((counts > 0) | everywhere) & ~self._constant
        seen &= self._varying
        self._fit = _Posterior(block, seen, self._varying, noise_std, seed) if seen.any() else None
        self.mean = self._assemble(self._fit and self._fit.mean, lowest[self._constant])
        found = self._fit.noise_std if self._fit else 0.0
        self.noise_std = found if noise_std is None else noise_std

    def std(self) -> Array:
        return self._assemble(self._fit and self._fit.std(), self._constant_std)

    def _assemble(self, varying: Any, constant: Array) -> Array:
        values = np.full((self._shape[0], len(self._constant)), np.nan, self._dtype)
        if varying is not None:
            np.copyto(values, varying, where=self._varying)
        values[:, self._constant] = constant
        return values.reshape(self._shape)


def _constant_points(values: Array, counts: Array) -> Array:
    lowest, highest = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    if np.fmin.reduce(lowest) == np.fmax.reduce(highest):
        return counts > 0
    # Two or three equal values among gaps may be chance.
    return (lowest == highest) & (counts >= min(4, max(2, len(values))))


class _Posterior:
    """The fit, as (time, point), to the observations that are `seen`."""

    def __init__(
        self, block: Block, seen: Array, wanted: Array, noise_std: float | None, seed: int
    ) -> None:
        self._layout = Layout.of(block.times, block.grid, wanted.reshape(block.grid.shape))
        self._rng = np.random.default_rng(seed)
        # A noise level that is given holds for every slice, so they must share one scale.
        standard, centre, scale = standardise(
            block.values, seen.reshape(block.values.shape), not noise_std
        )
        centre, self._scale = (
            np.broadcast_to(x, block.grid.shape).ravel() for x in (centre, scale)
        )
        weights, typical = _relative_weights(block.weights, seen)
        box = map(
            self._layout.pack,
            (standard.reshape(seen.shape), weights, np.broadcast_to(wanted, seen.shape)),
        )
        self._problem = problem = Problem(*box)
        del standard, weights, box
        unit = float(np.median(scale)) * typical**0.5
        noise = None if noise_std is None else min(noise_std / unit, 1e4) ** 2

        white = self._white()
        kernel, guess, error = tune(problem, _first_basis(self._layout, problem), noise, white)
        solution = problem.solve(kernel, problem.values, guess, STEPS)
        twin = problem.twin(kernel, white, error, TWIN_STEPS)
        self._kernel, self._error = kernel, twin.error
        self._activity = log_activity(problem, kernel, solution, twin)
        mean = adapt(kernel, solution, self._activity)
        self.mean = self._layout.unpack(mean) * self._scale + centre
        self.noise_std = kernel.noise**0.5 * unit

    def std(self) -> Array:
        squares = [self._error**2]
        for _ in range(1, min(MOST_TWINS, TWIN_VALUES // self._error.size)):
            twin = self._problem.twin(self._kernel, self._white(), None, STEPS)
            squares.append(twin.error**2)
        squared_error = np.mean(squares, axis=0)
        variance = posterior_variance(self._problem, self._kernel, squared_error, self._activity)
        return self._layout.unpack(np.sqrt(variance)) * self._scale

    def _white(self) -> Array:
        return self._rng.standard_normal((2, *self._problem.values.shape), np.float32)


def _first_basis(layout: Layout, problem: Problem) -> Basis:
    time, *space = layout.axes
    if isinstance(time, Table):
        anomalies = problem.trust * (problem.values - problem.levels(problem.values))
        time = with_cycles(time, layout.times, anomalies)
    return Basis([time, *space])


def _relative_weights(weights: Array | None, seen: Array) -> tuple[Array, float]:
    """Weights divided by their median, zero in gaps, and that median."""
    relative = seen.astype(np.float32)
    if weights is None:
        return relative, 1.0
    given = weights.reshape(seen.shape)[seen].astype(float)
    typical = float(np.median(given))
    relative[seen] = np.clip(given / typical, 1e-8, 1e4)
    return relative, typical
