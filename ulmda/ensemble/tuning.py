"""The noise level, the radius and the lag, from short pilot runs over the first observations."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ulmda.ensemble.cycle import Filter, State
from ulmda.ensemble.localisation import Localisation
from ulmda.errors import DivergedError
from ulmda.fields import Array

RADIUS_STEP = 1.5


class Findings(NamedTuple):
    """Means over the observations, at each time of a run."""

    observations: Array
    error: Array
    """The squared innovation."""
    noise: Array
    """An estimate of the noise's variance."""
    removed: Array
    """The share of the spread that the analysis removed."""


@dataclass(frozen=True)
class Pilot:
    """The first times that have observations, as (time, points)."""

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

    def earliest(self, count: int) -> tuple[Array, Array]:
        """The points and values of `count` observations, spread over as few times as have them."""
        times, points = np.nonzero(np.isfinite(self.values[:count]))
        last = np.searchsorted(times, times[:count][-1], "right") - 1
        chosen = np.unique(np.linspace(0, last, count).astype(int))
        return points[chosen], self.values[times[chosen], points[chosen]]

    def run(self, cycle: Filter, state: State, times: range) -> tuple[State, Findings]:
        found = np.empty((len(times), 4))
        for row, time in zip(found, times):
            state = cycle.forecast(state, int(self.steps[time]))
            seen = np.isfinite(self.values[time])
            values, weights = self.values[time, seen], self.weights[time, seen]
            innovations, before = values - state["mean"][seen], state["std"][seen]
            factors = cycle.analyse(state, self.values[time], self.weights[time])
            after = (state["std"] / factors)[seen].sum()
            # Each has the noise's variance as its mean in a well-tuned filter: the innovation
            # times the residual (Desroziers), and its square scaled by the noise's share in it.
            share = 1 / (1 + weights * (before / cycle.noise_std) ** 2)
            noise = innovations * (values - state["mean"][seen] + innovations * share) / 2
            removed = 1 - after / before.sum() if before.any() else 0.0
            count = len(values)
            row[:] = count, weights @ innovations**2 / count, weights @ noise / count, removed
        return state, Findings(*found.T)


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
    """Lower the filter's noise level to what it meets, stage by stage, never under `least`."""
    bound, total = cycle.noise_std, len(pilot.steps)
    stages = max(1, min(total // 10, np.isfinite(pilot.values).sum() // 50, 20))
    levels = []
    for stage in range(stages):
        times = range(stage * total // stages, (stage + 1) * total // stages)
        state, found = pilot.run(cycle, state, times)
        variance = np.average(found.noise, weights=found.observations)
        levels.append(min(max(variance, least**2), bound**2))
        cycle = replace(cycle, noise_std=math.sqrt(levels[-1]))
    return math.sqrt(np.median(levels[stages // 2 :]))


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
            return pilot.run(trial, state, pilot.trial)[1].error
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


def memory(found: Findings) -> float:
    """The observed times over which a run's analyses remove all but 1/e of the spread."""
    return 1 / max(float(found.removed[len(found.removed) // 2 :].mean()), 1e-3)
