"""One variable made ready for a method: sampled for tuning, then worked on tile by tile."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dask
import numpy as np

from ulmda.datasets.cadence import Cadence
from ulmda.datasets.series import Field
from ulmda.errors import require_memory
from ulmda.fields import Array, Block, Record, Region
from ulmda.methods.base import Method, Tiling
from ulmda.pipeline.scratch import Scratch
from ulmda.pipeline.tiles import Tiles, Work
from ulmda.pipeline.transforms import Rules
from ulmda.smoothing.outliers import Screen

Attrs = dict[str, Any]
Tuned = TypeVar("Tuned")
_SCREEN_SAMPLE = 2**16


@dataclass(frozen=True)
class Job:
    field: Field
    rules: Rules
    cadence: Cadence
    times: Array
    """In steps."""
    order: Array | None
    """How the last axis was shuffled to bring neighbouring stations together."""
    scratch: Path | None
    """A folder for copies of a field that is larger than memory."""

    @classmethod
    def of(
        cls, field: Field, rules: Rules, cadence: Cadence, times: Array, scratch: Path | None = None
    ) -> "Job":
        positions = field.grid.positions
        order = None if positions is None or rules.on_model_grid else _nearby_order(positions)
        arrays = [array for array in (field.values, field.weights) if array is not None]
        if positions is not None and order is not None:
            arrays = [array[..., order] for array in arrays]
            field = replace(field, grid=replace(field.grid, positions=positions[order]))
        if scratch is not None and dask.is_dask_collection(field.values):
            arrays = [np.asanyarray(array, like=field.values) for array in arrays]
            arrays, rejected = Scratch.copies(arrays, scratch, field.rejected)
            field = replace(field, rejected=rejected)
        field = replace(field, values=arrays[0], weights=arrays[1] if len(arrays) > 1 else None)
        return cls(field, rules, cadence, times, order, scratch)

    def fit(
        self, method: Method, tune: Callable[[Method, Record], Tuned], known: int | None = None
    ) -> list[tuple[Tuned, Screen | None]]:
        """For each part, what is tuned on the first `known` times, and the screen for outliers."""
        if (noise_std := self.field.traits.noise_std or method.noise_std) is not None:
            method = method.model_copy(update={"noise_std": noise_std / self.rules.scale})
        step = self.cadence.step if self.cadence.clock.origin is None else None
        fitted = []
        for part in range(self.rules.parts):
            read, screen = partial(self._read, part, None), None
            record = Record(self.times, self.field.grid, read, self.cadence.cycles, step)
            # Peaks are what a quantity like rain is made of.
            if method.screens_outliers and not self.field.traits.meaning.piled:
                screen = Screen.fit(record.head(known).sample(_SCREEN_SAMPLE))
                record = replace(record, read=partial(self._read, part, screen))
            fitted.append((tune(method, record.head(known)), screen))
        return fitted

    def _read(self, part: int, screen: Screen | None, steps: slice, region: Region) -> Block:
        field, index = self.field, (steps, *region)
        weights = None if field.weights is None else np.asarray(field.weights[index])
        grid = field.grid.cut(region) if region else field.grid
        block = Block(self.times[steps], np.asarray(field.values[index]), grid, weights)
        block = self.rules.split(block, part)
        return screen.apply(block)[0] if screen else block

    def run(
        self,
        work: Work,
        tiling: Tiling,
        outputs: list[tuple[int, Any]],
        summarise: Callable[[list[Any]], Attrs],
    ) -> tuple[list[Any], Any]:
        """The outputs over the whole grid and a summary of the reports, lazy if the input is."""
        field, tiles = self.field, Tiles.of(self.field.grid, tiling)
        joined = self.joiner(tiles)
        lazy = not isinstance(field.values, np.ndarray)
        points = math.prod(max(axis.sizes) for axis in tiles.axes) if lazy else field.grid.size
        size = points * sum(rows * np.dtype(kind).itemsize for rows, kind in outputs)
        require_memory(size, f"the result for {field.name}")
        if not lazy and math.prod(tiles.counts) == 1:
            *arrays, report = work(Block(self.times, field.values, field.grid, field.weights), ())
            return [*map(joined, arrays)], self.tallies(summarise([report]), field.rejected)
        task = work, self.times, field.values, field.weights, outputs
        if not lazy:
            arrays, reports = tiles.compute(*task)
            return [*map(joined, arrays)], self.tallies(summarise(reports), field.rejected)
        pieces, reports = tiles.map(*task)
        if self.scratch is None or (self.order is None and not tiles.overlap):
            arrays = [*map(joined, pieces)]
        else:
            # Joining needs many tiles at once, so they wait on disk and are joined map by map.
            copies, reports = Scratch.copies(pieces, self.scratch, reports)
            maps = [copy.by_maps() for copy in copies]
            arrays = [
                m.map_blocks(joined, chunks=(m.chunks[0], *field.grid.shape), meta=m._meta)
                for m in maps
            ]
        return arrays, dask.delayed(self.tallies)(dask.delayed(summarise)(reports), field.rejected)

    def joiner(self, tiles: Tiles) -> Callable[[Any], Any]:
        """Turns tiles laid side by side into one array, in the user's order of points."""
        back = None if self.order is None else np.argsort(self.order)
        return lambda pieces: tiles.join(pieces) if back is None else tiles.join(pieces)[..., back]

    @staticmethod
    def tallies(summary: Attrs, rejected: int) -> Attrs:
        return _attributes(summary | {"rejected": int(rejected)})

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
            found["fill_only"] = True
        return _attributes(found)


def _attributes(found: Attrs) -> Attrs:
    blank = [key for key, value in found.items() if isinstance(value, str) and not value]
    return {f"ulmda_{key}": _storable(value) for key, value in found.items() if key not in blank}


def _storable(value: Any) -> Any:
    """NetCDF attributes have no booleans, and CF has no 64-bit integers."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | np.integer):
        return np.int32(value) if abs(int(value)) < 2**31 else float(value)
    return value


def _nearby_order(positions: Array) -> Array | None:
    """An order in which runs of points lie together, unless the given one is about as good."""
    if len(positions) <= 512:
        return None
    from scipy.spatial import KDTree

    order = KDTree(positions).indices

    def extent(points: Array) -> float:
        return float(np.median(np.linalg.norm(points[256:] - points[:-256], axis=1)))

    return order if extent(positions) > 2 * extent(positions[order]) else None
