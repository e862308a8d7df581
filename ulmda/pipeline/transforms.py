"""What makes a result physical, applied once for all methods: circles, bounds and gaps."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ulmda.datasets.series import Traits
from ulmda.fields import Array, Block, Estimate
from ulmda.methods.base import Method


@dataclass(frozen=True)
class Rules:
    bounds: tuple[float, float]
    circle: tuple[float, float] | None
    fill_only: bool
    max_gap: int | None
    on_model_grid: bool
    """Whether a model fixes the order of the points, and estimates those never observed."""

    @classmethod
    def of(cls, traits: Traits, method: Method) -> "Rules":
        meaning = traits.meaning
        if method.uses_model:
            meaning = replace(meaning, bounds=(-math.inf, math.inf), piled=False, circle=None)
        low, high = meaning.bounds
        if method.bounds is not None:
            low = -math.inf if method.bounds[0] is None else method.bounds[0]
            high = math.inf if method.bounds[1] is None else method.bounds[1]
        fill_only = meaning.piled if method.fill_only is None else method.fill_only
        return cls((low, high), meaning.circle, fill_only, method.max_gap, method.uses_model)

    @property
    def parts(self) -> int:
        """How many plain fields a method sees: a direction is its cosine and its sine."""
        return 1 if self.circle is None else 2

    @property
    def scale(self) -> float:
        """The variable's units for one unit of error in a part."""
        return 1.0 if self.circle is None else math.sqrt(2) * self.circle[1] / (2 * math.pi)

    def split(self, block: Block, part: int) -> Block:
        if self.circle is None:
            return block
        angles = block.values * (2 * math.pi / self.circle[1])
        return replace(block, values=(np.cos, np.sin)[part](angles))

    def keep_observed(self, estimate: Estimate, values: Array) -> Estimate:
        if not self.fill_only:
            return estimate
        return estimate._replace(mean=np.where(np.isnan(values), estimate.mean, values))

    def restore(self, arrays: list[Any]) -> tuple[Any, Any]:
        """The mean and std, lazy or not, from each part's mean and std."""
        if self.circle is None:
            mean, std = arrays
            return (mean if np.isinf(self.bounds).all() else mean.clip(*self.bounds)), std
        (start, period), (cos, cos_std, sin, sin_std) = self.circle, arrays
        per_radian = period / (2 * math.pi)
        mean = (np.arctan2(sin, cos) * per_radian - start) % period % period + start
        across = np.hypot(sin * cos_std, cos * sin_std) / np.maximum(cos**2 + sin**2, 1e-12)
        # No direction is less known than one drawn at random.
        return mean, np.minimum(across * per_radian, period / math.sqrt(12))

    def too_long(self, times: Array, missing: Array) -> Array:
        """Where a gap holds more than `max_gap` steps. One at an end counts up to that end."""
        column = times.reshape(-1, *(1,) * (missing.ndim - 1))
        first, last = times[0] - 1, times[-1] + 1
        before = np.maximum.accumulate(np.where(missing, first, column))
        after = np.minimum.accumulate(np.where(missing, last, column)[::-1])[::-1]
        return missing & (after - before - 1 > (self.max_gap or 0) + 0.25)
