"""The 1.5-layer quasi-geostrophic double gyre of Sakov and Oke (2008), on the unit square.

q = ∇²ψ − Fψ
∂q/∂t = −ψₓ − r J(ψ, q) + A₂ ∇⁴ψ − A₃ ∇⁶ψ − 2π sin(2πy)
"""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from ulmda.compiling import compiling
from ulmda.fields import Array
from ulmda.models.simulator import REORDER, Interval, Simulator, substeps

FROUDE = 1600.0
# For each size: the longest RK4 step, r, A₂ and A₃.
PHYSICS = {
    33: (5.0, 4e-5, 2e-7, 4e-11),
    65: (2.5, 1e-5, 0.0, 2e-11),
    129: (1.25, 1e-5, 0.0, 2e-12),
}
# The deformation radius slows vorticity waves, so RK4 holds well beyond the usual limit.
COURANT_LIMIT = 6.0
MOST_SPLITS = 8

Factors = tuple[float, float, float, float]


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class QuasiGeostrophic(Simulator):
    """The state is the stream function psi[y, x], which is zero on the edges."""

    size: Literal[33, 65, 129] = 33
    dt: Interval = 5.0

    dims = ("y", "x")
    periodic = (False, False)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size, self.size)

    def initial(self, rng: np.random.Generator) -> Array:
        """A weak random flow, which breaks the symmetry of the two gyres."""
        waves = np.sin(np.pi * np.outer(np.linspace(0, 1, self.size)[1:-1], np.arange(1, 7)))
        return np.pad(0.1 * waves @ rng.standard_normal((6, 6)) @ waves.T, 1)

    def _advance(self, rows: Array) -> None:
        count = substeps(self.dt, PHYSICS[self.size][0])
        _runge_kutta(rows, self.size, self.dt / count, count, *_operators(self.size))


class Operators(NamedTuple):
    """Constants for flattened fields. The inversion treats even and odd halves in x apart."""

    factors: Factors
    """Of the differences that stand for ψₓ, J, ∇⁴ψ and ∇⁶ψ."""
    inside: Array
    wind: Array
    to_modes: Array
    """(parity, x, mode)"""
    from_modes: Array
    """(parity, mode, x)"""
    pivots: Array
    """(parity, y, mode): the reciprocal pivots of each mode's tridiagonal system along y."""


@cache
def _operators(size: int) -> Operators:
    _, r, a2, a3 = PHYSICS[size]
    cells, half = size - 1, size // 2
    modes = np.arange(1, size).reshape(half, 2).T  # the last one is zero at every grid point
    sines = np.sin(np.pi * modes[:, :, None] * np.arange(1, half + 1) / cells)
    to_modes = sines.transpose(0, 2, 1) * 2 / cells**3
    to_modes[:, -1] /= 2  # folding counts the middle column twice
    diagonal = 2 * np.cos(np.pi * modes / cells) - 4 - FROUDE / cells**2
    pivots = np.zeros((2, size, half))
    for y in range(1, cells):
        pivots[:, y] = 1 / (diagonal - pivots[:, y - 1])
    return Operators(
        (cells / 2, r * cells**4 / 12, a2 * cells**4, a3 * cells**6),
        np.pad(np.ones((size - 2, size - 2)), 1).ravel(),
        np.repeat(2 * np.pi * np.sin(np.linspace(0, 2 * np.pi, size)), size),
        np.ascontiguousarray(to_modes),
        np.ascontiguousarray(sines),
        pivots,
    )


@compiling(fastmath=REORDER)
def _laplacian(field: Array, size: int, inside: Array, out: Array) -> None:
    """Five-point differences, not divided by the spacing."""
    # Unsigned indices spare the check for negative ones, which keeps loops from vectorising.
    one, row = np.uint64(1), np.uint64(size)
    for i in range(row + one, row * row - row - one):
        around = field[i - one] + field[i + one] + field[i - row] + field[i + row]
        out[i] = inside[i] * (around - 4 * field[i])


@compiling(fastmath=REORDER)
def _tendency(
    psi: Array, zeta: Array, curl: Array, size: int, factors: Factors, wind: Array, out: Array
) -> None:
    """∂q/∂t inside the basin, with Arakawa's J(ψ, ∇²ψ), which equals J(ψ, q)."""
    beta, advection, viscosity, hyperviscosity = factors
    one, row = np.uint64(1), np.uint64(size)
    for i in range(row + one, row * row - row - one):
        e, w, n, s = i + one, i - one, i + row, i - row
        ne, nw, se, sw = n + one, n - one, s + one, s - one
        jacobian = (
            zeta[e] * (psi[s] + psi[se] - psi[n] - psi[ne])
            + zeta[w] * (psi[n] + psi[nw] - psi[s] - psi[sw])
            + zeta[n] * (psi[e] + psi[ne] - psi[w] - psi[nw])
            + zeta[s] * (psi[w] + psi[sw] - psi[e] - psi[se])
            + zeta[ne] * (psi[e] - psi[n])
            + zeta[nw] * (psi[n] - psi[w])
            + zeta[se] * (psi[s] - psi[e])
            + zeta[sw] * (psi[w] - psi[s])
        )
        sixth = curl[e] + curl[w] + curl[n] + curl[s] - 4 * curl[i]
        friction = viscosity * curl[i] - hyperviscosity * sixth
        out[i] = friction - beta * (psi[e] - psi[w]) - advection * jacobian - wind[i]


@compiling(fastmath=REORDER)
def _invert(
    field: Array, size: int, to_modes: Array, from_modes: Array, pivots: Array, work: Array
) -> None:
    """Replace `field` by (∇² − F)⁻¹ of it: a sine transform along x, elimination along y."""
    one, row, half = np.uint64(1), np.uint64(size), np.uint64(size // 2)
    even, odd, modes = work[0], work[1], work[2]
    for y in range(one, row - one):
        left, right = y * row + one, y * row + row - one - one
        for x in range(half):
            even[y, x] = field[left + x] + field[right - x]
            odd[y, x] = field[left + x] - field[right - x]
    for parity in range(2):
        np.dot(work[parity], to_modes[parity], modes)
        pivot = pivots[parity]
        for y in range(one, row - one):
            for k in range(half):
                modes[y, k] = (modes[y, k] - modes[y - one, k]) * pivot[y, k]
        for back in range(one + one, row - one):
            at = row - one - back
            for k in range(half):
                modes[at, k] -= pivot[at, k] * modes[at + one, k]
        np.dot(modes, from_modes[parity], work[parity])
    for y in range(one, row - one):
        left, right = y * row + one, y * row + row - one - one
        field[left - one] = field[right + one] = 0.0
        for x in range(half):
            field[left + x] = even[y, x] + odd[y, x]
        for x in range(half):
            field[right - x] = even[y, x] - odd[y, x]


@compiling(fastmath=REORDER)
def _splits(psi: Array, size: int, scale: float) -> int:
    """Into how many parts a step must be cut for the fastest flow, whose bursts break RK4."""
    one, row = np.uint64(1), np.uint64(size)
    for parts in range(1, MOST_SPLITS):
        too_fast = 0
        for i in range(row + one, row * row - row - one):
            speed = abs(psi[i + one] - psi[i - one]) + abs(psi[i + row] - psi[i - row])
            too_fast += speed * scale > parts * COURANT_LIMIT
        if not too_fast:
            return parts
    return MOST_SPLITS


@compiling(fastmath=REORDER)
def _runge_kutta(
    rows: Array,
    size: int,
    dt: float,
    count: int,
    factors: Factors,
    inside: Array,
    wind: Array,
    to_modes: Array,
    from_modes: Array,
    pivots: Array,
) -> None:
    """RK4 on ψ, which is RK4 on q since the two are linearly related."""
    points = size * size
    fields = np.zeros((5, points))
    stage, zeta, curl, slope, total = fields[0], fields[1], fields[2], fields[3], fields[4]
    work = np.zeros((3, size, size // 2))
    courant = dt * 6 * factors[1] / (size - 1) ** 2
    for member in range(len(rows)):
        psi = rows[member]
        for i in range(points):
            stage[i] = total[i] = psi[i] = psi[i] * inside[i]
        for _ in range(count):
            parts = _splits(psi, size, courant)
            for _ in range(parts):
                for reach, weight in ((0.5, 1 / 6), (0.5, 1 / 3), (1.0, 1 / 3), (0.0, 1 / 6)):
                    _laplacian(stage, size, inside, zeta)
                    _laplacian(zeta, size, inside, curl)
                    _tendency(stage, zeta, curl, size, factors, wind, slope)
                    _invert(slope, size, to_modes, from_modes, pivots, work)
                    ahead, share = reach * dt / parts, weight * dt / parts
                    for i in range(points):
                        stage[i] = psi[i] + ahead * slope[i]
                        total[i] += share * slope[i]
                for i in range(points):
                    stage[i] = psi[i] = total[i]
