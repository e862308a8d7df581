"""Error bars from past errors against observations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ulmda.fields import Array, Block
from ulmda.forecasting.leads import LADDER, ErrorCurve, mean_square, rungs_within
from ulmda.forecasting.watch import WATCHED

# Of the one-step error, at least this share is the forecast's own, however good it seems.
_LEAST_SHARE = 0.03


def noise_ceiling(sample: Sequence[Block], axes: tuple[int, ...]) -> float:
    """The most noise that the field's roughness in time and along `axes` together allows.

    Along time alone, weather that changes from one step to the next looks like noise.
    """
    ceiling, parts, gain = np.inf, [np.diff(block.values, axis=0) for block in sample], 2.0
    for order in (1, 2):
        for axis in axes:
            parts = [np.diff(part, axis=axis + 1) if part.size else part for part in parts]
            gain *= 2 if order == 1 else 3
            count = sum(np.isfinite(part).sum() for part in parts)
            if count >= 200:
                # Plus about two standard errors.
                ceiling = min(ceiling, mean_square(parts) / gain * (1 + 5 / count**0.5))
    return float(ceiling**0.5)


@dataclass(frozen=True)
class Skill:
    """The past errors of a forecast and of the baselines, and the noise that they include."""

    forecast: ErrorCurve
    persistence: ErrorCurve
    climatology: ErrorCurve
    noise_std: float
    margins: tuple[float, ...] = (1.0,)
    """Factors on the variance along the ladder, for what a short rehearsal cannot know."""

    @classmethod
    def of(cls, squares: Array, changes: ErrorCurve, variance: float, noise_std: float) -> "Skill":
        """From mean squares (rungs, 3) of climatology, persistence and the forecast.

        A record too short to rehearse on is expected to change as much as it did.
        """
        climatology, persistence, forecast = squares.T
        change = float(changes(1.0))
        curves = zip((forecast, persistence, climatology), (change, change, variance))
        first, second, third = (ErrorCurve.of(*curve) for curve in curves)
        return cls(first, second, third, noise_std)

    def with_margins(self, span: float, spread: float) -> "Skill":
        """For a rehearsal over `span` steps of a record whose climatological variance is `spread`.

        Errors at a lead come in about span / lead independent batches, and few batches need wider
        bars. Where the forecast is near the climatology, the whole record has its say too.
        """
        leads = np.array(LADDER[: rungs_within(self.climatology.leads[-1])])
        calmer = (spread + 1e-300) / (self.climatology(leads) + 1e-300)
        doubt = 1 + 1.4 * leads / np.maximum(span, 2 * leads)
        margins = doubt * calmer ** (0.6 * self.share_lost(leads))
        return replace(self, margins=tuple(margins.tolist()))

    @cached_property
    def one_step(self) -> float:
        return float(self.forecast(1.0))

    @cached_property
    def rehearsed(self) -> Array:
        """The errors (WATCHED, 2) of the forecast and of the better baseline."""
        baseline = np.minimum(self.persistence(WATCHED), self.climatology(WATCHED))
        return np.column_stack([self.forecast(WATCHED), baseline])

    @cached_property
    def noise(self) -> float:
        """The variance of the noise, which cannot exceed any forecast's error."""
        return min(self.noise_std**2, (1 - _LEAST_SHARE) * min(self.forecast.squares))

    @property
    def noise_share(self) -> float:
        return self.noise / self.one_step if self.noise else 0.0

    def activity(self, recent: Array) -> Array:
        """The factor on `variance` where one-step errors were `recent` times the usual.

        What noise cannot explain, with room for chance, belongs to the state alone.
        """
        return np.maximum(recent, (recent - 1.5 * self.noise_share) / (1 - self.noise_share))

    def variance(self, leads: Array) -> Array:
        """Of the noise-free state, at a typical point."""
        margin = np.interp(leads, LADDER[: len(self.margins)], self.margins)
        own = (self.forecast(leads) - self.noise) * margin
        # A new observation removes this share of the one-step variance.
        return own * (1 - (1 - self.noise_share) * np.clip(1 - leads, 0, 1))

    def share_lost(self, leads: Array) -> Array:
        """How far the error has come, from 0 at one step to 1 at the climatology's."""
        rise = self.forecast(leads) - self.one_step
        room = np.interp(leads, self.climatology.leads, self.climatology.squares) - self.one_step
        return (rise / np.maximum(room, abs(rise) + 1e-300)).clip(0)

    def past_errors(self, horizon: int) -> dict[str, Array]:
        """NaN at leads that the record was too short to try."""
        leads = np.arange(1.0, horizon + 1)
        tried = np.where(leads <= self.persistence.leads[-1], leads, np.nan)
        names = ("forecast", "persistence", "climatology")
        return {name: getattr(self, name)(tried) + 0 * tried for name in names}
