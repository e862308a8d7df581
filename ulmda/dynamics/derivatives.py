"""How a filter's forecasts depend on its model's numbers, and the correction that follows.

A forecast has not seen the observation that it meets, so unlike a regression on smoothed states,
a fit to these errors is misled neither by the noise nor by the smoothing. The derivatives go
through every forecast and analysis beside the ensemble, as the covariances of a state augmented
with the numbers would, but free of sampling error, and under localisation too.
"""

import numpy as np

from ulmda.dynamics.belief import Belief, numbers, with_numbers
from ulmda.dynamics.tracker import Tracker
from ulmda.ensemble.analysis import Departures, analyse_globally
from ulmda.ensemble.local import analyse_locally
from ulmda.fields import Array

NUDGE = 1e-7
"""Of a scaled number, for finite differences."""


class Derivatives:
    """Of the filter's mean, with the Gauss-Newton sums for its errors."""

    def __init__(self, tracker: Tracker, local: bool) -> None:
        self._tracker, self._localisation = tracker, tracker.filter().localisation
        self._start = numbers(tracker.model, local)
        count = len(self._start)
        nudges = self._start + NUDGE * np.eye(count)
        self._nudged = [with_numbers(tracker.model, row) for row in nudges]
        self._shifts = np.zeros((count, tracker.land.size))
        # This ridge damps a step in directions that the data say little about.
        self._gram = np.eye(count) * tracker.time_scale**2
        if local:
            self._gram[-tracker.land.size :] *= 100
        self._moments = np.zeros(count)

    def follow(self, origins: Array, anomalies: list[Array], precisions: Array) -> Array:
        """The forecasts' derivatives (time, number, points) over consecutive cycles.

        Each cycle has the analysis that it starts from, its forecast's anomalies, and the
        precisions of its observations.
        """
        step = self._tracker.model.step_rows
        slopes = np.stack([model.step_rows(origins) for model in self._nudged], axis=1)
        slopes -= 2 * step(origins)[:, None]
        for origin, slope, spread, precision in zip(origins, slopes, anomalies, precisions):
            slope += step(origin + self._shifts)
            self._shifts = slope - self._gain_times(slope, spread, precision)
        return slopes / NUDGE

    def _gain_times(self, rows: Array, anomalies: Array, precision: Array) -> Array:
        """The Kalman gain times each row: what the EnKF does with perturbed observations."""
        count, points = len(anomalies), np.flatnonzero(precision)
        product = np.zeros_like(rows)
        if not len(points):
            return product
        scales = np.sqrt(precision[points] / (count - 1))
        observed = anomalies.take(points, axis=1) * scales
        for first in range(0, len(rows), count):
            part = rows[first : first + count]
            innovations, updated = observed.copy(), anomalies[None].copy()
            innovations[: len(part)] += part.take(points, axis=1) * (scales / NUDGE)
            departures = Departures(points, observed, innovations)
            if self._localisation is None:
                analyse_globally("enkf", updated, departures)
            else:
                analyse_locally("enkf", updated, departures, self._localisation)
            product[first : first + count] = (updated[0] - anomalies)[: len(part)] * NUDGE
        return product

    def add(self, slopes: Array, errors: Array, precisions: Array) -> None:
        """Count the forecasts' errors (time, points), each with its precision."""
        roots = np.sqrt(precisions)
        design = (slopes * roots[:, None]).swapaxes(0, 1).reshape(len(self._start), -1)
        self._gram += design @ design.T
        self._moments += design @ (errors * roots).ravel()

    def belief(self, pace: float = 1.0) -> Belief:
        """After `pace` times the Gauss-Newton step."""
        ridge = 1e-14 * self._gram.trace() * np.eye(len(self._start))
        covariance = np.linalg.inv(self._gram + ridge)
        mean = self._start + pace * covariance @ self._moments
        return Belief(self._tracker.model, mean, covariance)

    def surprise(self) -> float:
        """The step's chi-squared for each number: about 1 if only noise is left to fit."""
        return float(np.mean((self.belief().mean - self._start) * self._moments))
