"""A pass of the filter over training data, and what its one-step errors say."""

import math
from dataclasses import dataclass

import numpy as np

from ulmda.dynamics.derivatives import Derivatives
from ulmda.dynamics.tracker import Tracker
from ulmda.fields import Array, Block

CHUNK = 2**18
"""The ensemble values kept at a time for the derivatives."""


@dataclass(frozen=True)
class Run:
    tracker: Tracker
    squares: Array
    """Each time's sum of squared one-step errors, and 0 while the filter settles."""
    noise_std: float
    """The root of the mean product of the errors before and after an analysis."""
    spread: float
    increments: Array
    """Analysis less forecast, (time, *space)."""

    def lead_over(self, other: "Run") -> float:
        """How much smaller the errors are, in standard errors, at the times that both count."""
        ours, theirs = self.squares[: len(other.squares)], other.squares[: len(self.squares)]
        gains = (theirs - ours)[(ours > 0) & (theirs > 0)]
        return float(gains.sum() / math.sqrt(gains @ gains)) if gains.any() else 0.0


def run_filter(tracker: Tracker, block: Block, derivatives: Derivatives | None = None) -> Run:
    """Filter evenly spaced times. Errors count only where the whole equation applies."""
    cycle, (values, weights) = tracker.filter(), tracker.observations(block)
    state, seen = tracker.start(cycle, block), np.isfinite(values)
    precisions = np.where(seen, weights, 0.0) / tracker.noise_std**2
    settling = min(len(values) // 3, math.ceil(10 + 6 * tracker.time_scale))
    counted = precisions * tracker.inner.ravel()
    counted[:settling] = 0.0
    forecasts, spreads, analyses = np.zeros((3, *values.shape))
    analyses[0] = state["mean"]
    length = max(CHUNK // state["members"].size, 4)
    for first in range(1, len(values), length):
        part, anomalies = slice(first, min(first + length, len(values))), []
        for time in range(part.start, part.stop):
            state = cycle.forecast(state)
            forecasts[time], spreads[time] = state["mean"], state["std"]
            if derivatives:
                anomalies.append(state["members"] - state["mean"])
            cycle.analyse(state, values[time], weights[time])
            analyses[time] = state["mean"]
        if derivatives:
            origins = analyses[first - 1 : part.stop - 1]
            derivatives.add(
                derivatives.follow(origins, anomalies, precisions[part]),
                np.nan_to_num(values[part] - forecasts[part]),
                counted[part] / (1 + counted[part] * spreads[part] ** 2),
            )
    before, after = (np.nan_to_num(values - each) for each in (forecasts, analyses))
    weighted, count = before * counted * tracker.noise_std**2, max(np.count_nonzero(counted), 1)
    return Run(
        tracker,
        np.sum(weighted * before, axis=1),
        math.sqrt(max(np.sum(weighted * after) / count, 0.0)),
        math.sqrt(np.sum(spreads[counted > 0] ** 2) / count),
        (analyses - forecasts)[settling:].reshape(-1, *tracker.land.shape),
    )
