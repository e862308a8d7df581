"""Products of a point's neighbours: the features on which its tendency is regressed."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, product

import numpy as np

from ulmda.fields import Array

Offset = tuple[int, ...]
Term = tuple[Offset, ...]
"""The factors, each as its offset from the point along every axis. The constant has none."""


def stencil(reach: int, axes: int) -> list[Offset]:
    return list(product(range(-reach, reach + 1), repeat=axes))


def cross(axes: int) -> list[Term]:
    """The linear terms of the point, and then of its nearest neighbours."""
    offsets = sorted(stencil(1, axes), key=np.count_nonzero)
    return [(offset,) for offset in offsets[: 1 + 2 * axes]]


def monomials(reach: int, degree: int, axes: int) -> list[Term]:
    """Every product of 1 to `degree` neighbours. On a plane, the only cube is the point's own."""
    offsets = stencil(reach, axes)
    terms: list[Term] = []
    for order in range(1, degree + 1):
        factors = stencil(0, axes) if order == 3 and axes > 1 else offsets
        terms += combinations_with_replacement(factors, order)
    return terms


def reach_of(terms: Sequence[Term]) -> int:
    """The distance to the furthest factor along any axis, and at least 1."""
    return max(1, *(abs(step) for term in terms for offset in term for step in offset))


def surrounded(known: Array, reach: int, periodic: Sequence[bool]) -> Array:
    """Where the whole stencil is `known`, over the last axes, one for each flag in `periodic`."""
    for axis, wraps in enumerate(periodic, known.ndim - len(periodic)):
        known = np.logical_and.reduce([np.roll(known, k, axis) for k in range(-reach, reach + 1)])
        if not wraps:
            lines = np.moveaxis(known, axis, 0)
            lines[:reach] = lines[len(lines) - reach :] = False
    return known


def features(states: Array, rows: Array, terms: Sequence[Term]) -> Array:
    """Shape (rows, terms), for flat indices of interior points in states (time, *space)."""
    flat = states.ravel()
    strides = np.cumprod((1, *states.shape[:1:-1]))[::-1]
    offsets = {offset for term in terms for offset in term}
    neighbours = {offset: flat[rows + strides @ offset] for offset in offsets}
    columns = np.ones((len(terms), len(rows)))
    for column, term in zip(columns, terms):
        for offset in term:
            column *= neighbours[offset]
    return columns.T


def usable_rows(known: Array, reach: int, most: int) -> Array:
    """Flat indices, in order, of at most `most` values whose whole stencil is `known`."""
    rows = np.flatnonzero(surrounded(known, reach, (False,) * (known.ndim - 1)))
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
