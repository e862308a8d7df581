"""Kernels as small linear systems.

A ULM with a centre at every instant has the prior covariance k * k, its kernel convolved with
itself. Here that covariance, scaled to 1 at lag 0, is written zᵀ A(lag) m. The state's last entry
is always an exponential part, for roughness or for a wandering level.
"""

import math
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from ulmda.fields import Array

FormName = Literal["matern-1/2", "matern-1", "matern-3/2", "gaussian"]
_CHAIN = 4


class Form(NamedTuple):
    moments: tuple[float, ...]
    """m: the state's covariance with the signal."""
    poles: tuple[float, ...]
    """Rates, per length: the one rate of a Matérn, or pairs of decay and frequency."""
    energy: float
    """The integral of the squared kernel of length 1."""


@cache
def form(name: FormName) -> Form:
    """A Matérn kernel of smoothness ν gives a Matérn prior of smoothness 2ν + 1/2, exactly."""
    if name == "gaussian":
        return _gaussian()
    return {
        "matern-1/2": Form((1.0, 1.0, 0.0, 0.0), (1.0,), 1.0),
        "matern-1": Form((1.0, 1.0, 2 / 3, 0.0), (2**0.5,), 3 * math.pi**2 / 16 / 2**0.5),
        "matern-3/2": Form((1.0, 1.0, 4 / 5, 2 / 5), (3**0.5,), 2.5 / 3**0.5),
    }[name]


def _gaussian(top: int = 4, bottom: int = 8, about: float = 4.5) -> Form:
    """Four damped waves, whose spectrum is a Padé approximant of exp(−ω²) at ω² = `about`.

    With even degrees it stays positive. The expansion point lies where the smoother cuts off.
    """

    def side(degree: int, sign: int) -> Polynomial:
        terms = [math.comb(degree, k) / math.perm(top + bottom, k) for k in range(degree + 1)]
        return Polynomial(terms)(sign * Polynomial([-about, 1]))

    numerator, denominator = side(top, -1), side(bottom, 1)
    roots = denominator.roots()
    roots = roots[roots.imag > 0]
    poles = np.sqrt(-roots)
    residues = numerator(roots) / denominator.deriv()(roots) / poles
    residues /= residues.real.sum()
    return Form(tuple(residues.view(float).tolist()), tuple(poles.view(float).tolist()), np.pi**0.5)


def transition_entries(poles: Array, lag: Any, exponential_lag: Any) -> list[Any]:
    """The distinct entries of A over a lag, which is given in each part's own lengths."""
    if len(poles) == 1:
        x = poles[0] * lag
        entries = [_decay(x)]
        for k in range(1, _CHAIN):
            entries.append(entries[-1] * (x * (1 / k)))
    else:
        entries = []
        for rate, frequency in poles.reshape(-1, 2):
            size, angle = _decay(rate * lag), frequency * lag
            entries += [size * angle.apply("cos"), size * angle.apply("sin")]
    return [*entries, _decay(exponential_lag)]


def transition(entries: Array) -> Array:
    """A: a Jordan block for a Matérn, or rotations for the Gaussian."""
    size = len(entries) - 1
    matrix = np.zeros((size + 1, size + 1), object)
    matrix[-1, -1] = entries[-1]
    if size == _CHAIN:
        for row in range(size):
            matrix[row, row:size] = entries[: size - row]
    else:
        for row in range(0, size, 2):
            cos, sin = entries[row : row + 2]
            matrix[row : row + 2, row : row + 2] = [[cos, sin], [0 - sin, cos]]
    return matrix


def readout(states: int) -> Array:
    """z: the entries of the state that add up to the signal."""
    block = _CHAIN if states == _CHAIN + 1 else 2
    return np.array([int(row % block == 0) for row in range(states)], object)


def _decay(x: Any) -> Any:
    """exp(−x) for x ≥ 0. The C library would take the lanes one by one."""
    series = 0.0
    for k in reversed(range(13)):
        series = series * x + 1 / (8**k * math.factorial(k))
    result = 1 / series
    for _ in range(3):
        result = result * result
    return result
