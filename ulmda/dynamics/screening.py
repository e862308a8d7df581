"""A cheap sign that a field obeys a local, nonlinear equation."""

import numpy as np

from ulmda.dynamics.terms import features, monomials, usable_rows
from ulmda.fields import Array
from ulmda.learning.solver import solve

WIDTHS = (2, 4, 12)
"""Half-widths, in steps, of the triangular windows that stand in for a smoother."""
REACH, ROWS = 2, 3000


def nonlinear_gain(values: Array) -> float:
    """The share of the tendency, unexplained by linear terms, that products of neighbours explain.

    It is learned on some stretches of values (time, *space), and measured on the others.
    """
    seen = np.isfinite(values)
    if not seen.any() or not np.ptp(values[seen]):
        return 0.0
    centred = np.where(seen, values - values[seen].mean(dtype=float), 0.0)
    centred /= np.abs(centred).max()
    gains = []
    for width in WIDTHS:
        counts = _triangular_sums(seen, width)
        gains.append(_gain(_triangular_sums(centred, width) / np.where(counts, counts, np.nan)))
    return max(gains)


def _triangular_sums(values: Array, width: int) -> Array:
    for _ in range(2):
        totals = np.cumsum(values, axis=0)
        values = totals[width:] - totals[:-width]
    return values


def _gain(states: Array) -> float:
    middles, changes = (states[2:] + states[:-2]) / 2, states[2:] - states[:-2]
    rows = usable_rows(np.isfinite(middles), REACH, ROWS)
    if len(rows) < ROWS // 5:
        return 0.0
    linear = features(middles, rows, monomials(REACH, 1, states.ndim - 1))
    factors = linear if states.ndim == 2 else _derivatives(linear)
    first, second = np.triu_indices(factors.shape[1])
    both = np.hstack([linear, factors[:, first] * factors[:, second]])
    targets, fitted = changes.ravel()[rows], np.arange(len(rows)) * 8 // len(rows) % 2 == 0
    errors = []
    for columns in (linear, both):
        fit = solve(columns[fitted], targets[fitted], C=1e4)
        errors.append(np.mean(np.square(fit.predict(columns[~fitted]) - targets[~fitted])))
    return float(1 - errors[1] / errors[0]) if errors[0] > 0 else 0.0


def _derivatives(neighbours: Array) -> Array:
    """The value, the Laplacian and their slopes: 5 by 5 neighbours have too many products."""
    u = neighbours.reshape(-1, 5, 5)
    inner = u[:, 1:-1, 1:-1]
    laplacian = u[:, :-2, 1:-1] + u[:, 2:, 1:-1] + u[:, 1:-1, :-2] + u[:, 1:-1, 2:] - 4 * inner
    columns = []
    for field in (inner, laplacian):
        across, along = field[:, 2] - field[:, 0], field[:, :, 2] - field[:, :, 0]
        columns += [field[:, 1, 1], across @ (0.25, 0.5, 0.25), along @ (0.25, 0.5, 0.25)]
    return np.stack(columns, axis=1)
