"""The dissertation's method: a ULM along time at each grid point."""

import math
from typing import Annotated, Literal

from pydantic import Field

from ulmda.fields import Block, Estimate, Record
from ulmda.methods.base import Forecaster, Method, Positive, Smoother, Tiling
from ulmda.smoothing.pointwise import smooth
from ulmda.smoothing.pointwise.forms import FormName
from ulmda.smoothing.pointwise.lanes import WIDTH
from ulmda.smoothing.pointwise.settings import Settings
from ulmda.smoothing.pointwise.tuning import tune

_FORMS: dict[str | None, FormName] = {"gaussian": "gaussian", "matern": "matern-3/2"}
_TILE_VALUES = 2**20
_WINDOW, _HALO = 2**16, 2**11


class PointwiseSmoother(Smoother):
    noise_std: float
    """The level given or found; where series differ in it, that of a typical one."""
    settings: Settings

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        window = shape[0] if shape[0] <= 2 * _WINDOW else _WINDOW
        # A full set of lanes costs no more time than one series, but a tile holds all its steps.
        points = max(_TILE_VALUES // shape[0], min(WIDTH, WIDTH * _TILE_VALUES // shape[0]))
        columns = Tiling.columns((window, *shape[1:]), max(1, points - points % WIDTH or points))
        return columns._replace(halo=(_HALO * (window < shape[0]), *columns.halo[1:]))

    def summary(self) -> dict[str, str | int | float]:
        settings, odds = self.settings, self.settings.companion_odds
        found: dict[str, str | int | float] = {
            "method": "pointwise",
            "noise_std": self.noise_std,
            "length": settings.length,
            "kernel": settings.prior.form,
        }
        if math.isfinite(settings.typical_C):
            found["C"] = settings.typical_C
        if settings.prior.companion:
            found["companion"] = settings.prior.companion
            found["companion_length"] = settings.companion_length
            found["companion_share"] = odds / (1 + odds)
        return found

    def smooth(self, block: Block) -> Estimate:
        return smooth(self.settings, block.times, block.values, block.weights)


class Pointwise(Method):
    kernel: Literal["gaussian", "matern"] | None = None
    length: Positive | None = None
    C: Positive | None = None
    extrapolation: Literal["chebyshev", "direct"] | None = None
    nodes: Annotated[int, Field(ge=1)] | None = None
    window: Annotated[int, Field(ge=2)] | None = None

    def smoother(self, record: Record) -> PointwiseSmoother:
        sample = [(b.times, b.values, b.weights) for b in record.sample(2**17, patches=8)]
        settings = tune(sample, _FORMS.get(self.kernel), self.length, self.C, self.noise_std)
        return PointwiseSmoother(noise_std=settings.noise_std, settings=settings)

    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        from ulmda.methods.extrapolation import fit_extrapolation

        return fit_extrapolation(self, record, horizon)
