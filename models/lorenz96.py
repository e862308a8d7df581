"""Lorenz 96: dx[i]/dt = (x[i+1] − x[i−2]) x[i−1] − x[i] + forcing, on a ring."""

from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from ulmda.compiling import compiling
from ulmda.fields import Array
from ulmda.models.simulator import Finite, Interval, Simulator, substeps

LONGEST_STEP = 0.05


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Lorenz96(Simulator):
    """Stepped by RK4; a `dt` above 0.05 is taken in equal parts."""

    size: Annotated[int, Field(ge=4)] = 40
    forcing: Finite = 8.0
    dt: Interval = 0.01

    dims = ("x",)
    periodic = (True,)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def initial(self, rng: np.random.Generator) -> Array:
        return self.forcing / 4 + rng.standard_normal(self.size)

    def _advance(self, rows: Array) -> None:
        count = substeps(self.dt, LONGEST_STEP)
        _runge_kutta(rows, self.forcing, self.dt / count, count)


@compiling()
def _runge_kutta(rows: Array, forcing: float, dt: float, count: int) -> None:
    size = rows.shape[1]
    # x[i] lies at ring[i + 2], between copies of the ends, so the loops need no modulo.
    ring, slope, total = np.empty(size + 3), np.empty(size), np.empty(size)
    for member in range(len(rows)):
        state = rows[member]
        for _ in range(count):
            for i in range(size):
                ring[i + 2] = total[i] = state[i]
            for reach, weight in ((0.5, 1 / 6), (0.5, 1 / 3), (1.0, 1 / 3), (0.0, 1 / 6)):
                ring[0], ring[1], ring[size + 2] = ring[size], ring[size + 1], ring[2]
                for i in range(size):
                    slope[i] = dt * ((ring[i + 3] - ring[i]) * ring[i + 1] - ring[i + 2] + forcing)
                for i in range(size):
                    ring[i + 2] = state[i] + reach * slope[i]
                    total[i] += weight * slope[i]
            for i in range(size):
                state[i] = total[i]
