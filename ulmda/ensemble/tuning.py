"""The noise level, the radius and the lag, from short pilot runs over the first observations."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ulmda.ensemble.cycle import Filter, State
from ulmda.ensemble.localisation import Localisation
from ulmda.errors import DivergedError
from ulmda.fields import Array

RADIUS_STEP = 1.5


@dataclass(frozen=True)
class Pilot:
    """Times that have observations. A run settles on the first two thirds and is tried on the rest."""

    steps: Array
    """The model steps before each time."""
    values: Array
    weights: Array

    @property
    def settling(self) -> range:
        return range(2 * len(self.steps) // 3)

    @property
    def trial(self) -> range:
        return range(self.settling.stop, len(self.steps))

    def run(self, cycle: Filter, state: State, times: range) -> tuple[State, Array]:
        """The last state, and for each time: the observations' count, their mean squared
        innovation, its mean product with the residual, and the share of spread removed.
        """
        found = np.empty((len(times), 4))
        for row, time in zip(found, times):
            state = cycle.forecast(state, int(self.steps[time]))
            values, weights = self.values[time], self.weights[time]
            seen = np.isfinite(values)
            innovations, before = (values - state["mean"])[seen], state["std"][seen].sum()
            factors = cycle.analyse(state, values, weights)
            weighted = weights[seen] * innovations / len(innovations)
            residuals, after = (values - state["mean"])[seen], (state["std"] / factors)[seen].sum()
            removed = 1 - after / before if before > 0 else 0.0
            row[:] = len(weighted), weighted @ innovations, weighted @ residuals, removed
        return state, found


def noise_bound(pilot: Pilot) -> float:
    """The noise level if the state never changed: that of each point's successive observations."""
    points, times = np.nonzero(np.isfinite(pilot.values.T))
    values, variances = pilot.values[times, points], 1 / pilot.weights[times, points]
    same = points[2:] == points[:-2]
    if not same.any():
        return float(np.sqrt(np.mean((values - values.mean()) ** 2 / variances)))
    bends = np.diff(values, 2) ** 2 / (variances[2:] + 4 * variances[1:-1] + variances[:-2])
    return float(np.sqrt(bends[same].mean()))


def find_noise(pilot: Pilot, cycle: Filter, state: State, least: float) -> float:
    """Lower the filter's noise level to what it meets, never under `least`.

    The product of innovation and residual has the noise's variance as its mean (Desroziers).
    """
    bound, total = cycle.noise_std, len(pilot.steps)
    stages = max(1, min(total // 10, np.isfinite(pilot.values).sum() // 50, 20))
    levels = []
    for stage in range(stages):
        times = range(stage * total // stages, (stage + 1) * total // stages)
        state, found = pilot.run(cycle, state, times)
        variance = np.average(found[:, 2], weights=found[:, 0])
        levels.append(min(max(variance, least**2), bound**2))
        cycle = replace(cycle, noise_std=math.sqrt(levels[-1]))
    return math.sqrt(np.mean(levels[stages // 2 :]))


def find_radius(
    pilot: Pilot,
    cycle: Filter,
    state: State,
    radius: float,
    localise: Callable[[float], Localisation],
) -> float:
    """From a settled state, narrow or widen `radius` while the innovations clearly shrink."""

    def errors(radius: float) -> Array:
        try:
            trial = replace(cycle, localisation=localise(radius))
            return pilot.run(trial, state, pilot.trial)[1][:, 1]
        except DivergedError:
            return np.full(len(pilot.trial), 1e100)

    if len(pilot.trial) < 10:
        return radius
    first, best = radius, errors(radius)
    for ratio in (1 / RADIUS_STEP, RADIUS_STEP):
        for _ in range(3):
            tried = errors(radius * ratio)
            gain = best - tried
            # Too wide a radius fails slowly, so a short trial must show more in its favour.
            if gain.mean() <= (3 if ratio > 1 else 1) * gain.std() / math.sqrt(len(gain)):
                break
            radius, best = radius * ratio, tried
        if radius != first:
            break
    return radius


def memory(found: Array) -> float:
    """The observed times over which a run's analyses remove all but 1/e of the spread."""
    return 1 / max(float(found[len(found) // 2 :, 3].mean()), 1e-3)
