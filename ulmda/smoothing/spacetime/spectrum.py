"""The prior variance of every coefficient, and the noise level, by penalised likelihood.

The spectrum is a sum of a few products with one factor for each axis. The logarithm of a factor
is piecewise linear in that of the mode number, and is drawn towards a falling power law.
"""

import math

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import along

TERMS = 3
MOST_CELLS = 2500
STIFFNESS = 1.0
USUAL_SLOPE, SLOPE_WEIGHT = -3.0, 0.05
NOISE_PREFERENCE = 0.003
"""A flat spectrum fits as signal or as noise. This much likelihood per value makes it noise."""
LEAST_NOISE = 1e-8
"""As a share of the variance: single precision resolves no less."""
MOST_LOG_NOISE, MOST_LOG_FACTOR = 10.0, 80.0


class Cells:
    """Neighbouring modes, pooled in bands that widen with the mode number."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        growth = 0.4
        while True:
            self.edges = [_band_edges(size, growth) for size in shape]
            if math.prod(len(edges) - 1 for edges in self.edges) <= MOST_CELLS or growth > 100:
                break
            growth *= 1.3
        self.members = [
            np.repeat(np.eye(len(edges) - 1, dtype=np.float32), np.diff(edges), axis=1)
            for edges in self.edges
        ]
        self.counts = self.total(np.ones(shape, np.float32))

    def total(self, values: Array) -> Array:
        for axis, members in enumerate(self.members):
            values = along(members, values, axis)
        return values.astype(float).ravel()


def _band_edges(size: int, growth: float) -> Array:
    edges = [0]
    while edges[-1] < size:
        width = max(1, min(round(edges[-1] * growth), math.ceil(size * growth / 2)))
        edges.append(min(size, edges[-1] + width))
    return np.array(edges)


class Spectrum:
    """Fitted to the power of complete, noisy coefficients, and refitted as that improves."""

    def __init__(self, power: Array, noise: float | None) -> None:
        self.shape = power.shape
        self.cells = Cells(power.shape)
        self._knots = [np.log((edges[1:] + edges[:-1]) / 2) for edges in self.cells.edges]
        sizes = [len(knots) for knots in self._knots]
        self._splits = np.cumsum(sizes)[:-1]
        bands = np.indices(sizes).reshape(len(sizes), -1)
        rows = [np.arange(size)[:, None] == band for size, band in zip(sizes, bands)]
        self._design = np.vstack(rows).astype(float)
        self._given_noise = noise
        self._penalty, self._pull = self._prior()
        pooled = self.cells.total(power) / self.cells.counts + LEAST_NOISE
        self._logs = self._first_guess(pooled)
        self._maximise(pooled, steps=20)

    @property
    def noise(self) -> float:
        return self._noise(self._logs)

    def signal(self) -> Array:
        logs = np.split(self._logs[:-1].reshape(TERMS, -1), self._splits, axis=1)
        factors = [
            np.exp([np.interp(np.log(np.arange(size) + 0.5), knots, term) for term in terms])
            for size, knots, terms in zip(self.shape, self._knots, logs)
        ]
        rows = np.ones((TERMS, 1))
        for factor in factors[:-1]:
            rows = (rows[:, :, None] * factor[:, None, :]).reshape(TERMS, -1)
        signal = np.clip(rows.T @ factors[-1], 1e-14, 1e10)
        return signal.astype(np.float32).reshape(self.shape)

    def refit(self, excess: Array) -> None:
        """`excess` is the power of each cell, divided by what is expected now."""
        expected = self._terms(self._logs).sum(axis=0) + self.noise
        self._maximise(expected * excess + LEAST_NOISE / 10, steps=12)

    def _noise(self, logs: Array) -> float:
        noise = math.exp(logs[-1]) if self._given_noise is None else self._given_noise
        return noise + LEAST_NOISE

    def _terms(self, logs: Array) -> Array:
        return np.exp(np.clip(logs[:-1].reshape(TERMS, -1) @ self._design, -60, 40))

    def _prior(self) -> tuple[Array, Array]:
        """P and q of the penalty ½ xᵀPx − qᵀx on the factors' logarithms and the noise's."""
        unit = np.split(np.eye(len(self._design)), self._splits)
        slopes = [np.diff(rows, axis=0) / np.diff(x)[:, None] for rows, x in zip(unit, self._knots)]
        bends = [np.diff(slope, axis=0) for slope in slopes]
        for bend in bends:  # The mean and the first mode or two often stand apart.
            bend[:1] *= 0.1
            bend[1:2] *= 0.5
        slope, bend = np.vstack(slopes), np.vstack(bends)
        penalty = np.kron(np.eye(TERMS), STIFFNESS * bend.T @ bend + SLOPE_WEIGHT * slope.T @ slope)
        pull = np.tile(SLOPE_WEIGHT * USUAL_SLOPE * slope.sum(axis=0), TERMS)
        preference = NOISE_PREFERENCE * math.prod(self.shape) * (self._given_noise is None)
        return np.pad(penalty, (0, 1)), np.append(pull, preference)

    def _first_guess(self, power: Array) -> Array:
        """One product through the power, tilted so that each term falls along another axis."""
        gram = self._design @ self._design.T
        flat = np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), self._design @ np.log(power))
        logs = np.tile(flat, (TERMS, 1))
        for axis, (factor, knots) in enumerate(zip(np.split(logs, self._splits, 1), self._knots)):
            steep = (np.arange(TERMS) == axis) | (np.arange(TERMS) >= len(self.shape))
            factor -= np.outer(np.where(steep, 1.0, 0.2), knots - knots.mean()) + 0.5
        floor = np.average(np.minimum(power, 2 * power[-1]), weights=self.cells.counts)
        return np.append(logs, np.log(floor))

    def _maximise(self, power: Array, steps: int) -> None:
        """Damped Fisher scoring on Whittle's likelihood."""
        freedom = self.cells.counts / 2

        def cost(logs: Array) -> float:
            if logs[-1] > MOST_LOG_NOISE or np.abs(logs).max() > MOST_LOG_FACTOR:
                return math.inf
            expected = self._terms(logs).sum(axis=0) + self._noise(logs)
            misfit = freedom @ (np.log(expected) + power / expected)
            return misfit + logs @ (self._penalty @ logs / 2 - self._pull)

        lowest, damping = cost(self._logs), 0.3
        for _ in range(steps):
            gradient, curvature = self._derivatives(power, freedom)
            for _ in range(8):
                step = np.linalg.solve(curvature + damping * np.eye(len(gradient)), gradient)
                gain = lowest - cost(self._logs + step)
                if gain > 0:
                    self._logs, lowest, damping = self._logs + step, lowest - gain, damping / 4
                    break
                damping *= 6
            if gain < 1:
                return

    def _derivatives(self, power: Array, freedom: Array) -> tuple[Array, Array]:
        terms = self._terms(self._logs)
        expected = terms.sum(axis=0) + self.noise
        tuned = (self.noise - LEAST_NOISE) * (self._given_noise is None)
        excess = power / expected
        # Where the power is far above the model, Fisher's curvature alone would overshoot.
        roots = np.sqrt(freedom * np.sqrt(np.maximum(excess, 1)))
        jacobian = np.empty((len(self._logs), len(power)))
        for rows, term in zip(np.split(jacobian[:-1], TERMS), terms):
            np.multiply(self._design, term * roots / expected, out=rows)
        jacobian[-1] = tuned * roots / expected
        gradient = jacobian @ (freedom * (excess - 1) / roots) - self._penalty @ self._logs
        return gradient + self._pull, jacobian @ jacobian.T + self._penalty
