"""The default method: whichever ULM method best predicts withheld observations."""

import numpy as np

from ulmda.fields import Block, Estimate, Record, stride
from ulmda.methods.base import Forecaster, Smoother, Tiling
from ulmda.methods.dynamics import Dynamics, promising
from ulmda.methods.pointwise import Pointwise
from ulmda.methods.withholding import FEWEST_WITHHELD, Trial, clearly_smaller, root_mean_square

SMALLEST_SAMPLE, LARGEST_SAMPLE = 2**16, 2**20


class AutoSmoother(Smoother):
    chosen: Smoother
    withheld_rmsd: dict[str, float]

    @property
    def takes_any_times(self) -> bool:
        return self.chosen.takes_any_times

    def summary(self) -> dict[str, str | int | float]:
        scores = {f"withheld_rmsd_{name}": rmsd for name, rmsd in self.withheld_rmsd.items()}
        return self.chosen.summary() | scores

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        return self.chosen.tiling(shape)

    def smooth(self, block: Block) -> Estimate:
        return self.chosen.smooth(block)


class Auto(Pointwise):
    """It has the options of `pointwise`. Giving `kernel`, `length` or `C` chooses that method."""

    def smoother(self, record: Record) -> AutoSmoother:  # type: ignore[override]
        free = record.grid.size > 1 and (self.kernel, self.length, self.C) == (None,) * 3
        pointwise = Pointwise(**self.shared_with(Pointwise)).smoother(record)
        candidates: dict[str, Smoother] = {"pointwise": pointwise}
        if free and promising(record):
            learned = Dynamics(**self.shared_with(Dynamics)).smoother(record)
            candidates.setdefault(str(learned.summary()["method"]), learned)
        length = float(pointwise.summary()["length"])
        trial = Trial.of(_sample(record, length, whole_grid="dynamics" in candidates), self.seed)
        if len(trial.values) < FEWEST_WITHHELD:
            return AutoSmoother(chosen=pointwise, withheld_rmsd={})
        errors = {name: trial.errors(smoother) for name, smoother in candidates.items()}
        if free:
            from ulmda.methods.spacetime import Spacetime

            method = Spacetime(**self.shared_with(Spacetime))
            candidates["spacetime"], fits = method.fit(record, trial.blocks)
            errors["spacetime"] = trial.errors_of(fit.mean for fit in fits)
        scores = {name: root_mean_square(some) for name, some in errors.items()}
        best = min(scores, key=scores.__getitem__)
        # A small record gives a noisy verdict. A large one's patches already handicap the others.
        small = len(record.times) * record.grid.size <= SMALLEST_SAMPLE
        close = scores[best] > 0.9 * scores["pointwise"]
        doubtful = best == "spacetime" and close and _staggered(trial.blocks[0])
        if doubtful or (small and not clearly_smaller(errors[best], errors["pointwise"])):
            best = "pointwise"
        return AutoSmoother(chosen=candidates[best], withheld_rmsd=scores)

    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        from ulmda.methods.blend import fit_blend

        return fit_blend(self, record, horizon)


def _staggered(block: Block) -> bool:
    """Whether points take regular turns. Withheld values then miss aliases that fill the gaps."""
    seen = np.isfinite(block.values).reshape(len(block.times), -1)
    some, anywhere = seen[:, :: 1 + seen.size // 2**16], np.expand_dims(seen.any(axis=1), 1)
    return stride(block.times, some) > stride(block.times, anywhere)


def _sample(record: Record, length: float, whole_grid: bool) -> list[Block]:
    """Patches that last many times `length`, and are otherwise as wide as the budget allows."""
    if whole_grid:  # A learned transition steps the whole grid, and its filter must settle.
        values = np.clip(100 * record.grid.size, 4 * SMALLEST_SAMPLE, LARGEST_SAMPLE)
        return record.sample(int(values), patches=1, steps=1)
    if record.grid.size == 1:
        return record.sample(SMALLEST_SAMPLE, patches=2)
    from ulmda.methods.spacetime import patches

    quarter = len(record.times) * record.grid.size // 4
    values = np.clip(quarter - SMALLEST_SAMPLE, SMALLEST_SAMPLE, LARGEST_SAMPLE)
    return patches(record, int(values), int(np.clip(np.nan_to_num(8 * length), 64, 2048)))
