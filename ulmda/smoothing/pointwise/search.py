"""Many line searches in step, so that one pass over the data serves them all."""

from collections.abc import Callable

import numpy as np

from ulmda.fields import Array

_GROWTH = 1.5
_MOST_STRIDES = 10
_FLAT = 0.02


def line_search(cost: Callable[[Array, Array], Array], wanted: Array, step: float) -> Array:
    """Walk downhill from 0 until a minimum is bracketed, then fit a parabola.

    `cost(offsets, wanted)` need only be right where wanted. Returns the offsets found.
    """
    x = np.outer([-step, 0, step], np.ones(len(wanted)))
    f = np.array([cost(offsets, wanted) for offsets in x])
    for _ in range(_MOST_STRIDES):
        moving = wanted & (np.minimum(f[0], f[2]) < f[1] - _FLAT)
        if not moving.any():
            break
        left = moving & (f[0] < f[2])
        right = moving & ~left
        edge = np.where(left, x[0], x[2])
        new = edge + _GROWTH * (edge - x[1])
        found = cost(new, moving)
        x = np.where(left, [new, x[0], x[1]], np.where(right, [x[1], x[2], new], x))
        f = np.where(left, [found, f[0], f[1]], np.where(right, [f[1], f[2], found], f))
    below, above = x[0] - x[1], x[2] - x[1]
    falling, rising = (f[0] - f[1]) / below, (f[2] - f[1]) / above
    # The floor keeps a flat stretch from throwing the vertex about.
    curvature = np.maximum((rising - falling) / (above - below), _FLAT / step**2)
    slope = (rising * -below + falling * above) / (above - below)
    shift = np.clip(-slope / (2 * curvature), below, above)
    return np.where(wanted, x[1] + shift, 0)
