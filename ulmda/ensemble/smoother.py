"""A pass over a record: the filter, or the fixed-lag ensemble smoother."""

import numpy as np

from ulmda.ensemble.cycle import Filter, State
from ulmda.ensemble.inflation import moments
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
    depth = min(lag + 1, times)
    window = np.empty((depth, count, size))
    mean, std = np.empty((times, size)), np.empty((times, size))
    members = np.empty((times, count, size)) if keep_members else None

    def release(time: int) -> None:
        ensemble = window[time % depth]
        mean[time], std[time] = moments(ensemble)
        if members is not None:
            members[time] = ensemble

    for time in range(times):
        if time >= depth:
            release(time - depth)
        state = cycle.forecast(state, int(steps[time]))
        window[time % depth] = state["members"]
        state["members"] = window[time % depth]
        cycle.analyse(
            state, values[time], None if weights is None else weights[time], window[: time + 1]
        )
    for time in range(times - depth, times):
        release(time)
    return Estimate(mean, std, members), state
