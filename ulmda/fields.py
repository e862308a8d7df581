"""One variable as plain arrays: what every method takes and gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Region = tuple[slice, ...]


@dataclass(frozen=True)
class Grid:
    """Every axis but time. A single series has the shape ()."""

    shape: tuple[int, ...]
    periodic: tuple[bool, ...]
    positions: Array | None = None
    """Cartesian coordinates (points, k) along the last axis, if it lists stations or cells."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def cut(self, region: Region) -> "Grid":
        shape = tuple(len(range(n)[part]) for n, part in zip(self.shape, region))
        periodic = tuple(p and n == m for p, n, m in zip(self.periodic, self.shape, shape))
        return Grid(shape, periodic, None if self.positions is None else self.positions[region[-1]])


@dataclass(frozen=True)
class Block:
    """Observations in memory. The arrays may be views of the user's: never write to them."""

    times: Array
    """Increasing float64, in typical steps: an even record has whole numbers one apart."""
    values: Array
    """Shape (time, *grid.shape), float32 or float64, NaN in gaps."""
    grid: Grid
    weights: Array | None = None
    """Positive, shaped like `values`. An observation's variance is noise_std² / weight."""

    def cut(self, steps: slice, region: Region = ()) -> "Block":
        index = (steps, *region)
        weights = None if self.weights is None else self.weights[index]
        grid = self.grid.cut(region) if region else self.grid
        return Block(self.times[steps], self.values[index], grid, weights)


class Estimate(NamedTuple):
    """The noise-free state and its standard deviation, each (time, *grid.shape)."""

    mean: Array
    std: Array
    members: Array | None = None
    """Shape (time, member, *grid.shape), when the user asks for them."""
    notes: tuple[str, ...] = ()
    """What the user must be told, such as that a filter diverged."""


@dataclass(frozen=True)
class Record:
    """A whole variable, perhaps larger than memory, from which a method reads a bounded part."""

    times: Array
    grid: Grid
    read: Callable[[slice, Region], Block] = field(repr=False)
    cycles: tuple[float, ...] = ()
    """The year and the day in steps, where the axis is dated and resolves them."""
    step: float | None = None
    """The typical step in the axis's own numbers, or None where it is dated."""

    @classmethod
    def of(cls, block: Block, cycles: tuple[float, ...] = (), step: float | None = 1.0) -> "Record":
        return cls(block.times, block.grid, block.cut, cycles, step)

    @property
    def everywhere(self) -> Region:
        return tuple(slice(0, n) for n in self.grid.shape)

    def head(self, steps: int | None) -> "Record":
        """The first `steps` times alone, or all for None."""
        times = self.times[:steps]

        def read(part: slice, region: Region) -> Block:
            return self.read(slice(*part.indices(len(times))), region)

        return replace(self, times=times, read=read)

    def sample(self, values: int, patches: int = 4, steps: int = 4096) -> list[Block]:
        """At most about `values` values, as compact patches of up to `steps` consecutive times.

        A record that fits comes whole. Patches are spread over the observed part of the record,
        and depend on nothing but its shape and gaps.
        """
        count = len(self.times)
        if count * self.grid.size <= values:
            return [self.read(slice(0, count), self.everywhere)]
        share = max(values // patches, 1)
        # Archives store whole maps, so a long window of a vast grid would read all of the file.
        length = min(count, share, max(steps, share // self.grid.size))
        length = min(length, max(256, 2**28 // self.grid.size))
        sides = compact_shape(self.grid.shape, share // length)
        anchors = self._observed
        chosen = anchors[((np.arange(patches) + 0.5) * len(anchors) / patches).astype(int)]
        sizes, limits = np.array([length, *sides]), np.array([count, *self.grid.shape])
        corners = np.unique(np.clip(chosen - sizes // 2, 0, limits - sizes), axis=0)
        boxes = [[slice(int(a), int(a + n)) for a, n in zip(corner, sizes)] for corner in corners]
        return [self.read(box[0], tuple(box[1:])) for box in boxes]

    @cached_property
    def _observed(self) -> Array:
        """Indices (time, *space) of observations in a few stretches, in a well-mixed order."""
        count = len(self.times)
        length = min(count, max(1, 4096 // self.grid.size))
        found: list[Array] = []
        for rank, first in enumerate(np.random.default_rng(0).permutation(count // length)):
            if len(found) >= 4 or (found and rank >= 64):
                break
            start = int(first) * length
            seen = np.isfinite(self.read(slice(start, start + length), self.everywhere).values)
            flat = np.flatnonzero(seen)
            if flat.size:
                flat = flat[np.linspace(0, flat.size - 1, min(flat.size, 512)).astype(int)]
                index = np.stack(np.unravel_index(flat, seen.shape), axis=1)
                index[:, 0] += start
                found.append(index)
        if not found:
            return np.zeros((1, 1 + len(self.grid.shape)), int)
        anchors = np.concatenate(found)
        return anchors[np.random.default_rng(0).permutation(len(anchors))]


def stride(times: Array, seen: Array) -> int:
    """The steps that nearly always part a series' observations, where `seen` is (time, series).

    It is 6 for a six-hourly variable on an hourly axis. Nothing faster can be told from an alias.
    """
    series, rows = np.nonzero(seen.T)
    gaps = np.diff(times[rows])[series[1:] == series[:-1]]
    return max(1, round(np.quantile(gaps, 0.1, method="lower"))) if gaps.size else 1


def compact_shape(shape: tuple[int, ...], points: int) -> tuple[int, ...]:
    """The most cube-like box of at most `points` points that fits in `shape`."""
    sides = list(shape)
    for rank, axis in enumerate(np.argsort(shape, kind="stable")):
        sides[axis] = max(1, min(shape[axis], int(points ** (1 / (len(shape) - rank)) + 1e-9)))
        points //= sides[axis]
    return tuple(sides)
