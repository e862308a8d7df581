"""Error bars from past errors against observations."""

from dataclasses import dataclass

import numpy as np

from ulmda.fields import Array
from ulmda.forecasting.leads import ErrorCurve

# Of the one-step error, at least this share is the forecast's own, however good it seems.
_LEAST_SHARE = 0.03


@dataclass(frozen=True)
class Skill:
    """The past errors of a forecast and of the baselines, and the noise that they include."""

    forecast: ErrorCurve
    persistence: ErrorCurve
    climatology: ErrorCurve
    noise_std: float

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

    @property
    def one_step(self) -> float:
        return float(self.forecast(1.0))

    @property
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
        own = self.forecast(leads) - self.noise
        # A new observation removes this share of the one-step variance.
        return own * (1 - (1 - self.noise_share) * np.clip(1 - leads, 0, 1))

    def share_lost(self, leads: Array) -> Array:
        """How far the error has come, from 0 at one step to 1 at the climatology's."""
        rise = self.forecast(leads) - self.one_step
        return (
            rise / np.maximum(self.climatology(leads) - self.one_step, abs(rise) + 1e-300)
        ).clip(0)

    def past_errors(self, horizon: int) -> dict[str, Array]:
        """NaN at leads that the record was too short to try."""
        leads = np.arange(1.0, horizon + 1)
        tried = np.where(leads <= self.persistence.leads[-1], leads, np.nan)
        names = ("forecast", "persistence", "climatology")
        return {name: getattr(self, name)(tried) + 0 * tried for name in names}
