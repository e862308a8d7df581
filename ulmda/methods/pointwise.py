"""The dissertation's method: a ULM along time at each grid point."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ulmda.fields import Block, Estimate, Record
from ulmda.methods.base import Forecaster, Method, Positive, Smoother, Tiling
from ulmda.smoothing.pointwise import smooth_series


class PointwiseSmoother(Smoother):
    noise_std: float
    length: float

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        return Tiling.columns(shape, max(1, 2**20 // shape[0]))

    def summary(self) -> dict[str, str | int | float]:
        return {"method": "pointwise", "noise_std": self.noise_std, "length": self.length}

    def smooth(self, block: Block) -> Estimate:
        shape = block.values.shape
        fit = smooth_series(block.times, block.values.reshape(shape[0], -1), None, self.noise_std)
        return Estimate(fit.mean.reshape(shape), fit.std.reshape(shape))


class Pointwise(Method):
    kernel: Literal["gaussian", "matern"] | None = None
    length: Positive | None = None
    C: Positive | None = None
    extrapolation: Literal["chebyshev", "direct"] | None = None
    nodes: Annotated[int, Field(ge=1)] | None = None
    window: Annotated[int, Field(ge=2)] | None = None

    def smoother(self, record: Record) -> PointwiseSmoother:
        block = record.sample(2**17)[0]
        values = block.values.reshape(len(block.times), -1)
        fit = smooth_series(block.times, values, None, self.noise_std)
        seen = np.isfinite(values).any(0) | ~np.isfinite(values).any()
        noise, length = np.median(fit.noise_std[seen]), np.median(fit.length[seen])
        return PointwiseSmoother(noise_std=noise, length=length)

    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        from ulmda.methods.extrapolation import fit_extrapolation

        return fit_extrapolation(self, record, horizon)
