"""What tuning finds: small enough to save, and the same for every tile."""

import math
from dataclasses import dataclass

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.pointwise.model import STRETCH, Prior
from ulmda.smoothing.pointwise.series import FEW, Series


@dataclass(frozen=True)
class Settings:
    """Where every series starts from, and what it then tunes for itself."""

    prior: Prior
    noise_std: float
    length: float
    companion_length: float = 1.0
    companion_odds: float = 0.0
    gain: float = 1.0
    memory_power: float = 0.0
    """The lengths grow as this power of a series' memory, and are as given at `memory`."""
    memory: float = 0.0
    own_length: bool = False
    noise_per_roughness: float | None = None
    """If set, noise levels differ, and each series starts from this multiple of its roughness."""
    typical_C: float = math.inf
    """For the record: it follows from the other settings and a series' variance."""

    @property
    def own_noise(self) -> bool:
        return self.prior.free_noise and self.noise_per_roughness is not None

    def start(self, series: Series) -> Array:
        noise = np.full(len(series.count), min(self.noise_std, 1e100) ** 2)
        if self.noise_per_roughness is not None:
            noise = np.where(series.tunable, self.noise_per_roughness * series.roughness, noise)
        if self.prior.free_noise:
            noise[(series.count >= FEW) & (series.spread == 0)] = 0
        rows = (self.length, self.companion_length, self.companion_odds, noise, self.gain)
        with np.errstate(divide="ignore"):
            point = np.log(np.broadcast_arrays(*rows))
        if self.memory_power:
            point += STRETCH * (self.memory_power * (series.memory - self.memory) * series.tunable)
        return self.prior.bounded(series, point)
