"""A grid with ghost cells round it, so that each neighbour is a fixed distance away in memory."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ulmda.fields import Array

Edge = Literal["periodic", "wall", "open"]
"""Beyond a wall the field is reflected oddly about its edge; beyond an open edge it is constant."""


class Halo(NamedTuple):
    strides: Array
    cells: Array
    """Each grid point's cell."""
    ghosts: Array
    """Rows of a ghost cell and the two cells from which it is made."""
    mixtures: Array
    """The weights of those two cells, and of the constant."""
    adjacent: Array
    """Shape (points, 2 * axes): the nearest points, or the number of points beyond an edge."""


@lru_cache(maxsize=16)
def make_halo(shape: tuple[int, ...], edges: tuple[Edge, ...], reach: int) -> Halo:
    padded = np.arange(np.prod(np.add(shape, 2 * reach))).reshape(np.add(shape, 2 * reach))
    ghosts, mixtures = [], []
    # Axis by axis, so that a corner is made from ghosts that are ready.
    for axis, (size, edge) in enumerate(zip(shape, edges)):
        lines = np.moveaxis(padded, axis, 0).reshape(size + 2 * reach, -1)
        for index in (*range(-reach, 0), *range(size, size + reach)):
            last = min(max(index, 0), size - 1)
            other = index % size if edge == "periodic" else 2 * last - index
            ghosts.append(lines[np.add([index, last, other], reach)].T)
            mixture = {"periodic": (0, 1, 0), "wall": (2, -1, 0), "open": (0, 0, 1)}[edge]
            mixtures.append(np.tile(mixture, (lines.shape[1], 1)))
    return Halo(
        np.array(padded.strides) // padded.itemsize,
        padded[tuple(slice(reach, reach + size) for size in shape)].ravel(),
        np.ascontiguousarray(np.concatenate(ghosts)),
        np.concatenate(mixtures, dtype=float),
        _adjacent(shape, edges),
    )


def _adjacent(shape: tuple[int, ...], edges: tuple[Edge, ...]) -> Array:
    points = np.arange(np.prod(shape)).reshape(shape)
    columns = []
    for axis, edge in enumerate(edges):
        for shift, end in ((1, 0), (-1, -1)):
            rolled = np.roll(points, shift, axis)
            if edge != "periodic":
                np.moveaxis(rolled, axis, 0)[end] = points.size
            columns.append(rolled.ravel())
    return np.stack(columns, axis=1)
