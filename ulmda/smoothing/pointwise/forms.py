"""Kernels as small linear systems.

A ULM with a centre at every instant has the prior covariance k * k, its kernel convolved with
itself. Here that covariance, scaled to 1 at lag 0, is written zᵀ A(lag) m. The state has four
entries for a Matérn kernel, six if a companion is added to it, and eight for the Gaussian.
"""

import math
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from ulmda.fields import Array

FormName = Literal["matern-1/2", "matern-1", "matern-3/2", "gaussian"]
CompanionName = Literal["exponential", "smooth"]
COMPANIONS = {None: (), "exponential": (1.0, 0.0), "smooth": (1.0, 1.0)}
"""m for a second prior at another time scale: exp(−x), or (1 + x) exp(−x)."""
CHAIN, WITH_COMPANION, GAUSSIAN = 4, 6, 8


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


def transition_entries(states: int, poles: Array, lag: Any, companion_lag: Any) -> list[Any]:
    """The distinct entries of A over a lag, which is given in each part's own lengths."""
    if states != GAUSSIAN:
        return (_jordan_row(poles[0] * lag, CHAIN) + _jordan_row(companion_lag, 2))[:states]
    entries = []
    for rate, frequency in poles.reshape(-1, 2):
        size, angle = _decay(rate * lag), frequency * lag
        entries += [size * angle.apply("cos"), size * angle.apply("sin")]
    return entries


def transition(entries: Array) -> Array:
    """A: Jordan blocks for Matérn priors, or rotations for the Gaussian."""
    size = len(entries)
    matrix = np.zeros((size, size), object)
    for row in range(size):
        head = row - row % _block(size)
        stop = min(head + _block(size), size)
        matrix[row, row:stop] = entries[head : head + stop - row]
        if size == GAUSSIAN and row > head:
            matrix[row, head] = 0 - entries[row]
    return matrix


def readout(states: int) -> Array:
    """z: the entries of the state that add up to the signal."""
    return np.array([int(row % _block(states) == 0) for row in range(states)], object)


def _block(states: int) -> int:
    return 2 if states == GAUSSIAN else CHAIN


def _jordan_row(x: Any, size: int) -> list[Any]:
    row = [_decay(x)]
    for k in range(1, size):
        row.append(row[-1] * (x * (1 / k)))
    return row


def _decay(x: Any) -> Any:
    """exp(−x) for x ≥ 0. The C library would take the lanes one by one."""
    series = 0.0
    for k in reversed(range(13)):
        series = series * x + 1 / (8**k * math.factorial(k))
    result = 1 / series
    for _ in range(3):
        result = result * result
    return result
