"""Which observations reach which points, and how strongly."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ulmda.fields import Array, compact_shape

LANES = 32
"""Points analysed side by side, as one patch."""
CUTOFF = 1e-3
"""Weaker weights are dropped."""


def gaspari_cohn(distances: Array, radius: float) -> Array:
    """The fifth-order taper with half-width `radius`: 1 at no distance, 0 from twice the radius."""
    r = np.minimum(np.abs(distances), 2 * radius) / radius
    near = 1 + r**2 * (-5 / 3 + r * (5 / 8 + r * (1 / 2 - r / 4)))
    far = (2 - r) ** 4 * (r**2 + 2 * r - 1 / 2) / (12 * np.maximum(r, 1))
    weights = np.where(r <= 1, near, far)
    return np.where(weights > CUTOFF, weights, 0.0)


@dataclass(frozen=True)
class Localisation:
    """A grid cut into equal patches. Flat indices are -1 beyond its edges."""

    points: Array
    """Shape (patches, LANES)."""
    neighbours: Array
    """Shape (patches, reach): the points whose observations reach each patch."""
    taper: Array
    """Shape (reach, LANES): what multiplies the precision of a neighbour's observation."""
    shape: tuple[int, ...]
    periodic: tuple[bool, ...]
    radius: float

    def opening(self, analyses: int) -> "Localisation":
        """Narrower at first, while the errors have more directions than the ensemble can span."""
        radius = float(2 ** int(math.log2(1 + analyses / 2)))
        return localise(self.shape, self.periodic, radius) if radius < self.radius else self


@lru_cache(maxsize=8)
def localise(shape: tuple[int, ...], periodic: tuple[bool, ...], radius: float) -> Localisation:
    """Gaspari-Cohn localisation by Euclidean distance in grid steps."""
    shape, periodic = shape or (1,), periodic or (False,)
    sizes, wraps = np.array(shape), np.array(periodic)
    sides = np.array(compact_shape(shape, LANES))
    reach = int(min(2 * radius, max(shape)))
    # Round a periodic axis, each observation counts once, by the shorter way.
    before = np.minimum(reach, np.where(wraps, (sizes - 1) // 2, sizes - 1))
    after = np.minimum(reach, np.where(wraps, sizes // 2, sizes - 1))
    inside, around = _cells(sides), _cells(before + sides + after) - before
    offsets = around[:, None] - inside
    taper = gaspari_cohn(np.linalg.norm(offsets, axis=-1), radius)
    taper *= ((-before <= offsets) & (offsets <= after)).all(axis=-1)
    reached = taper.any(axis=1)
    corners = (_cells(-(-sizes // sides)) * sides)[:, None]
    spare = ((0, 0), (0, LANES - len(inside)))
    return Localisation(
        np.pad(_flat(corners + inside, sizes, np.zeros_like(wraps)), spare, constant_values=-1),
        _flat(corners + around[reached], sizes, wraps),
        np.pad(taper[reached], spare),
        shape,
        periodic,
        radius,
    )


def radius_for(observations: float, shape: tuple[int, ...], share: float = 1.0) -> float:
    """The half-width whose weights add up to `observations`, with `share` of the grid observed."""
    radii = np.geomspace(0.5, max(shape, default=1), 64)
    totals = np.full_like(radii, share)
    for size in shape:
        totals *= np.clip(1.41 * radii, 1, size)  # The taper's integral is 1.41 half-widths.
    return float(radii[min(int(np.searchsorted(totals, observations)), len(radii) - 1)])


def working_values(shape: tuple[int, ...], radius: float, members: int) -> int:
    """About how many numbers `localise` and a local analysis hold at once."""
    sides = compact_shape(shape, LANES)
    patches = math.prod(-(-size // side) for size, side in zip(shape, sides))
    reach = math.prod(side + int(min(4 * radius, 2 * size)) for size, side in zip(shape, sides))
    return reach * ((len(shape) + 3) * (patches + 2 * LANES) + 2 * min(members, 128) ** 2)


def _cells(sides: Array) -> Array:
    return np.ascontiguousarray(np.indices(tuple(sides)).reshape(len(sides), -1).T)


def _flat(cells: Array, sizes: Array, wraps: Array) -> Array:
    index = np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), tuple(sizes), mode="wrap")
    return np.where((wraps | ((cells >= 0) & (cells < sizes))).all(axis=-1), index, -1)
