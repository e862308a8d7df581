"""Where a block's values go in the box on which the kernel lives."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from ulmda.fields import Array, Grid
from ulmda.smoothing.spacetime.axes import LONGEST_TABLE, Axis, line, scattered

MOST_SCATTERED = 320
"""Uneven times or stations in a tile: their modes cost the cube of this."""
FEW_POINTS = 64
"""A long record of so few points can learn their modes freely, whatever the grid's shape."""


def fits_lattice(times: Array) -> bool:
    """Whether the times are even, give or take absent rows and the lengths of months."""
    jumps = _jumps(times)
    whole = np.maximum(np.rint(jumps), 1)
    return bool(np.all(np.abs(jumps - whole) < 0.15 * whole) and whole.sum() < 2 * len(times))


def _jumps(times: Array) -> Array:
    jumps = np.diff(times)
    return jumps / np.median(jumps) if len(jumps) else jumps


@dataclass(frozen=True)
class Layout:
    axes: tuple[Axis, ...]
    times: Array
    """Along the first axis, in any unit."""
    rows: Array
    """The place of each time along the first axis."""
    points: Array
    """The flat grid index of each point of the other axes."""
    grid_size: int

    @classmethod
    def of(cls, times: Array, grid: Grid, wanted: Array) -> Self:
        """A box that holds every point where `wanted`, of the grid's shape, is true."""
        time, places, rows = _time_axis(times)
        space, points = _space_axes(grid, wanted, len(times))
        return cls((time, *space), places, rows, points, grid.size)

    def pack(self, values: Array) -> Array:
        """From (time, point) to the box, with zeros in added rows."""
        box = np.zeros((self.axes[0].size, *self.points.shape), np.float32)
        box[self.rows] = np.take(values, self.points, axis=1)
        return box

    def unpack(self, box: Array) -> Array:
        """Back to (time, point), with zeros at the points left out."""
        values = np.zeros((len(self.rows), self.grid_size), np.float32)
        values[:, self.points.ravel()] = box[self.rows].reshape(len(self.rows), -1)
        return values


def _time_axis(times: Array) -> tuple[Axis, Array, Array]:
    if len(times) <= MOST_SCATTERED and not fits_lattice(times):
        return scattered(times[:, None]), times, np.arange(len(times))
    jumps = np.clip(np.rint(_jumps(times)), 1, len(times)).astype(int)
    while jumps.sum() >= 2 * len(times):  # The longest gaps shrink, to bound the cost.
        jumps = np.minimum(jumps, jumps.max() // 2)
    rows = np.append(0, np.cumsum(jumps))
    size = int(rows[-1]) + 1
    axis = line(size if size <= LONGEST_TABLE else fft.next_fast_len(size, real=True))
    return axis, np.arange(axis.size), rows


def _space_axes(grid: Grid, wanted: Array, steps: int) -> tuple[list[Axis], Array]:
    index = np.arange(grid.size).reshape(grid.shape)
    places = np.argwhere(wanted)
    if grid.positions is None and len(places) <= min(FEW_POINTS, steps // 4) and grid.shape:
        return [scattered(places)], index[wanted]
    axes: list[Axis] = []
    for number, (size, periodic) in enumerate(zip(grid.shape, grid.periodic)):
        used = np.unique(places[:, number])
        if grid.positions is not None and number == len(grid.shape) - 1:
            axes.append(scattered(grid.positions[used]))
        else:
            used = np.arange(size) if periodic else np.arange(used[0], used[-1] + 1)
            axes.append(line(len(used), periodic))
        index = np.take(index, used, axis=number)
    return [axis for axis in axes if axis.size > 1], index.squeeze()
