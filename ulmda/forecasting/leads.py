"""The leads at which past errors are measured, and errors as a function of the lead."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ulmda.fields import Array, Block

# Fixed, so that no forecast depends on how far ahead the user asks.
LADDER = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)


def rungs_within(lead: float) -> int:
    return sum(rung <= lead for rung in LADDER)


def columns(values: Array) -> Array:
    """(time, *space) as (time, points)."""
    return values.reshape(len(values), -1)


def pairs(times: Array, lead: float) -> tuple[Array, Array]:
    """Rows of origins, and of the times that lie about `lead` steps after them."""
    targets = np.searchsorted(times, times + lead - 0.5).clip(max=len(times) - 1)
    spans = times[targets] - times
    origins = np.flatnonzero((spans >= lead - 0.5) & (spans <= 1.25 * lead + 0.25))
    return origins, targets[origins]


def mean_square(parts: Sequence[Array]) -> float:
    """The mean square of all that is not NaN, or NaN if there is nothing."""
    kept = [part[np.isfinite(part)].astype(float, copy=False) for part in parts]
    count = sum(map(len, kept))
    return float(sum(part @ part for part in kept)) / count if count else np.nan


@dataclass(frozen=True)
class ErrorCurve:
    """Mean squared errors against observations, noise included."""

    leads: tuple[float, ...]
    squares: tuple[float, ...]

    @classmethod
    def of(cls, squares: Sequence[float] | Array, unknown: float) -> "ErrorCurve":
        """From errors along the ladder, NaN where there were none. `unknown` stands in for all."""
        known = [(float(h), float(e)) for h, e in zip(LADDER, squares) if np.isfinite(e)]
        return cls(*zip(*known or [(1.0, unknown)]))

    def __call__(self, leads: Array | Sequence[float] | float) -> Array:
        """Interpolated. Past the last lead, errors that still grew go on growing."""
        squares: Array = np.asarray(np.interp(leads, *self._table))
        beyond = np.divide(leads, self.leads[-1])
        return squares * np.maximum(beyond, 1) ** self._growth if (beyond > 1).any() else squares

    @cached_property
    def _table(self) -> Array:
        return np.array([self.leads, self.squares])

    @cached_property
    def _growth(self) -> float:
        """The power of the lead by which the last errors grew."""
        earlier = max(len(self.leads) - 5, 0)
        if len(self.leads) == 1 or min(self.squares[earlier], self.squares[-1]) <= 0:
            return 0.5
        rise = np.log(self.squares[-1] / self.squares[earlier])
        return min(max(rise / np.log(self.leads[-1] / self.leads[earlier]), 0.0), 2.0)


def persistence_errors(sample: Sequence[Block], rungs: int = len(LADDER)) -> ErrorCurve:
    """Mean squared changes, at leads up to half of the sample's span."""
    squares = np.full(len(LADDER), np.nan)
    for rung, lead in enumerate(LADDER[:rungs]):
        changes = []
        for block in sample:
            if rung == 0 or 2 * lead <= np.ptp(block.times):
                origins, targets = pairs(block.times, lead)
                changes.append(block.values[targets] - block.values[origins])
        squares[rung] = mean_square(changes)
    return ErrorCurve.of(squares, 2 * variance(sample))


def variance(sample: Sequence[Block]) -> float:
    """The mean square about each point's mean; about the overall mean if no point is seen twice."""
    total, freedom = 0.0, 0
    for block in sample:
        values = columns(block.values).astype(float)
        counts = np.isfinite(values).sum(axis=0)
        total += np.nansum(np.square(values - np.nansum(values, axis=0) / counts.clip(1)))
        freedom += (counts - 1).clip(0).sum()
    if freedom:
        return float(total / freedom)
    seen = np.concatenate([block.values[np.isfinite(block.values)] for block in sample])
    return float(seen.var(dtype=float)) if seen.size else 0.0


def latest(times: Array, values: Array) -> tuple[Array, Array]:
    """Each point's last observation and its time, both NaN where there is none."""
    seen = np.isfinite(values)
    rows = len(times) - 1 - seen[::-1].argmax(axis=0)
    last = np.take_along_axis(values, np.expand_dims(rows, 0), axis=0)[0]
    return np.asarray(last), np.where(np.isfinite(last), times[rows], np.nan)


def leads_since(seen: Array, times: Array) -> Array:
    """Steps (time, points) since each point's last observation; one column if all agree."""
    newest = np.fmax.reduce(seen)
    return times[:, None] - (seen if (seen < newest).any() else newest)


def along_ladder(rungs: Array, leads: Array) -> Array:
    """Values (rungs, points) interpolated to leads (time, points or 1), and held at the ends."""
    places = np.interp(np.fmax(leads, 0), LADDER[: len(rungs)], np.arange(len(rungs)))
    lower, point = places.astype(int), np.arange(rungs.shape[1])
    below, above = rungs[lower, point], rungs[np.minimum(lower + 1, len(rungs) - 1), point]
    return below + (places - lower) * (above - below)


def fill_gaps(times: Array, values: Array) -> Array:
    """(time, points) with straight lines across the gaps, and the first and last values held."""
    seen = np.isfinite(values)
    if seen.all():
        return values
    rows, last = np.arange(len(times))[:, None], len(times) - 1
    before = np.maximum.accumulate(np.where(seen, rows, seen.argmax(axis=0)))
    after = np.minimum.accumulate(np.where(seen, rows, last - seen[::-1].argmax(axis=0))[::-1])[
        ::-1
    ]
    left, right = (np.take_along_axis(values, side, axis=0) for side in (before, after))
    spans = np.where(after > before, times[after] - times[before], np.inf)
    return left + (right - left) * (times[:, None] - times[before]) / spans
