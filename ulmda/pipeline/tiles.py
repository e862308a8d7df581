"""Cuts a field into overlapping tiles, works on each, and cross-fades the results."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any
from uuid import uuid4

import dask
import numpy as np

from ulmda.datasets.storing import active_client, compute_here, store
from ulmda.fields import Array, Block, Grid, Region
from ulmda.methods.base import Tiling
from ulmda.pipeline.threads import one_blas_thread

Work = Callable[[Block, Region], tuple[Any, ...]]
"""Takes a tile and its part within the halo. Gives (rows, *space) arrays, then a report."""


@dataclass(frozen=True)
class Axis:
    """Where one axis is cut. Each piece reaches `halo` past its edges, wrapping if periodic."""

    edges: tuple[int, ...]
    halo: int
    periodic: bool

    @classmethod
    def of(cls, size: int, core: int, halo: int, periodic: bool = False) -> "Axis":
        count = math.ceil(size / core)
        if halo == 0:
            return cls((*range(0, size, core), size), 0, periodic)
        edges = tuple(size * index // count for index in range(count + 1))
        return cls(edges, min(halo, size // count // 2) if count > 1 else 0, periodic)

    @property
    def spans(self) -> list[tuple[int, int]]:
        spans = [(a - self.halo, b + self.halo) for a, b in itertools.pairwise(self.edges)]
        return spans if self.periodic else [(max(a, 0), min(b, self.edges[-1])) for a, b in spans]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(b - a for a, b in self.spans)

    def slices(self, span: tuple[int, int]) -> list[slice]:
        (start, stop), size = span, self.edges[-1]
        parts = [(start + size, size), (max(start, 0), min(stop, size)), (0, stop - size)]
        return [slice(a, b) for a, b in parts if a < b]

    def join(self, pieces: Any, axis: int) -> Any:
        """One array from the pieces laid end to end along `axis`."""
        if not self.halo:
            return pieces
        width, ends = 2 * self.halo, np.cumsum(self.sizes).tolist()

        def part(array: Any, start: int, stop: int) -> Any:
            return array[(slice(None),) * axis + (slice(start, stop),)]

        def seam(end: int, start: int) -> Any:
            left, right = part(pieces, end - width, end), part(pieces, start, start + width)
            if isinstance(left, np.ndarray):
                return fade(left, right, axis)
            return left.map_blocks(partial(fade, axis=axis), right, meta=left._meta)

        margin = width if self.periodic else 0
        parts, start = [], margin
        for end in ends[:-1]:
            parts += [part(pieces, start, end - width), seam(end, end)]
            start = end + width
        parts.append(part(pieces, start, ends[-1] - margin))
        if self.periodic:
            closing = seam(ends[-1], 0)
            parts = [part(closing, self.halo, width), *parts, part(closing, 0, self.halo)]
        return np.concatenate([p for p in parts if p.shape[axis]], axis)


def fade(left: Array, right: Array, axis: int) -> Array:
    """From `left` at the start of an axis to `right` at its end."""
    if left.dtype.kind != "f":
        return left
    width = left.shape[axis]
    ramp = np.sin((np.arange(width, dtype=left.dtype) + 0.5) * (np.pi / 2 / width)) ** 2
    mixed = left + ramp.reshape(-1, *(1,) * (left.ndim - axis - 1)) * (right - left)
    return np.where(np.isnan(mixed), np.fmax(left, right), mixed)


@dataclass(frozen=True)
class Tiles:
    """The cuts through space. A tile holds the whole time axis."""

    grid: Grid
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, grid: Grid, tiling: Tiling) -> "Tiles":
        cuts = zip(grid.shape, tiling.core[1:], tiling.halo[1:], grid.periodic)
        return cls(grid, tuple(Axis.of(*cut) for cut in cuts))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(axis.edges) - 1 for axis in self.axes)

    @property
    def overlap(self) -> bool:
        return any(axis.halo for axis in self.axes)

    def __iter__(self) -> Iterator[tuple[tuple[int, int], ...]]:
        return itertools.product(*(axis.spans for axis in self.axes))

    def read(
        self, values: Any, spans: Sequence[tuple[int, int]], index: tuple = (slice(None),)
    ) -> Any:
        """One tile of anything that takes slices, as a view where possible."""
        depth = len(index) - 1
        if values is None or depth == len(spans):
            return None if values is None else values[index]
        parts = [
            self.read(values, spans, (*index, s)) for s in self.axes[depth].slices(spans[depth])
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, depth + 1)

    def grid_of(self, spans: Sequence[tuple[int, int]]) -> Grid:
        shape = tuple(stop - start for start, stop in spans)
        periodic = tuple(
            axis.periodic and count == 1 for axis, count in zip(self.axes, self.counts)
        )
        positions = self.grid.positions
        return Grid(
            shape,
            periodic,
            None if positions is None else positions.take(range(*spans[-1]), 0, mode="wrap"),
        )

    def blocks(self, times: Array, values: Any, weights: Any) -> Iterator[Block]:
        for spans in self:
            tile, weight = (self.read(array, spans) for array in (values, weights))
            yield Block(
                times,
                np.asarray(tile),
                self.grid_of(spans),
                weight if weight is None else np.asarray(weight),
            )

    def join(self, pieces: Any) -> Any:
        for number, axis in enumerate(self.axes):
            pieces = axis.join(pieces, number + 1)
        return pieces

    def gather(self, pieces: list[Array]) -> Array:
        """The tiles' arrays, given in the order of iteration, side by side."""
        nested = np.empty(len(pieces), object)
        for index, piece in enumerate(pieces):
            nested[index] = piece
        return np.block(nested.reshape(self.counts).tolist())

    def compute(
        self,
        work: Work,
        times: Array,
        values: Array,
        weights: Array | None,
        outputs: list[tuple[int, Any]],
    ) -> tuple[list[Array], list[Any]]:
        """Like `map`, but now, for arrays in memory."""
        starts = [np.cumsum((0, *axis.sizes)).tolist() for axis in self.axes]
        targets = [np.empty((rows, *(s[-1] for s in starts)), dtype) for rows, dtype in outputs]
        if active_client():
            pieces, reports = self.map(work, times, values, weights, outputs)
            return targets, store(pieces, targets, reports)

        def fill(index: tuple[int, ...], spans: Sequence[tuple[int, int]]) -> Any:
            tile, weight = (self.read(array, spans) for array in (values, weights))
            *arrays, report = _work_on(work, times, self, tile, weight, (0, *index))
            region = (slice(None), *(slice(s[i], s[i + 1]) for s, i in zip(starts, index)))
            for target, array in zip(targets, arrays):
                target[region] = array
            return report

        tasks = [
            dask.delayed(partial(fill, *tile))() for tile in zip(np.ndindex(self.counts), self)
        ]
        return targets, compute_here(tasks)

    def map(
        self, work: Work, times: Array, values: Any, weights: Any, outputs: list[tuple[int, Any]]
    ) -> tuple[list[Any], list[Any]]:
        """For each (rows, dtype), the lazy tiles side by side; and each tile's lazy report."""
        import dask.array as da

        inputs = [self._lazy(array) for array in (values, weights) if array is not None]
        meta = np.empty((0,) * values.ndim, object)
        task = partial(_work_on, work, times, self)
        results = da.map_blocks(task, *inputs, meta=meta, name=f"ulmda-{uuid4().hex}")
        sizes = tuple(axis.sizes for axis in self.axes)
        arrays = [
            results.map_blocks(
                itemgetter(index), chunks=((rows,), *sizes), meta=np.empty(meta.shape, dtype)
            )
            for index, (rows, dtype) in enumerate(outputs)
        ]
        reports = results.map_blocks(itemgetter(-1), meta=meta).to_delayed(optimize_graph=False)
        return arrays, list(reports.flat)

    def _lazy(self, values: Any) -> Any:
        """A dask array whose chunks are the tiles, halos included."""
        import dask.array as da
        from dask.task_spec import DataNode, Task

        chunks = ((values.shape[0],), *(axis.sizes for axis in self.axes))
        if isinstance(values, da.Array):
            for number, axis in enumerate(self.axes, 1):
                if axis.halo:
                    parts = [
                        (slice(None),) * number + (s,)
                        for span in axis.spans
                        for s in axis.slices(span)
                    ]
                    values = da.concatenate([values[part] for part in parts], number)
            return values.rechunk(chunks)
        name, graph = f"tile-{uuid4().hex}", {}
        for index, spans in zip(np.ndindex(self.counts), self):
            key = (name, 0, *index)
            in_memory = isinstance(values, np.ndarray)
            graph[key] = (
                DataNode(key, self.read(values, spans))
                if in_memory
                else Task(key, partial(self.read, values, spans))
            )
        return da.Array(graph, name, chunks, meta=np.empty((0,) * values.ndim, values.dtype))


def _work_on(
    work: Work,
    times: Array,
    tiles: Tiles,
    values: Array,
    weights: Array | None = None,
    block_id: tuple[int, ...] = (),
) -> tuple[Any, ...]:
    spans = [axis.spans[index] for axis, index in zip(tiles.axes, block_id[1:])]
    core = tuple(
        slice(axis.edges[index] - start, axis.edges[index + 1] - start)
        for axis, index, (start, _) in zip(tiles.axes, block_id[1:], spans)
    )
    with one_blas_thread():
        return work(Block(times, values, tiles.grid_of(spans), weights), core)
