"""The few series on which shared settings are tuned."""

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.pointwise.lanes import WIDTH
from ulmda.smoothing.pointwise.series import Series

_VALUES = 2**15
_STEPS = 2**13

Observations = tuple[Array, Array, Array | None]
"""Times, then values and weights of shape (time, ...)."""


def thin(sample: list[Observations]) -> tuple[list[Series], float]:
    """Evenly spaced series that can be tuned, and the variance of a typical one."""
    patches = _merged([_shortened(*patch) for patch in sample])
    parts, spreads = [], []
    for patch in patches:
        series = Series.of(*patch)
        spreads.append(series.spread[series.count > 1])
        usable = np.flatnonzero(series.tunable)
        room = WIDTH * max(1, _VALUES // (len(patches) * len(series.steps) * WIDTH))
        if size := min(len(usable), room):
            ranks = (np.arange(size) + 0.5) * len(usable) / size
            parts.append(series.take(usable[ranks.astype(int)]))
    pooled = np.concatenate(spreads)
    return parts, float(np.median(pooled)) if len(pooled) else 0.0


def _shortened(times: Array, values: Array, weights: Array | None) -> Observations:
    """As (time, series), and of a long patch only the middle of its observed times."""
    values = values.reshape(len(times), -1)
    weights = None if weights is None else weights.reshape(values.shape)
    if len(times) <= _STEPS:
        return times, values, weights
    empty = np.isnan(values).all(axis=1)
    rows = np.flatnonzero(~empty | empty.all())
    rows = rows[max(0, len(rows) - _STEPS) // 2 :][:_STEPS]
    return times[rows], values[rows], None if weights is None else weights[rows]


def _merged(patches: list[Observations]) -> list[Observations]:
    """Side by side if they have the same steps, since each call of the filter has a fixed cost."""
    times = patches[0][0]
    if not all(np.array_equal(np.diff(times), np.diff(patch[0])) for patch in patches):
        return patches
    weights = None
    if any(patch[2] is not None for patch in patches):
        weights = np.hstack([np.ones(v.shape) if w is None else w for _, v, w in patches])
    return [(times, np.hstack([patch[1] for patch in patches]), weights)]
