"""Compiled Runge-Kutta steps of (1 − c∇²) du/dt = gain × polynomial + forcing.

Arrays are (cells, members), so each term is one long loop over shifted copies of the state.
"""

import math

import numpy as np
from numba import uint64

from ulmda.compiling import compiled
from ulmda.fields import Array

TABLEAUS = {
    1: ((0.0, 1.0),),
    2: ((0.5, 0.0), (0.0, 1.0)),
    4: ((0.5, 1 / 6), (0.5, 1 / 3), (1.0, 1 / 3), (0.0, 1 / 6)),
}
"""For each stage, how far its slope leads to the next stage, and its weight in the step."""
BLOCK = 512
"""Values that take every term in turn, while they are in the fastest cache."""
TOLERANCE = 1e-3
"""Of the solution of (1 − c∇²), relative."""


def relaxations(implicit: float, axes: int) -> Array:
    """Chebyshev's step lengths for Richardson's iteration on 1 − c∇²."""
    if not implicit:
        return np.empty(0)
    top = 1 + 4 * axes * implicit
    count = math.ceil(math.acosh(1 / TOLERANCE) / math.acosh((top + 1) / (top - 1)))
    return 2 / (top + 1 + (top - 1) * np.cos(np.pi * (np.arange(count) + 0.5) / count))


@compiled
def runge_kutta(
    state: Array,
    cells: Array,
    ghosts: Array,
    mixtures: Array,
    adjacent: Array,
    shifts: Array,
    coefficients: Array,
    gain: Array,
    forcing: Array,
    implicit: float,
    relaxation: Array,
    stages: Array,
    limits: Array,
) -> None:
    """Step (points, members) in place, through stages already scaled by the step's length.

    A row of `shifts` holds a term's degree, then the distance in cells to each factor.
    """
    points, members = state.shape
    padded = np.zeros((cells[0] + cells[-1] + 1, members))
    sums = np.empty(padded.shape)
    slope, total = np.empty(state.shape), state.copy()
    low, high = limits[0], limits[1]
    for p in range(points):
        for m in range(members):
            padded[cells[p], m] = min(max(state[p, m], low), high)
    for stage in range(len(stages)):
        for g in range(len(ghosts)):
            ghost, last, other = ghosts[g, 0], ghosts[g, 1], ghosts[g, 2]
            a, b, constant = mixtures[g, 0], mixtures[g, 1], mixtures[g, 2]
            for m in range(members):
                padded[ghost, m] = a * padded[last, m] + b * padded[other, m] + constant
        _polynomial(padded, sums, cells[0], cells[-1] + 1, shifts, coefficients)
        for p in range(points):
            cell, factor, constant = cells[p], gain[p], forcing[p]
            for m in range(members):
                slope[p, m] = factor * sums[cell, m] + constant
        if implicit:
            _solve_implicit(slope, adjacent, gain, implicit, relaxation)
        ahead, weight = stages[stage, 0], stages[stage, 1]
        for p in range(points):
            cell = cells[p]
            for m in range(members):
                total[p, m] += weight * slope[p, m]
            if ahead:
                for m in range(members):
                    padded[cell, m] = min(max(state[p, m] + ahead * slope[p, m], low), high)
            else:
                for m in range(members):
                    value = min(max(total[p, m], low), high)
                    padded[cell, m] = state[p, m] = total[p, m] = value


@compiled
def _polynomial(
    padded: Array, sums: Array, first: int, stop: int, shifts: Array, coefficients: Array
) -> None:
    members = padded.shape[1]
    u, out = padded.reshape(-1), sums.reshape(-1)
    for start in range(first * members, stop * members, BLOCK):
        # Unsigned indices need no check for counting from the end, so the loops vectorise.
        at, count = uint64(start), uint64(min(BLOCK, stop * members - start))
        for j in range(count):
            out[at + j] = 0.0
        for k in range(len(coefficients)):
            c, degree = coefficients[k], shifts[k, 0]
            x = uint64(start + shifts[k, 1] * members)
            y = uint64(start + shifts[k, 2] * members)
            z = uint64(start + shifts[k, 3] * members)
            if degree == 1:
                for j in range(count):
                    out[at + j] += c * u[x + j]
            elif degree == 2:
                for j in range(count):
                    out[at + j] += c * u[x + j] * u[y + j]
            else:
                for j in range(count):
                    out[at + j] += c * u[x + j] * u[y + j] * u[z + j]


@compiled
def _solve_implicit(
    slope: Array, adjacent: Array, gain: Array, c: float, relaxation: Array
) -> None:
    """Replace `slope` by the solution of (1 − c∇²) x = slope, with x = 0 where the gain is."""
    points, members = slope.shape
    x, new = np.zeros((points + 1, members)), np.zeros((points + 1, members))
    for step in relaxation:
        kept = 1 - step * (1 + c * adjacent.shape[1])
        for p in range(points):
            if gain[p]:
                for m in range(members):
                    new[p, m] = kept * x[p, m] + step * slope[p, m]
                for side in range(0, adjacent.shape[1], 2):
                    before, after = adjacent[p, side], adjacent[p, side + 1]
                    for m in range(members):
                        new[p, m] += step * c * (x[before, m] + x[after, m])
        x, new = new, x
    for p in range(points):
        for m in range(members):
            slope[p, m] = x[p, m]
