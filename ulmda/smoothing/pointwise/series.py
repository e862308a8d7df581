"""Series laid out for the filter, with the few moments from which their priors are made."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ulmda.compiling import compiling
from ulmda.fields import Array
from ulmda.smoothing.pointwise.lanes import WIDTH, aligned, lanes, load, store, traced

FEW = 4
"""Fewer observations than this say nothing about a series' own noise or time scale."""


@dataclass(frozen=True)
class Series:
    """Columns of float64, padded with empty series to a multiple of WIDTH."""

    steps: Array
    """The time since the row before."""
    values: Array
    variances: Array
    """The inverse weights. It has no rows if there are none."""
    count: Array
    centre: Array
    spread: Array
    """The variance about `centre`."""
    exposure: Array
    """The part of `spread` that a unit of noise variance accounts for."""
    roughness: Array
    """The noise variance as second differences show it: too high if the signal is fast."""

    @classmethod
    def of(cls, times: Array, values: Array, weights: Array | None = None) -> "Series":
        """From arrays of shape (time, ...)."""
        steps = np.diff(np.asarray(times, float), prepend=times[0] - 1)
        values = _padded(values, np.nan)
        variances, typical = np.empty((0, values.shape[1])), 1.0
        if weights is not None:
            variances = _padded(weights, 1.0)
            np.reciprocal(np.fmax(variances, 1e-100, out=variances), out=variances)
            some = slice(None, None, 1 + len(values) // 16)
            seen = variances[some][~np.isnan(values[some])]
            typical = float(np.median(seen)) if seen.size else float(variances.min())
        return cls(steps, values, variances, *_moments(values, variances, typical))

    @cached_property
    def tunable(self) -> Array:
        return (self.count >= FEW) & (self.spread > 0)

    @cached_property
    def span(self) -> float:
        return float(self.steps.sum())

    @cached_property
    def memory(self) -> Array:
        """The logarithm of the lag, in rows, at which each series forgets itself: a quick guess."""
        totals, counts = _changes(self.values, max(1, len(self.values).bit_length() - 2))
        changes = totals / np.maximum(counts, 1)
        # The noise has a part in the change at every lag, so count from the change at lag 1.
        room = np.maximum(2 * self.spread - changes[0], 0.2 * self.spread + 1e-300)
        forgotten = np.maximum.accumulate((changes[1:] - changes[0]) / room)
        return np.log(2) * np.clip(1 - forgotten / 0.7, 0, 1).sum(axis=0)

    def take(self, columns: Array) -> "Series":
        """These columns. The last is repeated as padding, and counts as empty."""
        padded = np.pad(columns, (0, -len(columns) % WIDTH), mode="edge")
        count = np.where(np.arange(len(padded)) < len(columns), self.count[padded], 0)
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        taken = {name: np.take(array, padded, axis=-1) for name, array in arrays.items()}
        return Series(self.steps, **taken | {"count": count})


def _padded(array: Array, fill: float) -> Array:
    size = array[0].size
    padded = aligned(len(array), size + -size % WIDTH)
    padded[:, :size].reshape(array.shape)[...] = array
    padded[:, size:] = fill
    return padded


@traced
def _accumulate(sums: Array, value: Any, variance: Any, typical: Any) -> Any:
    count, origin, mass, first, second, exposure, bends, last, older, last_var, older_var = sums
    seen = value.compare("==", value)
    # Sums are taken about the first value, so that an offset costs no digits.
    origin = (count > 0).choose(origin, value)
    offset = value - origin
    # A doubtful value counts for less, but a very precise one must not stand for the series.
    weight = 1 / variance.at_least(typical)
    bend = (offset - last) - (last - older)
    bend = bend * bend / (variance + 4 * last_var + older_var)
    updated = (
        *(count + 1, origin, mass + weight, first + weight * offset),
        *(second + weight * offset * offset, exposure + weight * variance),
        *(bends + (count > 1).choose(bend, 0), offset, last, variance, last_var),
    )
    return [seen.choose(new, old) for new, old in zip(updated, sums)]


@traced
def _finish(sums: Array) -> Any:
    count, origin, mass, first, second, exposure, bends = sums[:7]
    mass = (count > 0).choose(mass, 1)
    mean = first / mass
    spread = (second / mass - mean * mean).at_least(0) * count / (count - 1).at_least(1)
    exposure = (count > 0).choose(exposure / mass, 1)
    return count, origin + mean, spread, exposure, bends / (count - 2).at_least(1)


@compiling()
def _moments(values: Array, variances: Array, typical: float) -> Array:
    moments = np.empty((5, values.shape[1]))
    o = lanes(0.0)
    for column in range(0, values.shape[1], WIDTH):
        sums = (o, o, o, o, o, o, o, o, o, o, o)
        for t in range(len(values)):
            value = load(values, (t, column), o)
            if len(variances):
                sums = _accumulate(sums, value, load(variances, (t, column), o), typical)
            else:
                sums = _accumulate(sums, value, 1.0, 1.0)
        for row, moment in enumerate(_finish(sums)):
            store(moments, (row, column), moment)
    return moments


@traced
def _add_square(total: Any, count: Any, first: Any, second: Any) -> Any:
    change = first - second
    known = change.compare("==", change)
    return known.choose(total + change * change, total), known.choose(count + 1, count)


@compiling()
def _changes(values: Array, levels: int) -> Array:
    """Sums and counts of the squared changes over 1, 2, 4... rows, from a few hundred pairs."""
    sums = np.empty((2, levels, values.shape[1]))
    o = lanes(0.0)
    for column in range(0, values.shape[1], WIDTH):
        for level in range(levels):
            total, count, lag = o, o, 1 << level
            for t in range(lag, len(values), 1 + 2 * (len(values) // 500)):
                now, then = load(values, (t, column), o), load(values, (t - lag, column), o)
                total, count = _add_square(total, count, now, then)
            store(sums, (0, level, column), total)
            store(sums, (1, level, column), count)
    return sums
