"""Weights for several forecasts, from their past errors.

Errors against noisy observations are a noisy guide, so the weights leave the better baseline only
as far as the evidence goes: first towards the best single forecast, then towards the best mixture.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ulmda.fields import Array
from ulmda.forecasting.leads import LADDER, ErrorCurve, rungs_within
from ulmda.forecasting.rehearsal import Misses
from ulmda.forecasting.spread import Skill

_NEGLIGIBLE = 0.02
_BATCHES = 40


def best_mixture(products: Array) -> Array:
    """The weights w ≥ 0 with sum 1 that minimise wᵀ products w, by trying every support."""
    size = len(products)
    products = products / (np.median(products.diagonal()) or 1) + 1e-12 * np.eye(size)
    products += 1e-9 * np.diag(products.diagonal())
    supports = np.array(list(product((1.0, 0.0), repeat=size))[:-1])
    systems = np.where(supports[:, None] * supports[:, :, None], products, np.eye(size))
    weights = np.linalg.solve(systems, supports[:, :, None])[:, :, 0]
    weights /= weights.sum(axis=1, keepdims=True)
    errors = ((weights @ products) * weights).sum(axis=1)
    return weights[np.where((weights >= 0).all(axis=1), errors, np.inf).argmin()]


def weigh(misses: Misses, lead: int, allowed: Array) -> Array:
    """Weights of the rows of `misses`, of which the first three are baselines."""
    errors = misses.errors[allowed]
    products = errors @ errors.T
    squares, pure = products.diagonal(), np.eye(len(errors))
    weights = pure[squares[: allowed[:3].sum()].argmin()]
    for candidate in pure[squares.argmin()], best_mixture(products):
        gains = np.square(weights @ errors) - np.square(candidate @ errors)
        weights = weights + _confidence(gains, misses.times, lead) * (candidate - weights)
    # A trace of a far worse forecast does harm, and any trace costs its state.
    weights = np.where(weights > _NEGLIGIBLE, weights, 0)
    full = np.zeros(len(allowed))
    full[allowed] = weights / weights.sum()
    return full


def _confidence(gains: Array, times: Array, lead: int) -> float:
    """From 0 to 1, that the mean gain is real. Cases less than a lead apart count as one."""
    length = max(lead, np.ptp(times) / _BATCHES)
    batches = np.unique((times - times.min()) // length, return_inverse=True)[1]
    total, count = gains.sum(), batches.max() + 1
    if total <= 0 or count == 1:
        return 0.5 * (total > 0)
    deviations = np.bincount(batches, gains / total - 1 / len(gains))
    scatter = deviations @ deviations + 2 * np.maximum(deviations[1:] @ deviations[:-1], 0)
    # Student's t squared, over its degrees of freedom; then the fall of its density there.
    evidence = 1 / (scatter * count + 1e-12)
    return float(1 - (1 + evidence) ** ((1 - count) / 2))


@dataclass(frozen=True)
class Weights:
    """For each lead that was rehearsed. Beyond the last they fade into the climatology's."""

    leads: tuple[float, ...]
    rows: tuple[tuple[float, ...], ...]
    correlation: float
    """Of forecast and outcome at the last lead."""

    @classmethod
    def fit(cls, rungs: Sequence[Misses], offered: Sequence[int]) -> tuple["Weights", Array]:
        """Each forecast is `offered` for that many rungs.

        Also gives the mean squares (rungs, 3) of climatology, persistence and the blend.
        """
        allowed = np.arange(len(rungs))[:, None] < np.array(offered)
        leads, rows, squares = [], [], np.full((len(rungs), 3), np.nan)
        correlation = 0.9
        for misses, lead, among, square in zip(rungs, LADDER, allowed, squares):
            if misses.times.size:
                leads.append(float(lead))
                rows.append(weigh(misses, lead, among))
                square[:] = *misses.squares[:2], np.square(rows[-1] @ misses.errors).mean()
                correlation = np.sqrt(max(1 - square[2] / square[0], 0)) if square[0] else 0.0
        if not rows:
            leads, rows = [1.0], [np.eye(len(offered))[1]]
        table = tuple(tuple(row.tolist()) for row in rows)
        return cls(tuple(leads), table, float(correlation)), squares

    def __call__(self, leads: Array) -> Array:
        """Shape (forecasts, *leads.shape)."""
        weights = np.array([np.interp(leads, self.leads, column) for column in self._columns])
        if (leads > self.leads[-1]).any():
            # Half as fast as the correlation would fall: the series may have no mean to return to.
            fade = self.correlation ** (np.fmax(leads / self.leads[-1] - 1, 0) / 2)
            weights *= np.where(fade > 1e-3, fade, 0)
            weights[0] += 1 - weights.sum(axis=0)
        return weights

    def reach(self, member: int) -> int:
        """How many rungs of the ladder a member is needed for."""
        used = np.flatnonzero(self._columns[member])
        return rungs_within(self.leads[used[-1]]) if used.size else 0

    def continued(self, skill: Skill) -> ErrorCurve:
        """The forecast's errors, with those to expect beyond the last lead that was rehearsed."""
        forecast, changes = skill.forecast, skill.persistence
        turns, last = 2.0 ** np.arange(1, 13), forecast.squares[-1]
        ceiling = max(skill.climatology.squares[-1], last)
        settling = ceiling - (ceiling - last) * self.correlation ** (2 * turns - 2)
        # A series still far from its climatology, such as a trend, drifts from a held forecast.
        drift = changes((turns - 1) * self.leads[-1]) - changes(1.0)
        tail = np.maximum(settling, last + drift * self.correlation**4)
        leads = forecast.leads + tuple((turns * self.leads[-1]).tolist())
        return ErrorCurve(leads, forecast.squares + tuple(tail.tolist()))

    @cached_property
    def _columns(self) -> Array:
        return np.array(self.rows).T
