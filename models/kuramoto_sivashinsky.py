"""Kuramoto-Sivashinsky: ∂u/∂t = −u uₓ − uₓₓ − uₓₓₓₓ, on a ring."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from ulmda.fields import Array
from ulmda.models.simulator import Interval, Simulator, substeps

LONGEST_STEP = 0.25
SPACING = 22 / 32


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class KuramotoSivashinsky(Simulator):
    """Spectral in space, exponential RK4 in time. The ring is 22 long for every 32 points."""

    size: Annotated[int, Field(ge=8)] = 128
    length: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    dt: Interval = 0.25

    dims = ("x",)
    periodic = (True,)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def initial(self, rng: np.random.Generator) -> Array:
        state = rng.standard_normal(self.size)
        return state - state.mean()  # the mean is conserved, and would carry the pattern along

    def _advance(self, rows: Array) -> None:
        count = substeps(self.dt, LONGEST_STEP)
        length = self.length or SPACING * self.size
        derivative, half, gain, first, middle, last = _factors(self.size, length, self.dt / count)

        def advection(modes: Array) -> Array:
            return -0.5 * derivative * np.fft.rfft(np.fft.irfft(modes, self.size) ** 2)

        with np.errstate(over="ignore", invalid="ignore"):
            u = np.fft.rfft(rows)
            for _ in range(count):
                at_u, decayed = advection(u), half * u
                a = decayed + gain * at_u
                at_a = advection(a)
                at_b = advection(decayed + gain * at_a)
                at_c = advection(half * a + gain * (2 * at_b - at_u))
                u = half * decayed + first * at_u + middle * (at_a + at_b) + last * at_c
            rows[:] = np.fft.irfft(u, self.size)


@lru_cache(maxsize=8)
def _factors(size: int, length: float, dt: float) -> tuple[Array, ...]:
    """The derivative, the decay over half a step, and the four weights of ETDRK4."""
    waves = 2 * np.pi * np.fft.rfftfreq(size, length / size)
    growth = dt * (waves**2 - waves**4)
    # The weights cancel badly near zero, so each is averaged over a circle around its argument.
    z = growth[:, None] + np.exp(1j * np.pi * (np.arange(32) + 0.5) / 32)
    weights = (
        (np.exp(z / 2) - 1) / z,
        (np.exp(z) * (4 - 3 * z + z**2) - 4 - z) / z**3,
        2 * (np.exp(z) * (z - 2) + 2 + z) / z**3,
        (np.exp(z) * (4 - z) - 4 - 3 * z - z**2) / z**3,
    )
    derivative = 1j * np.where(2 * np.arange(len(waves)) == size, 0, waves)
    return derivative, np.exp(growth / 2), *(dt * weight.mean(1).real for weight in weights)
