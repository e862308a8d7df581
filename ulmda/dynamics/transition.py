"""The learned state transition: a model for any filter, which prints as an equation."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from ulmda.dynamics.halo import Edge, make_halo
from ulmda.dynamics.stepping import TABLEAUS, relaxations, runge_kutta
from ulmda.dynamics.terms import Term, reach_of, surrounded
from ulmda.errors import InputError
from ulmda.fields import Array, Region

Numbers = Annotated[
    Array, PlainValidator(lambda x: np.array(x)), PlainSerializer(lambda x: x.tolist())
]
"""An array that survives a round trip through JSON."""
MOST_SUBSTEPS = 100
BATCH = 2**16
"""Values stepped at a time, to stay in the cache."""


@dataclass(frozen=True, eq=False, repr=False)
class Transition:
    """(1 − implicit ∇²) dz/dt = gain Σ coefficient × term + forcing, for z = (u − offset) / scale.

    Here t counts steps of `dt`, and ∇² is in grid steps. Axes of size 1 play no part in `terms`
    and `edges`.
    """

    terms: tuple[Term, ...]
    coefficients: Numbers
    forcing: Numbers
    """One for each point."""
    gain: Numbers
    """One for each point: 1 inside, and less at an edge where the equation holds only in part."""
    edges: tuple[Edge, ...]
    offset: float
    scale: float
    level: float
    """The mean of u."""
    outside: float
    """The value of u beyond an open edge."""
    visited: tuple[float, float]
    """The range of the observations. Steps hold u within a quarter of its width beyond it."""
    implicit: float = 0.0
    substeps: int = 1
    stages: int = 4
    dt: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.forcing.shape

    @property
    def dims(self) -> tuple[str, ...]:
        return (*(f"axis_{k}" for k in range(len(self.shape) - 2)), "y", "x")[-len(self.shape) :]

    @property
    def periodic(self) -> tuple[bool, ...]:
        edges = iter(self.edges)
        return tuple(size > 1 and next(edges) == "periodic" for size in self.shape)

    @property
    def reach(self) -> int:
        return reach_of(self.terms)

    def inner(self, land: Array) -> Array:
        """Where the stencil touches neither an edge nor land."""
        return surrounded(~land, self.reach, [edge == "periodic" for edge in self.edges])

    def check(self) -> None:
        """Raise ValueError unless the parts fit together: compiled loops check no index."""
        sizes = self.forcing.squeeze().shape
        numbers = (
            self.coefficients,
            self.forcing,
            self.gain,
            self.offset,
            self.outside,
            self.visited,
        )
        if not (
            len(sizes) == len(self.edges) > 0
            and self.gain.shape == self.shape
            and self.coefficients.shape == (len(self.terms),)
            and all(1 <= len(term) <= 3 for term in self.terms)
            and all(len(offset) == len(sizes) for term in self.terms for offset in term)
            and self.reach < min(sizes)
            and all(np.isfinite(each).all() for each in numbers)
            and 0 < self.scale * self.dt < math.inf
            and 0 <= self.implicit <= 100
            and 0 < self.substeps <= MOST_SUBSTEPS
            and self.stages in TABLEAUS
        ):
            raise ValueError("the parts of the model do not fit together")

    def cut(self, region: Region) -> "Transition":
        """The model on a part of a grid without axes of size 1. New edges are open."""
        forcing = self.forcing[region]
        whole = np.equal(forcing.shape, self.shape)
        edges = tuple(edge if kept else "open" for edge, kept in zip(self.edges, whole))
        return replace(self, forcing=forcing, gain=self.gain[region], edges=edges)

    def initial(self, rng: np.random.Generator) -> Array:
        return self.level + 0.1 * self.scale * rng.standard_normal(self.shape) * (self.gain > 0)

    def step(self, states: Array) -> Array:
        """The states (*ensemble, *shape), `dt` later, as a new float64 array."""
        states = np.asarray(states, float)
        if states.shape[-len(self.shape) :] != self.shape:
            raise InputError(f"states must end in the shape {self.shape}, not {states.shape}")
        return self.step_rows(states.reshape(-1, self.forcing.size)).reshape(states.shape)

    def step_rows(self, rows: Array) -> Array:
        """`step` for flat states (members, points)."""
        stepped = np.empty(rows.shape)
        count = max(BATCH // rows.shape[1], 48)
        for first in range(0, len(rows), count):
            state = np.subtract(rows[first : first + count].T, self.offset, order="C")
            state /= self.scale
            runge_kutta(state, *self._arguments)
            np.multiply(state.T, self.scale, out=stepped[first : first + count])
        stepped += self.offset
        return stepped

    def tendency(self, states: Array) -> Array:
        """The rate of change of the states, per `dt`."""
        euler = replace(self, stages=1, substeps=1, visited=(-math.inf, math.inf))
        return euler.step(states) - states

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        halo = make_halo(self.forcing.squeeze().shape, self.edges, self.reach)
        shifts = np.zeros((len(self.terms), 4), np.int64)
        for row, term in zip(shifts, self.terms):
            row[: len(term) + 1] = len(term), *(term @ halo.strides)
        low, high = np.subtract(self.visited, self.offset) / self.scale
        return (
            halo.cells,
            halo.ghosts,
            halo.mixtures * (1, 1, (self.outside - self.offset) / self.scale),
            halo.adjacent,
            shifts,
            np.array(self.coefficients, float),
            np.array(self.gain, float).ravel(),
            np.array(self.forcing, float).ravel(),
            float(self.implicit),
            relaxations(self.implicit, len(self.edges)),
            np.tile(TABLEAUS[self.stages], (self.substeps, 1)) / self.substeps,
            np.array([low - (high - low) / 4, high + (high - low) / 4]),
        )

    @property
    def _inner_forcing(self) -> Array:
        forcing = self.forcing.squeeze()
        inner = self.inner(self.gain.squeeze() == 0)
        return forcing[inner] if inner.any() else forcing

    def physical_coefficients(self) -> dict[Term, float]:
        """Of u − offset, in the units of the data and of `dt`. The term () is the mean forcing."""
        terms = ((), *self.terms)
        values = (self._inner_forcing.mean(), *self.coefficients)
        return {t: float(c * self.scale ** (1 - len(t)) / self.dt) for t, c in zip(terms, values)}

    def equation(self, most: int | None = None) -> str:
        """The equation in the data's units, with all terms or the `most` strongest."""
        order = np.sort(np.argsort(-np.abs(self.coefficients))[:most])
        values = self.physical_coefficients()
        terms = [*sorted((self.terms[k] for k in order), key=len, reverse=True), ()]
        right = "".join(_signed(values[term], _product(term)) for term in terms)
        if len(order) < len(self.terms):
            right += f" + ({len(self.terms) - len(order)} weaker terms)"
        here = _product(((0,) * len(self.edges),))
        if np.ptp(self._inner_forcing):
            right += f" + f{here[1:]}"
        left = f"(1 - {self.implicit:.3g} laplacian) " if self.implicit else ""
        origin = f", where u = value{_signed(-self.offset, '', 9)}" if self.offset else ""
        return f"{left}d{here}/dt = {right[3:] if right[1] == '+' else '-' + right[3:]}{origin}"

    def __repr__(self) -> str:
        return self.equation()


def _signed(value: float, product: str, digits: int = 4) -> str:
    return f" {'-' if value < 0 else '+'} {abs(value):.{digits}g} {product}".rstrip()


def _product(term: Term) -> str:
    factors = []
    for offset, repeats in groupby(term):
        letters = "ji"[-len(offset) :]
        index = ",".join(f"{at}{step:+d}" if step else at for at, step in zip(letters, offset))
        power = len(list(repeats))
        factors.append(f"u[{index}]" + (f"^{power}" if power > 1 else ""))
    return " ".join(factors)
