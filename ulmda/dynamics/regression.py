"""A first transition: the tendency of smoothed states, regressed on their neighbours' products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import get_args

import numpy as np

from ulmda.dynamics.belief import Belief, numbers
from ulmda.dynamics.halo import Edge
from ulmda.dynamics.terms import Term, cross, features, monomials, reach_of, usable_rows
from ulmda.dynamics.transition import Transition
from ulmda.errors import InputError
from ulmda.fields import Array, Region
from ulmda.learning.solver import NormalEquations, Solution, solve

FAMILIES = {
    1: ((1, 1), (2, 1), (4, 1), (1, 2), (1, 3), (2, 2), (3, 2), (4, 2), (2, 3)),
    2: ((1, 1), (2, 1), (1, 2), (1, 3), (2, 2)),
}
"""The reaches and degrees tried, by number of axes, from the simplest on."""
IMPLICIT = (0.0, 0.15, 0.3, 0.45, 0.65, 0.9, 1.3, 2.0)
WORTHWHILE = 0.95
"""A more elaborate choice must leave at most this share of the squared error."""
MOST_TERMS = 400
ROWS_PER_TERM = 400
BATCH = 8192
C = 100.0
"""Of the ULM, for states of unit variance: it only keeps unexcited directions still."""
SUBSTEPS = (1, 2, 3, 4, 6, 8, 12, 16)
FEWER_TERMS = (15, 28, 41, 55, 96, 160)


@dataclass(frozen=True)
class Tendencies:
    """Smoothed states (time, *space) half way through each step, and their changes over it."""

    states: Array
    changes: Array

    @classmethod
    def of(cls, smoothed: Array) -> "Tendencies":
        """By cubic interpolation, for times one step apart. NaN marks what is not known."""
        a, b, c, d = smoothed[:-3], smoothed[1:-2], smoothed[2:-1], smoothed[3:]
        return cls((9 * (b + c) - a - d) / 16, (27 * (c - b) + a - d) / 24)

    @cached_property
    def known(self) -> Array:
        return np.isfinite(self.states)

    def cut(self, region: Region) -> "Tendencies":
        return Tendencies(self.states[:, *region], self.changes[:, *region])

    def thinned(self, values: int) -> "Tendencies":
        every = max(1, min(self.states.size // values, len(self.states) // 32))
        return Tendencies(self.states[::every], self.changes[::every])

    def liveliest(self, steps: int) -> slice:
        """The stretch in which the field changes most, and so shows most of its equation."""
        if len(self.changes) <= steps:
            return slice(None)
        totals = np.nansum(np.square(self.changes).reshape(len(self.changes), -1), axis=1).cumsum()
        first = int(np.argmax(totals[steps:] - totals[:-steps]))
        return slice(first, first + steps)

    def predicted(self, model: Transition) -> Array:
        return model.tendency(np.where(self.known, self.states, model.level))

    def error(self, model: Transition, points: Array | bool = True) -> float:
        return float(np.mean(np.square(self.predicted(model) - self.changes)[self.known & points]))


def first_transition(
    smoothed: Array,
    land: Array,
    periodic: Sequence[bool],
    visited: tuple[float, float],
    reach: int | None = None,
    degree: int | None = None,
) -> Transition:
    """From states (time, *space) one step apart, with the same forcing everywhere."""
    level, scale = float(np.nanmean(smoothed)), float(np.nanstd(smoothed))
    # An equation is simplest about the data's own zero, unless that is far away, as in kelvin.
    offset = round(level, 1 - math.floor(math.log10(scale))) if abs(level) > 2 * scale else 0.0
    scaled = Tendencies.of((smoothed - offset) / scale)
    terms = choose_family(scaled, reach, degree)
    fit = regress(scaled, terms)
    if not fit.alpha[:, 0].all():
        raise InputError("the observations do not determine a model")
    blank = Transition(
        terms, fit.alpha, 0.0 * land, 1.0 - land, (), offset, scale, level, level, visited
    )
    sample = Tendencies.of(smoothed).thinned(2**15)
    model = choose_form(blank, fit, sample, periodic)
    return strongest_terms(model, fit, sample) if land.ndim > 1 else model


def strongest_terms(model: Transition, fit: Solution, sample: Tendencies) -> Transition:
    """The fewest terms that do nearly as well as all: a plane has too many to refine."""
    root = np.insert(fit.root, len(model.terms), 0.0, axis=0)
    belief, error = Belief(model, numbers(model), root @ root.T), sample.error(model)
    # Smoothing hides weak diffusion from the regression, but the filter will find it.
    fewer = (belief.pruned(most=count, spared=cross(len(model.edges))) for count in FEWER_TERMS)
    return next((each for each in fewer if sample.error(each) < 1.025 * error), model)


def choose_stepping(model: Transition, tendencies: Tendencies, noise_std: float) -> Transition:
    """The cheapest scheme that a finer one barely changes. Noise on the states shows stiffness."""
    states = np.nan_to_num(tendencies.thinned(2**12).states, nan=model.level)
    states += min(noise_std, 0.1 * model.scale) * np.random.default_rng(0).normal(size=states.shape)
    # Only a long equation is slow enough for the midpoint rule to be worth its error.
    midpoint = [(2, 1, 0.05)] if len(model.terms) > 24 else []
    for stages, substeps, tolerance in midpoint + [(4, count, 0.01) for count in SUBSTEPS]:
        model = replace(model, stages=stages, substeps=substeps)
        finer = replace(model, stages=4, substeps=2 * substeps).step(states)
        change = np.std(finer - states)
        if np.std(model.step(states) - finer) <= tolerance * np.clip(
            noise_std, change / 50, change
        ):
            break
    return model


def choose_family(scaled: Tendencies, reach: int | None, degree: int | None) -> tuple[Term, ...]:
    """The simplest terms that do about as well as any on stretches that were not fitted."""
    shape = scaled.states.shape[1:]
    families = [
        (reach or r, degree or d) for r, d in FAMILIES[len(shape)] if reach or 3 * r < min(shape)
    ]
    options = [monomials(*family, len(shape)) for family in dict.fromkeys(families)]
    if len(max(options, key=len)) > MOST_TERMS:
        raise InputError(f"this reach and degree give more than {MOST_TERMS} terms")
    if len(options) == 1:
        return tuple(options[0])
    rows = _rows(scaled, max(families)[0], 6000 * len(shape) ** 2)
    fitted = np.arange(len(rows)) * 12 // len(rows) % 3 != 1
    targets = scaled.changes.ravel()[rows]
    best, least = options[0], np.inf
    for terms in options:
        columns = features(scaled.states, rows, terms)
        fit = solve(columns[fitted], targets[fitted], C)
        error = np.mean(np.square(fit.predict(columns[~fitted]) - targets[~fitted]))
        if error < WORTHWHILE * least:
            best, least = terms, error
    return tuple(best)


def regress(scaled: Tendencies, terms: Sequence[Term]) -> Solution:
    """The ULM for two targets: the change, and minus its Laplacian. Any `implicit` mixes them."""
    rows = _rows(scaled, reach_of(terms), ROWS_PER_TERM * len(terms))
    nearest = cross(scaled.states.ndim - 1)
    mixture = np.array([[1, len(nearest) - 1], *[[0, -1]] * (len(nearest) - 1)])
    equations = NormalEquations()
    batches = -(-len(rows) // BATCH)
    for batch in range(batches):
        part = rows[batch::batches]
        targets = features(scaled.changes, part, nearest) @ mixture
        sample = features(scaled.states, part, terms), targets, np.ones(len(part))
        equations.add(*sample)
    return equations.solve(C, *sample)


def _rows(scaled: Tendencies, reach: int, most: int) -> Array:
    rows = usable_rows(scaled.known, reach, most)
    if len(rows) < 200:
        raise InputError("too few points have observed neighbours")
    return rows


def choose_form(
    blank: Transition, fit: Solution, sample: Tendencies, periodic: Sequence[bool]
) -> Transition:
    """`blank` with the fitted coefficients, and the edges and implicit term that suit them."""

    def build(edges: tuple[Edge, ...], implicit: float) -> Transition:
        gain = blank.gain * _off_walls(blank.shape, edges)
        model = replace(
            blank,
            coefficients=fit.alpha @ (1, implicit),
            forcing=gain * (fit.bias @ (1, implicit)),
            gain=gain,
            edges=edges,
            implicit=implicit,
        )
        if "open" not in edges:
            return model
        # The error is nearly a parabola in the value outside.
        trials = blank.level + blank.scale * np.array([-1.0, 0.0, 1.0])
        low, middle, high = (sample.error(replace(model, outside=value)) for value in trials)
        shift = (low - high) / (2 * (low + high - 2 * middle)) if low + high > 2 * middle else 0
        return replace(model, outside=blank.level + blank.scale * min(max(shift, -3), 3))

    choices = list(product(*(("periodic",) if known else get_args(Edge) for known in periodic)))
    explicit = min((build(edges, 0.0) for edges in choices), key=sample.error)
    inner_error = partial(sample.error, points=explicit.inner(blank.gain == 0))
    model = min((build(explicit.edges, c) for c in IMPLICIT), key=inner_error)
    if not inner_error(model) < WORTHWHILE * inner_error(explicit):
        return explicit
    return min((build(edges, model.implicit) for edges in choices), key=sample.error)


def _off_walls(shape: tuple[int, ...], edges: tuple[Edge, ...]) -> Array:
    free = np.zeros(shape)
    free[tuple(slice(1, -1) if edge == "wall" else slice(None) for edge in edges)] = 1
    return free
