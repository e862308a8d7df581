"""One variable made ready for a method: sampled for tuning, then worked on tile by tile."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import numpy as np

from ulmda.datasets.cadence import Cadence
from ulmda.datasets.series import Field
from ulmda.datasets.storing import store
from ulmda.errors import require_memory
from ulmda.fields import Array, Block, Record, Region
from ulmda.methods.base import Method, Tiling
from ulmda.pipeline.scratch import Scratch
from ulmda.pipeline.tiles import Tiles, Work
from ulmda.pipeline.transforms import Rules
from ulmda.smoothing.outliers import Screen

Attrs = dict[str, Any]
_SCREEN_SAMPLE = 2**16


@dataclass(frozen=True)
class Job:
    field: Field
    method: Method
    rules: Rules
    cadence: Cadence
    times: Array
    """In steps."""
    order: Array | None = None
    """How the last axis was shuffled to bring neighbouring stations together."""

    @classmethod
    def of(
        cls,
        field: Field,
        method: Method,
        cadence: Cadence,
        times: Array,
        scratch: Path | None = None,
        shuffle: bool = True,
    ) -> "Job":
        rules = Rules.of(field.traits, method)
        noise_std = field.traits.noise_std or method.noise_std
        if noise_std is not None:
            method = method.model_copy(update={"noise_std": noise_std / rules.scale})
        order = _nearby_order(field.grid.positions) if shuffle and not method.uses_model else None
        arrays = [array for array in (field.values, field.weights) if array is not None]
        if order is not None and field.grid.positions is not None:
            arrays = [array[..., order] for array in arrays]
            field = replace(field, grid=replace(field.grid, positions=field.grid.positions[order]))
        if scratch is not None and dask.is_dask_collection(field.values):
            arrays = [np.asanyarray(a, like=field.values) for a in arrays]
            arrays, rejected = Scratch.copies(arrays, scratch, field.rejected)
            field = replace(field, rejected=rejected)
        field = replace(field, values=arrays[0], weights=arrays[1] if len(arrays) > 1 else None)
        return cls(field, method, rules, cadence, times, order)

    @property
    def lazy(self) -> bool:
        return not isinstance(self.field.values, np.ndarray)

    def records(self, known: int | None = None) -> list[tuple[Record, Screen | None]]:
        """For each part, its first `known` times to tune on, and its screen for outliers."""
        return [self._record(part, known) for part in range(self.rules.parts)]

    def _record(self, part: int, known: int | None) -> tuple[Record, Screen | None]:
        field = self.field

        def read(steps: slice, region: Region) -> Block:
            values = np.asarray(field.values[(steps, *region)])
            weights = None if field.weights is None else np.asarray(field.weights[(steps, *region)])
            grid = field.grid.cut(region) if region else field.grid
            return self.rules.split(Block(self.times[steps], values, grid, weights), part)

        step = self.cadence.step if self.cadence.clock.origin is None else None
        record = Record(self.times, field.grid, read, self.cadence.cycles, step)
        record = record if known is None else record.head(known)
        # Peaks are what a quantity like rain is made of.
        if not self.method.screens_outliers or field.traits.meaning.piled:
            return record, None
        screen, raw = Screen.fit(record.sample(_SCREEN_SAMPLE)), record.read
        return replace(
            record, read=lambda steps, region: screen.apply(raw(steps, region))[0]
        ), screen

    def run(
        self,
        work: Work,
        tiling: Tiling,
        outputs: list[tuple[int, Any]],
        summarise: Callable[[list[Any]], Attrs],
    ) -> tuple[list[Any], Any]:
        """The outputs over the whole grid and a summary of the reports, lazy if the input is."""
        field, tiles = self.field, Tiles.of(self.field.grid, tiling)
        points = math.prod(max(axis.sizes) for axis in tiles.axes) if self.lazy else field.grid.size
        require_memory(
            points * sum(rows * np.dtype(kind).itemsize for rows, kind in outputs),
            f"the result for {field.name}",
        )
        if not self.lazy and math.prod(tiles.counts) == 1:
            *arrays, report = work(Block(self.times, field.values, field.grid, field.weights), ())
            return [self.unshuffled(array) for array in arrays], self.tallies(
                summarise([report]), field.rejected
            )
        arrays, reports = tiles.map(work, self.times, field.values, field.weights, outputs)
        if self.lazy:
            attrs = dask.delayed(self.tallies)(dask.delayed(summarise)(reports), field.rejected)
            return [self.unshuffled(array) for array in arrays], attrs
        targets = [np.empty(array.shape, array.dtype) for array in arrays]
        reports = store(arrays, targets, reports)
        return [self.unshuffled(array) for array in targets], self.tallies(
            summarise(reports), field.rejected
        )

    def unshuffled(self, array: Any) -> Any:
        return array if self.order is None else array[..., np.argsort(self.order)]

    @staticmethod
    def tallies(summary: Attrs, rejected: int) -> Attrs:
        summary = summary | {"rejected": int(rejected)}
        return {
            f"ulmda_{key}": _storable(value) for key, value in summary.items() if not _blank(value)
        }

    def settings(self, summaries: list[dict[str, Any]]) -> Attrs:
        """What was chosen and found, in the variable's units, as attributes."""
        found = dict(summaries[0])
        for key in found if self.rules.circle else ():
            if key == "noise_std" or "rmsd" in key:
                found[key] = self.rules.scale * math.sqrt(
                    np.mean([s.get(key, found[key]) ** 2 for s in summaries])
                )
        if "length" in found and math.isfinite(self.cadence.seconds):
            found["length_seconds"] = found["length"] * self.cadence.seconds
        if self.rules.circle:
            found["period"] = self.rules.circle[1]
        elif np.isfinite(self.rules.bounds).any():
            found["bounds"] = np.array(self.rules.bounds)
        if self.rules.fill_only:
            found["fill_only"] = "true"
        return {
            f"ulmda_{key}": _storable(value) for key, value in found.items() if not _blank(value)
        }


def _blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value)


def _storable(value: Any) -> Any:
    """NetCDF attributes have no booleans, and CF has no 64-bit integers."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | np.integer):
        return np.int32(value) if abs(int(value)) < 2**31 else float(value)
    return value


def _nearby_order(positions: Array | None) -> Array | None:
    """An order in which runs of points lie together, unless the given one is about as good."""
    if positions is None or len(positions) <= 512:
        return None
    from scipy.spatial import KDTree

    order = KDTree(positions).indices

    def extent(points: Array) -> float:
        return float(np.median(np.linalg.norm(points[256:] - points[:-256], axis=1)))

    return order if extent(positions) > 2 * extent(positions[order]) else None
