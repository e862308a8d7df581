"""The default method: whichever ULM method best predicts withheld observations."""

from importlib import import_module
from typing import Any

import numpy as np
from pydantic import field_serializer, field_validator

from ulmda.fields import Block, Estimate, Record
from ulmda.methods.base import Forecaster, Smoother, Tiling
from ulmda.methods.dynamics import Dynamics, promising
from ulmda.methods.pointwise import Pointwise
from ulmda.methods.withholding import Trial, root_mean_square

SAMPLE = 2**16
WHOLE_GRID_SAMPLE, FEWEST_STEPS = 2**18, 100
"""A learned transition steps the whole grid, and its filter needs time to settle."""
FEWEST_WITHHELD = 20

SMOOTHERS = {
    "pointwise": ("pointwise", "PointwiseSmoother"),
    "spacetime": ("spacetime", "SpacetimeSmoother"),
    "dynamics": ("learned", "DynamicsSmoother"),
}


class AutoSmoother(Smoother):
    chosen: Smoother
    withheld_rmsd: dict[str, float]

    def summary(self) -> dict[str, str | int | float]:
        scores = {f"withheld_rmsd_{name}": rmsd for name, rmsd in self.withheld_rmsd.items()}
        return self.chosen.summary() | scores

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        return self.chosen.tiling(shape)

    def smooth(self, block: Block) -> Estimate:
        return self.chosen.smooth(block)

    @field_serializer("chosen")
    def _with_its_name(self, chosen: Smoother) -> tuple[Any, Any]:
        return chosen.summary()["method"], chosen

    @field_validator("chosen", mode="before")
    @classmethod
    def _from_its_name(cls, chosen: Any) -> Any:
        if isinstance(chosen, Smoother):
            return chosen
        module, title = SMOOTHERS[chosen[0]]
        return getattr(import_module(f"ulmda.methods.{module}"), title).model_validate(chosen[1])


class Auto(Pointwise):
    """It has the options of `pointwise`. Giving `kernel`, `length` or `C` chooses that method."""

    def smoother(self, record: Record) -> AutoSmoother:
        free = record.grid.size > 1 and (self.kernel, self.length, self.C) == (None,) * 3
        candidates: dict[str, Smoother] = {
            "pointwise": Pointwise(**self.shared_with(Pointwise)).smoother(record)
        }
        if free and promising(record):
            learned = Dynamics(**self.shared_with(Dynamics)).smoother(record)
            candidates.setdefault(str(learned.summary()["method"]), learned)
        trial = Trial.of(_sample(record, whole_grid="dynamics" in candidates), self.seed)
        if len(trial.values) < FEWEST_WITHHELD:
            return AutoSmoother(chosen=candidates["pointwise"], withheld_rmsd={})
        scores = {name: trial.rmsd(smoother) for name, smoother in candidates.items()}
        if free:
            from ulmda.methods.spacetime import Spacetime

            method = Spacetime(**self.shared_with(Spacetime))
            candidates["spacetime"], fits = method.fit(record, trial.blocks)
            scores["spacetime"] = root_mean_square(trial.errors_of(fit.mean for fit in fits))
        best = list(scores)[np.argmin(list(scores.values()))]
        return AutoSmoother(chosen=candidates[best], withheld_rmsd=scores)

    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        from ulmda.methods.blend import fit_blend

        return fit_blend(self, record, horizon)


def _sample(record: Record, whole_grid: bool) -> list[Block]:
    if whole_grid:
        values = max(WHOLE_GRID_SAMPLE, FEWEST_STEPS * record.grid.size)
        return record.sample(values, patches=1, steps=1)
    return record.sample(SAMPLE, patches=2, steps=256)
