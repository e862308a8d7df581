"""A cheap sign that a field obeys a local, nonlinear equation."""

import numpy as np

from ulmda.dynamics.terms import features, monomials, usable_rows
from ulmda.fields import Array
from ulmda.learning.solver import solve

WIDTHS = (2, 4, 12)
"""Half-widths, in steps, of the triangular windows that stand in for a smoother."""
ROWS = 3000


def nonlinear_gain(values: Array) -> float:
    """The share of the tendency, unexplained by linear terms, that products of neighbours explain.

    It is learned on the first half of values (time, *space), and measured on the second.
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
    axes = states.ndim - 1
    reach = 2 if axes == 1 else 1
    middles, changes = (states[2:] + states[:-2]) / 2, states[2:] - states[:-2]
    rows = usable_rows(np.isfinite(middles), reach, ROWS)
    half = len(rows) // 2
    if half < ROWS // 10:
        return 0.0
    columns, targets = features(middles, rows, monomials(reach, 2, axes)), changes.ravel()[rows]
    errors = []
    for count in (len(monomials(reach, 1, axes)), columns.shape[1]):
        fit = solve(columns[:half, :count], targets[:half], C=1e4)
        errors.append(np.mean(np.square(fit.predict(columns[half:, :count]) - targets[half:])))
    return float(1 - errors[1] / errors[0]) if errors[0] > 0 else 0.0
