"""One ULM regression a lead, for all points at once, on a point's past and its neighbours'."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ulmda.fields import Array, Block, Grid
from ulmda.forecasting.averages import Past
from ulmda.forecasting.leads import LADDER, columns, pairs
from ulmda.learning.solver import NormalEquations

HALO = 4
_SHARED = [0, 2, 3]  # the averages that neighbours contribute
_STATIONS = 6
_ROWS, _JUDGES = 2**13, 512
_FEWEST_ROWS = 12


def stencil_axes(grid: Grid) -> tuple[int, ...]:
    """The two longest axes, or the one that lists stations."""
    if grid.positions is not None:
        return (len(grid.shape) - 1,) * (grid.shape[-1] > 1)
    longest = np.argsort(grid.shape, kind="stable")[::-1][:2]
    return tuple(sorted(int(axis) for axis in longest if grid.shape[axis] > 1))


def neighbours(grid: Grid, axes: tuple[int, ...]) -> Array:
    """Flat indices (1 + neighbours, points), the point itself first. It stands in past an edge."""
    index = np.arange(grid.size, dtype=np.int32).reshape(grid.shape)
    table = [index]
    if axes and grid.positions is not None:
        table += [index[..., nearest] for nearest in _nearest(grid.positions).T]
    else:
        for offsets in filter(any, product((-1, 0, 1), repeat=len(axes))):
            table.append(index)
            for axis, offset in zip(axes, offsets):
                places, periodic = np.arange(grid.shape[axis]) + offset, grid.periodic[axis]
                table[-1] = table[-1].take(places, axis, mode="wrap" if periodic else "clip")
    return columns(np.array(table))


def _nearest(positions: Array) -> Array:
    from scipy.spatial import KDTree

    places = np.nan_to_num(positions)
    found = KDTree(places).query(places, _STATIONS + 1)[1][:, 1:]
    return np.where(found < len(places), found, np.arange(len(places))[:, None])


def regressors(past: Past, table: Array) -> Array:
    """(..., points, columns): own averages, the neighbours', and local means three points away."""
    own, near = past.departures, table[1:].T
    if not near.size:
        return own
    shared, fresh = own[..., _SHARED], past.freshness[..., None]
    here = shared[..., None, :]
    differences = (shared.take(near, axis=-2) - here) * fresh.take(near, axis=-2)
    local_means = shared + differences.sum(axis=-2) / len(table)
    direction = np.arange(near.shape[1])
    far = near[near[near, direction], direction]
    distant = (local_means.take(far, axis=-2) - here) * fresh.take(far, axis=-2)
    parts = (part.reshape(*own.shape[:-1], -1) for part in (own, differences, distant))
    return np.concatenate(list(parts), axis=-1)


@dataclass(frozen=True)
class Stencil:
    axes: tuple[int, ...]
    coefficients: tuple[tuple[float, ...], ...]
    """For each rung of the ladder, as far as the sample reached."""

    @classmethod
    def fit(cls, sample: Sequence[Block], axes: tuple[int, ...]) -> "Stencil | None":
        """From blocks of anomalies; None if they hold too little."""
        parts = [_cases(block, axes, _ROWS // len(sample)) for block in sample]
        design, targets = (np.concatenate(part) for part in zip(*parts))
        # The solver adds a bias. With every other case mirrored, it finds none to carry on.
        design[::2] *= -1
        targets[::2] *= -1
        rungs: list[tuple[float, ...]] = []
        for target in targets.T:
            known = np.isfinite(target)
            if known.sum() >= _FEWEST_ROWS:
                rungs.append(_solve(design[known], target[known]))
            elif np.isfinite(targets[:, len(rungs) + 1 :]).any():
                rungs.append(rungs[-1] if rungs else (0.0,) * design.shape[1])
            else:
                break
        return cls(axes, tuple(rungs)) if np.any(rungs) else None

    def predict(self, past: Past, table: Array) -> Array:
        """Departures (rungs, points) from the mean."""
        return self._matrix @ regressors(past, table).T

    @cached_property
    def _matrix(self) -> Array:
        return np.array(self.coefficients)


def _solve(design: Array, target: Array) -> tuple[float, ...]:
    equations, weights = NormalEquations(), np.ones(len(target))
    equations.add(design, target, weights)
    some = slice(None, None, max(1, len(target) // _JUDGES))
    return tuple(equations.solve(None, design[some], target[some], weights[some]).alpha.tolist())


def _cases(block: Block, axes: tuple[int, ...], count: int) -> tuple[Array, Array]:
    """Regressors (cases, columns), and the departures (cases, rungs) that followed, or NaN."""
    times, values = block.times, columns(block.values)
    rng = np.random.default_rng(0)
    # The first rows have hardly any past.
    rows = rng.permutation(np.arange(min(len(times) // 8, 24), len(times)))
    rows = rows[: max(count // block.grid.size, 64)]
    past = Past(Past.trace(times, values).channels[rows])
    row, point = np.nonzero(np.isfinite(values[rows]))
    some = rng.permutation(len(row))[:count]
    row, point = row[some], point[some]
    targets = np.full((len(row), len(LADDER)), np.nan)
    for rung, lead in enumerate(LADDER):
        if 2 * lead <= np.ptp(times):
            ahead = np.zeros(len(times), int)
            np.put(ahead, *pairs(times, lead))
            later = ahead[rows[row]]
            targets[:, rung] = np.where(later, values[later, point] - past.mean[row, point], np.nan)
    return regressors(past, neighbours(block.grid, axes))[row, point].astype(float), targets
