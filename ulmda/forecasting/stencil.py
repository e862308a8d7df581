"""One ULM regression a lead, for all points at once, on a point's past and its neighbours'."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ulmda.fields import Array, Block, Grid
from ulmda.forecasting.averages import Past
from ulmda.forecasting.leads import LADDER, columns, pairs

HALO = 4
_SHARED = [0, 2, 3]  # the averages that neighbours contribute
_STATIONS = 6
_ROWS, _FOLDS = 2**14, 4
_PENALTIES = 10.0 ** np.arange(-12, 2.1, 0.5)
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
    table: list[Array] = [index]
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
    found = KDTree(places).query(places, range(2, _STATIONS + 2))[1]
    return np.where(found < len(places), found, np.arange(len(places))[:, None])


def regressors(past: Past, table: Array) -> Array:
    """(..., columns, points): own averages, the neighbours', and local means three points away."""
    own, near = past.departures.swapaxes(-1, -2), table[1:]
    if not near.size:
        return own
    shared, fresh = own.take(_SHARED, axis=-2), past.freshness[..., None, :]

    def seen_from_here(field: Array, others: Array) -> Array:
        differences = field.take(others, axis=-1)
        differences -= shared[..., None, :]
        differences *= fresh.take(others, axis=-1)
        return differences

    close = seen_from_here(shared, near)
    far = np.take_along_axis(near, np.take_along_axis(near, near, 1), 1)
    distant = seen_from_here(shared + close.sum(axis=-2) / len(table), far)
    shape = (*own.shape[:-2], -1, own.shape[-1])
    return np.concatenate([own, close.reshape(shape), distant.reshape(shape)], axis=-2)


@dataclass(frozen=True)
class Stencil:
    axes: tuple[int, ...]
    coefficients: tuple[tuple[float, ...], ...]
    """For each rung of the ladder, as far as the sample reached."""

    @classmethod
    def fit(
        cls, sample: Sequence[Block], axes: tuple[int, ...], most_rungs: int
    ) -> "Stencil | None":
        """From blocks of anomalies; None if they hold too little."""
        parts = [_cases(block, axes, _ROWS // len(sample)) for block in sample]
        folds = [[np.concatenate(field) for field in zip(*fold)] for fold in zip(*parts)]
        counts = np.sum([np.isfinite(targets).sum(axis=0) for _, targets in folds], axis=0)
        reached = np.flatnonzero(counts[:most_rungs] >= _FEWEST_ROWS)
        if not reached.size:
            return None
        fits = [
            _ridge(np.array([_products(design, targets[:, rung]) for design, targets in folds]))
            for rung in reached
        ]
        # Uneven times and regular gaps may skip a lead.
        leads = np.array(LADDER[: reached[-1] + 1])
        rungs = np.transpose([np.interp(leads, leads[reached], column) for column in zip(*fits)])
        return cls(axes, tuple(tuple(row.tolist()) for row in rungs)) if np.any(rungs) else None

    def predict(self, past: Past, table: Array) -> Array:
        """Departures (rungs, points) from the mean."""
        return self._matrix @ regressors(past, table)

    @cached_property
    def _matrix(self) -> Array:
        return np.array(self.coefficients)


def _products(design: Array, target: Array) -> Array:
    """Sums of products of the regressors and the target, which comes last."""
    known = np.isfinite(target)
    cases = np.column_stack([design[known], target[known]])
    return cases.T @ cases


def _ridge(sums: Array) -> Array:
    """The ULM's solution, with the penalty that best predicts each fold from the others.

    Cases overlap in time and space, so leaving out one at a time would flatter small penalties.
    """
    total = sums.sum(axis=0)
    penalties = _PENALTIES * total[:-1, :-1].diagonal().mean() + 1e-300
    rests = np.concatenate([total - sums, total[None]])
    spectra, vectors = np.linalg.eigh(rests[:, :-1, :-1])
    moments = rests[:, None, -1, :-1] @ vectors
    solutions = moments / (spectra[:, None].clip(0) + penalties[:, None]) @ vectors.swapaxes(1, 2)
    misses = np.concatenate([solutions[:-1], -np.ones((len(sums), len(penalties), 1))], axis=2)
    errors = ((misses @ sums) * misses).sum(axis=(0, 2))
    return solutions[-1, -1 - errors[::-1].argmin()]


def _cases(block: Block, axes: tuple[int, ...], count: int) -> list[tuple[Array, Array]]:
    """For each stretch of time, regressors and the departures (cases, rungs) that followed."""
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
    design = regressors(past, neighbours(block.grid, axes))[row, :, point]
    folds = np.array_split(np.argsort(rows[row], kind="stable"), _FOLDS)
    return [(design[fold], targets[fold]) for fold in folds]
