"""The simulators beside plain NumPy: python -m benchmarks.models"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.fft import dstn, idstn

from benchmarks.timing import report, seconds
from ulmda.fields import Array
from ulmda.models import Lorenz96, QuasiGeostrophic
from ulmda.models.quasi_geostrophic import FROUDE, PHYSICS

Step = Callable[[Array], Array]


def runge_kutta(tendency: Step, x: Array, dt: float) -> Array:
    k1 = tendency(x)
    k2 = tendency(x + dt / 2 * k1)
    k3 = tendency(x + dt / 2 * k2)
    return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + tendency(x + dt * k3))


def plain_lorenz96_step(states: Array) -> Array:
    def tendency(x: Array) -> Array:
        return (np.roll(x, -1, -1) - np.roll(x, 2, -1)) * np.roll(x, 1, -1) - x + 8

    return runge_kutta(tendency, states, 0.01)


def shifted(field: Array, north: int = 0, east: int = 0) -> Array:
    end = field.shape[-1] - 1
    return field[..., 1 + north : end + north, 1 + east : end + east]


def framed(inside: Array) -> Array:
    size = inside.shape[-1] + 2
    field = np.zeros((*inside.shape[:-2], size, size))
    field[..., 1:-1, 1:-1] = inside
    return field


def arakawa(a: Array, b: Array) -> Array:
    """Twelve times J(a, b) on a unit grid: the sum of its three second-order forms."""
    (ae, aw, an, as_), (be, bw, bn, bs) = (
        [shifted(f, *to) for to in ((0, 1), (0, -1), (1, 0), (-1, 0))] for f in (a, b)
    )
    (ane, anw, ase, asw), (bne, bnw, bse, bsw) = (
        [shifted(f, *to) for to in ((1, 1), (1, -1), (-1, 1), (-1, -1))] for f in (a, b)
    )
    plain = (ae - aw) * (bn - bs) - (an - as_) * (be - bw)
    of_a = ae * (bne - bse) - aw * (bnw - bsw) - an * (bne - bnw) + as_ * (bse - bsw)
    of_b = bn * (ane - anw) - bs * (ase - asw) - be * (ane - ase) + bw * (anw - asw)
    return plain + of_a + of_b


def plain_qg_step(size: int) -> Step:
    """A step of 5, by RK4 on q with scipy's sine transform."""
    dt, r, a2, a3 = PHYSICS[size]
    cells = size - 1
    y = np.arange(1, cells)[:, None] / cells
    waves = 2 * cells**2 * (np.cos(np.pi * y) - 1)
    helmholtz, wind = waves + waves.T - FROUDE, 2 * np.pi * np.sin(2 * np.pi * y)

    def laplacian(f: Array) -> Array:
        around = shifted(f, 1) + shifted(f, -1) + shifted(f, 0, 1) + shifted(f, 0, -1)
        return framed((around - 4 * shifted(f)) * cells**2)

    def invert(q: Array) -> Array:
        return framed(idstn(dstn(shifted(q), 1, axes=(-2, -1)) / helmholtz, 1, axes=(-2, -1)))

    def tendency(q: Array) -> Array:
        psi = invert(q)
        fourth = laplacian(q + FROUDE * psi)
        friction = a2 * shifted(fourth) - a3 * shifted(laplacian(fourth))
        beta = (shifted(psi, 0, 1) - shifted(psi, 0, -1)) * (cells / 2)
        return framed(friction - beta - r * cells**2 / 12 * arakawa(psi, q) - wind)

    def step(psi: Array) -> Array:
        q = laplacian(psi) - FROUDE * psi
        for _ in range(round(5 / dt)):
            q = runge_kutta(tendency, q, dt)
        return invert(q)

    return step


def main() -> None:
    rng = np.random.default_rng(0)
    for name, model, members, plain in (
        ("QG, 129 points a side", QuasiGeostrophic(129), 1, plain_qg_step(129)),
        ("QG, 33 points a side, 100 members", QuasiGeostrophic(33), 100, plain_qg_step(33)),
        ("Lorenz 96, 40 variables, 100 members", Lorenz96(), 100, plain_lorenz96_step),
    ):
        states = np.array([model.initial(rng) for _ in range(members)])
        for _ in range(500):
            states = model.step(states)
        ours, theirs = seconds(partial(model.step, states), partial(plain, states), repeats=30)
        report(name, ours, "plain NumPy", theirs)


if __name__ == "__main__":
    main()
