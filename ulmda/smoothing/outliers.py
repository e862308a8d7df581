"""Find gross outliers without a model of the series.

A spike is a run of up to three values that stands far beyond the observations on both sides of
it, measured by the series' usual change between observations and by the changes nearby. Steps
and fronts never stand beyond both sides, and a burst raises the changes nearby.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from ulmda.compiling import compiling
from ulmda.fields import Array, Block

_GROSS = 8.0  # In standard deviations of the noise, as the usual change shows it.
_LONGEST_RUN = 3
_NEARBY = 8  # Changes on each side.
_SHORTEST_SERIES = 12
_NEAR_MISS = 0.625
_WINDOW = 2**16


@dataclass(frozen=True)
class Screen:
    limit: float = 1.0
    """The height that makes an outlier. It is above 1 where peaks belong to the data."""

    @classmethod
    def fit(cls, blocks: list[Block]) -> "Screen":
        """Raise the limit while more spikes just miss it than pass it, as in a heavy tail."""
        heights = np.concatenate([_spikes(block, _NEAR_MISS)[1] for block in blocks])
        chance = 2 + 1e-4 * sum(block.values.size for block in blocks)
        limit = 1.0
        while True:
            passed = np.count_nonzero(heights > limit)
            missed = np.count_nonzero(heights > _NEAR_MISS * limit) - passed
            if missed <= max(chance, int(passed)):
                return cls(limit if limit == 1 else 2 * limit)
            limit /= _NEAR_MISS

    def apply(self, block: Block) -> tuple[Block, int]:
        """The block with its outliers' weights made tiny, and their count."""
        where, heights = _spikes(block, self.limit)
        if not len(where):
            return block, 0
        weights = np.ones(block.values.shape)
        if block.weights is not None:
            weights[...] = block.weights
        # However large an outlier is, it then counts for less than a thousandth of the noise.
        weights.reshape(-1)[where] *= (1e-3 / (_GROSS * np.minimum(heights, 1e40))) ** 2
        return replace(block, weights=weights), len(where)


def _spikes(block: Block, limit: float) -> tuple[Array, Array]:
    """The flat indices and the heights of the values in spikes higher than `limit`."""
    count = len(block.times)
    values = block.values.reshape(count, -1)
    places, heights = [np.empty(0, int)], [np.empty(0)]
    edges = np.linspace(0, count, 2 + count // _WINDOW).astype(int)
    for start, stop in itertools.pairwise(edges):
        window = values[start:stop]
        # The mean change is 1.13 standard deviations, and the spikes themselves add to it.
        suspects = np.flatnonzero(_sharpness(window) > 0.8 * _GROSS * min(limit, 1))
        if not len(suspects):
            continue
        series = np.array(window[:, suspects].T, float, order="C")
        weights = np.ones_like(series)
        if block.weights is not None:
            weights[...] = block.weights[start:stop].reshape(window.shape)[:, suspects].T
        found = _heights(np.array(block.times[start:stop], float), series, weights, limit)
        which, rows = np.nonzero(found > 0)
        places.append((start + rows) * values.shape[1] + suspects[which])
        heights.append(found[which, rows])
    return np.concatenate(places), np.concatenate(heights)


@compiling()
def _sharpness(values: Array) -> Array:
    """Each column's largest change over its mean change: one quick pass clears most series."""
    size = values.shape[1]
    last = np.full(size, np.nan)
    largest, total, count = np.zeros(size), np.zeros(size), np.zeros(size)
    for t in range(len(values)):
        row = np.ascontiguousarray(values[t])
        for j in range(size):
            value, before = row[j], last[j]
            change = abs(value - before)
            known = change >= 0
            change = change if known else 0.0
            largest[j] = max(largest[j], change)
            total[j] += change
            count[j] += known
            last[j] = value if value == value else before
    for j in range(size):
        usable = total[j] > 0 and count[j] + 1 >= _SHORTEST_SERIES
        largest[j] = largest[j] * count[j] / total[j] if usable else 0.0
    return largest


@compiling()
def _heights(times: Array, series: Array, weights: Array, limit: float) -> Array:
    """For each value of each row that is in a spike above `limit`, its height; elsewhere 0."""
    heights = np.zeros_like(series)
    rows = np.empty(len(times), np.int64)
    at, y, doubt, found = np.empty((4, len(times)))
    for j in range(len(series)):
        count, weight = 0, 0.0
        for t in range(len(times)):
            if not np.isnan(series[j, t]):
                rows[count], at[count], y[count] = t, times[t], series[j, t]
                count, weight = count + 1, weight + weights[j, t]
        for i in range(count):
            # A value of low weight is expected to stray.
            doubt[i], found[i] = weight / count / max(weights[j, rows[i]], 1e-300), 0.0
        # A short series shows its noise less surely.
        gross = _GROSS * _usual_noise(y[:count]) * (1 + 15 / count)
        # Spikes hide their neighbours, so look again once some are gone.
        for _ in range(3):
            if not _level_spikes(at[:count], y[:count], doubt, gross, limit, found):
                break
        for i in range(count):
            heights[j, rows[i]] = found[i]
    return heights


@njit(nogil=True)
def _level_spikes(
    times: Array, y: Array, doubt: Array, gross: float, limit: float, heights: Array
) -> bool:
    """Note the spikes' heights, put a neighbour's value in their place, and say if any were."""
    any_found = False
    reach = 3 * (times[-1] - times[0]) / len(y)
    for first in range(len(y)):
        neighbour = y[first - 1 if first else 1]
        if abs(y[first] - neighbour) <= limit * gross:
            continue
        for last in range(first, min(first + _LONGEST_RUN, len(y))):
            back = times[first] - times[first - 1] if first else np.inf
            ahead = times[last + 1] - times[last] if last + 1 < len(y) else np.inf
            # Much can happen unseen between distant observations.
            leeway = max(1.0, min(back, ahead) / reach, np.sqrt(doubt[first]))
            height = _height(y, first, last, gross) / leeway
            if height > limit:
                for i in range(first, last + 1):
                    # One of a run may dwarf the others.
                    heights[i] = max(height, 1e-3 * abs(y[i] - neighbour) / gross)
                    y[i] = neighbour
                any_found = True
                break
    return any_found


@njit(nogil=True)
def _usual_noise(y: Array) -> float:
    """From a high quantile of the changes, and at least the resolution of rounded values."""
    least, largest = np.inf, 0.0
    for i in range(len(y) - 1):
        change = abs(y[i + 1] - y[i])
        least, largest = min(least, change if change > 0 else np.inf), max(largest, change)
    low, high = least, largest
    while high > 1.05 * low:
        middle, below = np.sqrt(low) * np.sqrt(high), 0
        for i in range(len(y) - 1):
            below += abs(y[i + 1] - y[i]) < middle
        low, high = (middle, high) if below < 0.8 * (len(y) - 1) else (low, middle)
    return high / 1.81


@njit(nogil=True)
def _height(y: Array, first: int, last: int, gross: float) -> float:
    """How far a run stands beyond both its neighbours, in units of what would be gross there."""
    at_an_end = first == 0 or last + 1 == len(y)
    if at_an_end and last > first:
        return 0.0
    left = y[first - 1 if first else 1]
    right = y[last + 1] if last + 1 < len(y) else left
    above = below = np.inf
    for i in range(first, last + 1):
        above, below = min(above, y[i] - max(left, right)), min(below, min(left, right) - y[i])
    # The two largest changes nearby may be another spike's.
    largest = second = third = 0.0
    for i in range(max(0, first - 1 - _NEARBY), min(len(y) - 1, last + 1 + _NEARBY)):
        if i < first - 1 or i > last:
            change = abs(y[i + 1] - y[i])
            third = max(third, min(second, change))
            second, largest = max(second, min(largest, change)), max(largest, change)
    nearby = largest if at_an_end else third
    return max(above, below) / max(gross, (4 + last - first) * nearby)
