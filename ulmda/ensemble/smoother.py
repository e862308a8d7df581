"""A pass over a record: the filter, or the fixed-lag ensemble smoother."""

import numpy as np

from ulmda.compiling import compiled
from ulmda.ensemble.cycle import Filter, State
from ulmda.ensemble.statistics import moments
from ulmda.fields import Array, Estimate


def smooth(
    cycle: Filter,
    state: State,
    steps: Array,
    values: Array,
    weights: Array | None = None,
    lag: int = 0,
    keep_members: bool = False,
) -> tuple[Estimate, State]:
    """Estimates (time, size) from observations up to `lag` times later, and the last state.

    `values` and `weights` are (time, points). `steps` counts the model steps before each time.
    """
    times, (count, size) = len(values), state["members"].shape
    mean, std = np.empty((times, size)), np.empty((times, size))
    members = np.empty((times, count, size)) if keep_members else None
    window = Window(min(lag + 1, times), count, size) if lag else None
    for time, step in enumerate(steps.tolist()):
        state = cycle.forecast(state, step)
        weight = None if weights is None else weights[time]
        if window is None:
            cycle.analyse(state, values[time], weight)
            mean[time], std[time] = state["mean"], state["std"]
            if members is not None:
                members[time] = state["members"]
            continue
        window.analyse(time, cycle, state, values[time], weight)
        ready = time - window.depth + 1
        for past in range(max(ready, 0), times if time == times - 1 else ready + 1):
            ensemble = window.release(past, mean[past], std[past])
            if members is not None:
                members[past] = ensemble
    return Estimate(mean, std, members), state


class Window:
    """The ensembles of the latest times, which every analysis updates along with the newest.

    Inflation stands for error that is new, and so unrelated to the past. To keep their covariance
    with the present, past anomalies shrink as the present ones grow, and the variance that they
    lose is set aside, out of reach of later observations. Without this a long lag leaves the
    smoother far too sure of itself.
    """

    def __init__(self, depth: int, count: int, size: int) -> None:
        self.depth = depth
        self._ensembles = np.empty((depth, count, size))
        self._aside = np.empty((depth, size))

    def analyse(
        self, time: int, cycle: Filter, state: State, values: Array, weights: Array | None
    ) -> None:
        slot, filled = time % self.depth, self._ensembles[: time + 1]
        filled[slot], self._aside[slot] = state["members"], 0.0
        state["members"] = filled[slot]
        factors = cycle.analyse(state, values, weights, (filled, slot))
        if factors is not None and factors.max() > 1:
            _set_aside(filled, self._aside, factors, slot)

    def release(self, time: int, mean: Array, std: Array) -> Array:
        """Fill in one time's mean and std, and return members that have them."""
        members = self._ensembles[time % self.depth]
        moments(members, mean, std)
        kept = np.maximum(std, 1e-150)
        np.sqrt(std * std + self._aside[time % self.depth], out=std)
        return mean + (members - mean) * (std / kept)


@compiled
def _set_aside(ensembles: Array, aside: Array, factors: Array, newest: int) -> None:
    layers, count, size = ensembles.shape
    mean, std, loss = np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        loss[j] = max(1 - 1 / factors[j], 0.0)
    for layer in range(layers):
        if layer != newest:
            members = ensembles[layer]
            moments(members, mean, std)
            for j in range(size):
                aside[layer, j] += std[j] ** 2 * loss[j] * (2 - loss[j])
            for m in range(count):
                for j in range(size):
                    members[m, j] -= loss[j] * (members[m, j] - mean[j])
