"""The analysis of one variable from its whole record."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ulmda.fields import Array, Block, Estimate, Region
from ulmda.methods.base import Method, Smoother, Tiling
from ulmda.pipeline.job import Attrs, Job
from ulmda.pipeline.resampling import at_own_pace, interpolate, spread_over, whole_steps
from ulmda.pipeline.tiles import Axis, fade
from ulmda.pipeline.transforms import Rules
from ulmda.smoothing.outliers import Screen

Report = tuple[Counter[str], tuple[str, ...]]


def analyse(job: Job, method: Method, targets: Array | None) -> tuple[dict[str, Any], Attrs, Any]:
    """Arrays by suffix at the observed times or at `targets`, the settings, and the tallies."""
    parts = job.fit(method, lambda method, record: method.smoother(record))
    smoothers = [smoother for smoother, _ in parts]
    native = axis = job.times
    if targets is not None:
        anywhere = all(smoother.takes_any_times for smoother in smoothers)
        native = np.union1d(job.times, targets) if anywhere else whole_steps(job.times, targets)
        axis = np.union1d(native, targets)
    shape = (len(axis), *job.field.grid.shape)
    tiling = Tiling.widest(smoother.tiling(shape) for smoother in smoothers)
    work = _Analysis(parts, job.rules, shape[1:], native, axis, targets)
    rows, dtype = len(job.times if targets is None else targets), job.field.values.dtype
    members = smoothers[0].kept_members
    outputs = (
        [(rows, dtype)] * 2 * len(parts)
        + [(rows, np.dtype("i1"))]
        + [(rows * members, dtype)] * bool(members)
    )
    arrays, tallies = job.run(work, tiling, outputs, partial(_summarise, job.field.notes))
    mean, std = job.rules.restore(arrays[: 2 * len(parts)])
    named = {"": mean, "_std": std, "_filled": arrays[2 * len(parts)]}
    if members:
        named["_members"] = arrays[-1].reshape(rows, members, *shape[1:])
    return named, job.settings([smoother.summary() for smoother in smoothers]), tallies


def _summarise(notes: tuple[str, ...], reports: list[Report]) -> Attrs:
    totals = {
        key: sum(counts[key] for counts, _ in reports) for key in ("used", "filled", "outliers")
    }
    said = dict.fromkeys([*notes, *(note for _, some in reports for note in some)])
    return totals | {"notes": "; ".join(said)}


@dataclass(frozen=True)
class _Analysis:
    parts: list[tuple[Smoother, Screen | None]]
    rules: Rules
    shape: tuple[int, ...]
    native: Array
    """The times that the method itself estimates."""
    axis: Array
    """Those and the targets together."""
    targets: Array | None

    def __call__(self, block: Block, core: Region) -> tuple[Any, ...]:
        missing = np.isnan(block.values)
        own = (slice(None), *core)
        counts = Counter(used=int(missing[own].size - np.count_nonzero(missing[own])))
        empty = None if self.rules.on_model_grid or not missing.any() else missing.all(axis=0)
        rows = slice(None) if self.targets is None else np.searchsorted(self.axis, self.targets)
        missing = spread_over(self.axis, block.times, missing, True)
        if self.rules.max_gap is not None:
            too_long = self.rules.too_long(self.axis, missing)[rows]
            empty = too_long if empty is None else too_long | empty

        arrays: list[Array] = []
        notes: list[str] = []
        for part, (smoother, screen) in enumerate(self.parts):
            plain = self.rules.split(block, part)
            screened, outliers = screen.apply(plain) if screen else (plain, 0)
            if outliers and screened.weights is not None:
                lowered = screened.weights != (1 if plain.weights is None else plain.weights)
                counts["outliers"] = max(
                    counts["outliers"],
                    int((lowered[own] & ~np.isnan(plain.values[own])).sum()),
                )
            values = spread_over(self.axis, block.times, plain.values, np.nan)
            estimate = self.rules.keep_observed(self._smooth(smoother, screened), values)
            for array in (estimate.mean[rows], estimate.std[rows]):
                if empty is not None and empty.any():
                    array = np.where(empty, np.nan, array)
                arrays.append(array.astype(values.dtype, copy=False))
            notes += estimate.notes
        filled = missing[rows]
        if filled.any():
            filled = filled & ~np.isnan(arrays[0])
            counts["filled"] = int(np.count_nonzero(filled[own]))
        arrays.append(filled.view(np.int8))
        if estimate.members is not None:
            arrays.append(
                estimate.members[rows].reshape(-1, *block.grid.shape).astype(values.dtype)
            )
        return *arrays, (counts, tuple(notes))

    def _smooth(self, smoother: Smoother, block: Block) -> Estimate:
        values, weights = spread_over(self.native, block.times, block.values, np.nan), block.weights
        if weights is not None:
            weights = spread_over(self.native, block.times, weights, 1)
        block = Block(self.native, values, block.grid, weights)
        if not smoother.takes_any_times:
            block = at_own_pace(block)
        tiling = smoother.tiling((len(block.times), *self.shape))
        return interpolate(_in_windows(smoother, tiling, block), block, self.axis)


def _in_windows(smoother: Smoother, tiling: Tiling, block: Block) -> Estimate:
    """Smooth a long record a stretch at a time."""
    axis = Axis.of(len(block.times), tiling.core[0], tiling.halo[0])
    if len(axis.sizes) == 1:
        return smoother.smooth(block)
    mean, std = (np.empty(block.values.shape, block.values.dtype) for _ in range(2))
    notes: tuple[str, ...] = ()
    done = 0
    for start, stop in axis.spans:
        estimate, shared = smoother.smooth(block.cut(slice(start, stop))), done - start
        for whole, piece in ((mean, estimate.mean), (std, estimate.std)):
            if shared:
                whole[start:done] = fade(whole[start:done], piece[:shared], 0)
            whole[done:stop] = piece[shared:]
        notes, done = notes + estimate.notes, stop
    # A gap that swallows a whole window gets the series' own level and spread.
    blind = np.isnan(mean)
    points = blind.any(axis=0) & ~blind.all(axis=0)
    if points.any():
        series = block.values[:, points]
        for array, value in ((mean, np.nanmean(series, 0)), (std, np.nanstd(series, 0))):
            array[:, points] = np.where(blind[:, points], value, array[:, points])
    return Estimate(mean, std, notes=notes)
