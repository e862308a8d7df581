"""The two-scale Lorenz 96 model, whose fast variables are hidden from the observer.

dx[k]/dt = (x[k+1] − x[k−2]) x[k−1] − x[k] + forcing − (h c / b) Σ y[j in k]
dy[j]/dt = c b (y[j−1] − y[j+2]) y[j+1] − c y[j] + (h c / b) x[k of j]
"""

from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from ulmda.compiling import compiling
from ulmda.fields import Array
from ulmda.models.simulator import Finite, Interval, Simulator, substeps

Ratio = Annotated[float, Field(gt=0, le=1000)]


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class TwoScaleLorenz96(Simulator):
    """A state is (size, 1 + fast): each slow variable, then its fast ones."""

    size: Annotated[int, Field(ge=4)] = 36
    fast: Annotated[int, Field(ge=1)] = 10
    forcing: Finite = 10.0
    coupling: Finite = 1.0
    """h"""
    time_ratio: Ratio = 10.0
    """c"""
    amplitude_ratio: Ratio = 10.0
    """b"""
    dt: Interval = 0.05

    dims = ("x", "scale")
    periodic = (True, False)
    visible = (("scale", 0),)
    """Twin experiments observe and score this index of this axis alone."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size, 1 + self.fast)

    def initial(self, rng: np.random.Generator) -> Array:
        state = rng.standard_normal(self.shape)
        state[:, 0] += self.forcing / 4
        state[:, 1:] /= self.amplitude_ratio
        return state

    def _advance(self, rows: Array) -> None:
        speed = max(self.time_ratio, 1.0) * max(abs(self.forcing) / 10, 1.0)
        count = substeps(self.dt, 0.05 / speed)
        h, c, b = self.coupling, self.time_ratio, self.amplitude_ratio
        states = rows.reshape(-1, *self.shape)
        _runge_kutta(states, self.forcing, h * c / b, c, b, self.dt / count, count)


@compiling()
def _runge_kutta(
    states: Array, forcing: float, exchange: float, c: float, b: float, dt: float, count: int
) -> None:
    members, size, width = states.shape
    fast = width - 1
    end = size * fast
    # Both rings are padded with copies of their ends, so the loops need no modulo.
    x, y = np.empty(size + 3), np.empty(end + 3)
    slope, total = np.zeros((size, width)), np.empty((size, width))
    for member in range(members):
        state = states[member]
        for _ in range(count):
            for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
                for k in range(size):
                    if reach == 0:
                        for j in range(width):
                            total[k, j], slope[k, j] = state[k, j], 0.0
                    x[k + 2] = state[k, 0] + reach * slope[k, 0]
                    for j in range(1, width):
                        y[k * fast + j] = state[k, j] + reach * slope[k, j]
                x[0], x[1], x[size + 2] = x[size], x[size + 1], x[2]
                y[0], y[end + 1], y[end + 2] = y[end], y[1], y[2]
                for k in range(size):
                    drag = 0.0
                    for j in range(1, width):
                        i = k * fast + j
                        own = c * (b * (y[i - 1] - y[i + 2]) * y[i + 1] - y[i])
                        slope[k, j] = dt * (own + exchange * x[k + 2])
                        drag += exchange * y[i]
                    slope[k, 0] = dt * ((x[k + 3] - x[k]) * x[k + 1] - x[k + 2] + forcing - drag)
                    for j in range(width):
                        total[k, j] += weight * slope[k, j]
            for k in range(size):
                for j in range(width):
                    state[k, j] = total[k, j]
