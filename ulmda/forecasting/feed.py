"""Keeping spikes out of a feed, from the past alone.

A spike and a lasting jump look alike when they arrive. So a wild value is held back only once,
and only if it jumps further than anything that lasted in the sample.
"""

from collections.abc import Sequence

import numpy as np

from ulmda.compiling import compiling
from ulmda.fields import Array, Block
from ulmda.forecasting import State
from ulmda.forecasting.leads import columns, mean_square

_SIGMAS = 6.0
_MEMORY = 16


def largest_jump(sample: Sequence[Block]) -> float:
    """The one-step change beyond which a value is suspect; infinite if there is no telling."""
    changes, lasting = [], 0.0
    for block in sample:
        # Each point's observations, closed up over the gaps.
        values = columns(block.values).T
        seen = np.isfinite(values)
        series, point = values[seen].astype(float), np.nonzero(seen)[0]
        steps = np.diff(_median_of_five(series))[point[:-5] == point[5:]]
        lasting = max(lasting, abs(steps).max(initial=0))
        changes.append(np.diff(series)[point[:-1] == point[1:]])
    if not lasting or sum(map(len, changes)) < 50:
        return np.inf
    typical = mean_square([part.clip(-2 * lasting, 2 * lasting) for part in changes]) ** 0.5
    return float(max(1.5 * lasting, _SIGMAS * typical))


def _median_of_five(series: Array) -> Array:
    """A running median, which even two spikes close together do not move."""
    a, b, c, d, e = (series[shift : max(len(series) - 4, 0) + shift] for shift in range(5))
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return e.clip(np.minimum(low, high), np.maximum(low, high))


def new_feed(points: int) -> State:
    """The last accepted value and its time; the usual squared change, negative after a spike."""
    return {
        "last": np.full(points, np.nan),
        "seen": np.full(points, np.nan),
        "change": np.full(points, 1e-6, np.float32),
    }


def take_in(state: State, times: Array, values: Array, jump: float) -> Array:
    """Values (time, points) as new float64, with NaN for spikes."""
    accepted = np.array(values, float, order="C")
    _screen(np.array(times, float), accepted, state["last"], state["seen"], state["change"], jump)
    return accepted


def without_spikes(block: Block, jump: float) -> Block:
    accepted = take_in(new_feed(block.grid.size), block.times, columns(block.values), jump)
    return Block(block.times, accepted.reshape(block.values.shape), block.grid, block.weights)


@compiling(error_model="numpy")
def _screen(
    times: Array, values: Array, last: Array, seen: Array, change: Array, jump: float
) -> None:
    for row in range(len(times)):
        for point in range(values.shape[1]):
            value = values[row, point]
            if np.isnan(value):
                continue
            if not np.isnan(last[point]):
                # In jumps, and allowing for a wider drift across a gap.
                square = ((value - last[point]) / jump) ** 2 / max(times[row] - seen[point], 1.0)
                usual = abs(change[point])
                limit = max(1.0, _SIGMAS**2 * usual)
                usual += (min(square, limit) + 1e-6 - usual) / _MEMORY
                if square > limit and change[point] > 0:
                    change[point], values[row, point] = -usual, np.nan
                    continue
                change[point] = usual
            last[point], seen[point] = value, times[row]
