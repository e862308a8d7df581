"""Better coefficients, from the one-step errors of the filter that runs with them.

A forecast has not seen the observation that it meets, so unlike a regression on smoothed states,
a fit to these errors is misled neither by the noise nor by the smoothing. The derivative of the
state with respect to each coefficient goes through every forecast and analysis with the ensemble.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ulmda.dynamics.belief import Belief
from ulmda.dynamics.tracker import Tracker
from ulmda.ensemble.analysis import Departures, analyse_globally
from ulmda.ensemble.cycle import Filter
from ulmda.ensemble.local import analyse_locally
from ulmda.fields import Array, Block

NUDGE = 1e-7
"""Of a scaled coefficient, for derivatives by finite differences."""
CHUNK = 2**19
"""The ensemble values kept at a time."""


class Derivatives:
    """Of the filter's mean, and the Gauss-Newton sums for its errors."""

    def __init__(self, tracker: Tracker, cycle: Filter) -> None:
        self.tracker, self.cycle, model = tracker, cycle, tracker.model
        self.start = np.append(model.coefficients, 0.0)
        self.nudged = [
            replace(model, coefficients=row[:-1], forcing=model.forcing + row[-1] * model.gain)
            for row in self.start + NUDGE * np.eye(len(self.start))
        ]
        self.shifts = np.zeros((len(self.start), model.forcing.size))
        # This ridge damps a step in directions that the data say little about.
        self.gram = np.eye(len(self.start)) * tracker.time_scale**2
        self.moments = np.zeros(len(self.start))

    def follow(self, origins: Array, anomalies: Array, precisions: Array) -> Array:
        """The forecasts' derivatives (time, coefficient, points), over consecutive cycles.

        Each cycle has the analysis it starts from, its forecast's anomalies, and the precision
        of its observations.
        """
        step = self.tracker.model.step_rows
        plain = step(origins)[:, None]
        slopes = np.stack([each.step_rows(origins) for each in self.nudged], axis=1) - 2 * plain
        for origin, slope, spread, precision in zip(origins, slopes, anomalies, precisions):
            slope += step(origin + self.shifts)
            self.shifts = slope - self._gain_times(slope, spread, precision)
        return slopes / NUDGE

    def _gain_times(self, rows: Array, anomalies: Array, precision: Array) -> Array:
        """The Kalman gain applied to each row, as the EnKF applies it to perturbed observations."""
        count, points = len(anomalies), np.flatnonzero(precision)
        scales = np.sqrt(precision[points] / (count - 1))
        observed = anomalies.take(points, axis=1) * scales
        product = np.zeros_like(rows)
        for first in range(0, len(rows) if len(points) else 0, count):
            part = rows[first : first + count]
            size = np.abs(part).max() / self.tracker.noise_std or 1.0
            innovations, updated = observed.copy(), anomalies[None].copy()
            innovations[: len(part)] += part.take(points, axis=1) * (scales / size)
            departures = Departures(points, observed, innovations)
            if self.cycle.localisation is None:
                analyse_globally("enkf", updated, departures)
            else:
                analyse_locally("enkf", updated, departures, self.cycle.localisation)
            product[first : first + count] = (updated[0] - anomalies)[: len(part)] * size
        return product

    def add(self, slopes: Array, errors: Array, precisions: Array) -> None:
        roots = np.sqrt(precisions)
        design = (slopes * roots[:, None]).swapaxes(0, 1).reshape(len(self.start), -1)
        self.gram += design @ design.T
        self.moments += design @ (errors * roots).ravel()

    def belief(self, pace: float = 1.0) -> Belief:
        """After `pace` times the Gauss-Newton step."""
        ridge = 1e-14 * self.gram.trace() * np.eye(len(self.start))
        covariance = np.linalg.inv(self.gram + ridge)
        return Belief(self.start + pace * covariance @ self.moments, covariance)

    def surprise(self) -> float:
        """The step's chi-squared per coefficient: about 1 if there is only noise left to fit."""
        return float((self.belief().mean - self.start) @ self.moments) / len(self.start)


@dataclass(frozen=True)
class Run:
    """A pass of the filter over evenly spaced times."""

    tracker: Tracker
    squares: Array
    """Each time's sum of squared one-step errors, 0 while the filter settles."""
    noise_std: float
    """What the errors before and after the analyses say that it is."""
    spread: float
    increments: Array
    """Analysis less forecast, (time, points)."""
    derivatives: Derivatives | None


def run_filter(tracker: Tracker, block: Block, judged: Array, refining: bool = False) -> Run:
    """Filter the block. Errors count only at the `judged` points."""
    cycle, (values, weights) = tracker.filter(), tracker.observations(block)
    state = tracker.start(cycle, block)
    derivatives = Derivatives(tracker, cycle) if refining else None
    seen = np.isfinite(values)
    settling = min(len(values) // 3, math.ceil(10 + 3 * tracker.time_scale))
    counted = seen & judged.ravel() & (np.arange(len(values)) >= settling)[:, None]
    forecasts, spreads, analyses = np.empty((3, *values.shape))
    analyses[0] = forecasts[0] = state["mean"]
    spreads[0] = state["std"]
    length = max(CHUNK // state["members"].size, 1)
    for first in range(1, len(values), length):
        part = slice(first, min(first + length, len(values)))
        anomalies = []
        for time in range(part.start, part.stop):
            state = cycle.forecast(state)
            forecasts[time], spreads[time] = state["mean"], state["std"]
            if derivatives:
                anomalies.append(state["members"] - state["mean"])
            cycle.analyse(state, values[time], weights[time])
            analyses[time] = state["mean"]
        if derivatives:
            noise = tracker.noise_std**2 / np.where(seen[part], weights[part], 1.0)
            slopes = derivatives.follow(
                analyses[first - 1 : part.stop - 1], anomalies, seen[part] / noise
            )
            errors = np.where(seen[part], values[part] - forecasts[part], 0.0)
            derivatives.add(slopes, errors, counted[part] / (noise + spreads[part] ** 2))
    before, after = (
        np.where(counted, (values - each) * np.sqrt(weights), 0.0) for each in (forecasts, analyses)
    )
    count = max(counted.sum(), 1)
    return Run(
        tracker,
        np.square(before).sum(axis=1),
        math.sqrt(max(np.sum(before * after) / count, 0.0)),
        math.sqrt(np.sum(np.square(spreads) * counted) / count),
        (analyses - forecasts)[settling:],
        derivatives,
    )
