"""Bringing a block to zero mean and unit variance, which single precision needs."""

from typing import NamedTuple

import numpy as np

from ulmda.fields import Array

CONTRAST = 6.0
"""Slices of an axis get scales of their own if their changes differ in size by this factor."""
MOST_SLICES = 64
"""Longer axes are taken to be horizontal, where scales of their own would add stripes."""
FEWEST_CHANGES = 20


class Standard(NamedTuple):
    values: Array
    """Single precision, zero in gaps."""
    centre: Array
    scale: Array
    """Both broadcast to the grid."""


def standardise(values: Array, seen: Array, by_slice: bool) -> Standard:
    """`by_slice` keeps small levels, as of humidity aloft, from drowning in the large ones."""
    largest = float(np.abs(values[seen]).max()) or 1.0
    field = np.divide(values, largest, out=np.zeros(values.shape), where=seen, dtype=float)
    scale = _slice_scales(field, seen) if by_slice else np.ones([1] * (values.ndim - 1))
    pooled = (0, *(axis + 1 for axis, size in enumerate(scale.shape) if size == 1))
    counts = np.maximum(seen.sum(axis=pooled), 1)
    centre = (field.sum(axis=pooled) / counts).reshape(scale.shape)
    field -= centre
    field *= seen
    field /= scale
    spread = float(np.sqrt(np.vdot(field, field) / np.count_nonzero(seen))) or 1.0
    standard = (field / spread).astype(np.float32)
    return Standard(standard, centre * largest, scale * (spread * largest))


def _slice_scales(field: Array, seen: Array) -> Array:
    """The size of the changes in time, along the axis on which it varies most, if it does."""
    pairs = seen[1:] & seen[:-1]
    squares, counts = np.sum(np.diff(field, axis=0) ** 2, axis=0, where=pairs), pairs.sum(axis=0)
    scales, contrast = np.ones([1] * squares.ndim), CONTRAST
    for axis in np.flatnonzero(np.array(squares.shape) <= MOST_SLICES).tolist():
        others = tuple(set(range(squares.ndim)) - {axis})
        total, count = (np.sum(x, axis=others, keepdims=True) for x in (squares, counts))
        known = np.flatnonzero((count >= FEWEST_CHANGES) & (total > 0))
        sizes = np.sqrt(total.take(known) / count.take(known))
        if known.size and sizes.max() > contrast * sizes.min():
            contrast = sizes.max() / sizes.min()
            scales = np.interp(np.arange(total.size), known, sizes).reshape(total.shape)
    return scales
