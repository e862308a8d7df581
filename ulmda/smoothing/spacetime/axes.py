"""Orthonormal modes along each axis of a block, from the smoothest to the roughest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import fft, fftpack

from ulmda.fields import Array

LONGEST_TABLE = 256
"""Even axes beyond this length use fast transforms, and their modes are not learned."""


@dataclass(frozen=True)
class Table:
    """An axis whose modes are the rows of a matrix."""

    modes: Array
    distances: Array
    """Between each pair of points, in typical spacings."""

    @property
    def size(self) -> int:
        return len(self.distances)

    def analyse(self, values: Array, axis: int) -> Array:
        return along(self.modes, values, axis)

    def synthesise(self, coefficients: Array, axis: int) -> Array:
        return along(self.modes.T, coefficients, axis)

    def variance(self, spectrum: Array, axis: int) -> Array:
        return along(np.square(self.modes.T), spectrum, axis)

    def blur(self, values: Array, axis: int, width: float) -> Array:
        # The cap keeps the weights clear of denormal numbers, which are slow.
        weights = np.exp(-0.5 * np.minimum(self.distances / width, 6) ** 2)
        return along(weights / weights.sum(axis=1, keepdims=True), values, axis)

    def first(self, count: int) -> Self:
        return replace(self, modes=self.modes[:count])


@dataclass(frozen=True)
class Waves:
    """An even axis whose modes are cosines, or cosines and sines round a ring."""

    size: int
    periodic: bool
    count: int
    """How many of the modes are in use."""

    def analyse(self, values: Array, axis: int) -> Array:
        kept = (*[slice(None)] * axis, slice(self.count))
        if not self.periodic:
            return np.ascontiguousarray(fft.dct(values, axis=axis, norm="ortho")[kept])
        return fftpack.rfft(values, axis=axis)[kept] * _column(self._norms(), values, axis)

    def synthesise(self, coefficients: Array, axis: int) -> Array:
        if not self.periodic:
            return fft.idct(coefficients, n=self.size, axis=axis, norm="ortho")
        scaled = coefficients * _column(1 / self._norms(), coefficients, axis)
        return fftpack.irfft(scaled, self.size, axis, overwrite_x=True)  # type: ignore[arg-type]

    def variance(self, spectrum: Array, axis: int) -> Array:
        return spectrum.mean(axis=axis, keepdims=True)

    def blur(self, values: Array, axis: int, width: float) -> Array:
        index = np.arange(self.size)
        half_waves = index + index % 2 if self.periodic else index
        damping = np.exp(-0.5 * np.minimum(np.pi * width * half_waves / self.size, 6) ** 2)
        return self.synthesise(self.analyse(values, axis) * _column(damping, values, axis), axis)

    def first(self, count: int) -> Self:
        return replace(self, count=count)

    def _norms(self) -> Array:
        norms = np.full(self.size, 2 / self.size)
        norms[[0, -1 if self.size % 2 == 0 else 0]] = 1 / self.size
        return np.sqrt(norms[: self.count])


Axis = Table | Waves


@lru_cache(maxsize=16)
def line(size: int, periodic: bool = False) -> Axis:
    """Evenly spaced points."""
    waves = Waves(size, periodic, size)
    if size > LONGEST_TABLE * (1 if fft.next_fast_len(size) == size else 2):
        return waves
    index = np.arange(size, dtype=np.float32)
    apart = np.abs(index[:, None] - index)
    modes = waves.analyse(np.eye(size, dtype=np.float32), 0)
    return Table(modes, np.minimum(apart, size - apart) if periodic else apart)


def scattered(positions: Array) -> Table:
    """Points (size, k) anywhere: a constant, then the eigenvectors of a broad Matérn kernel."""
    offsets = positions[:, None].astype(float) - positions
    apart = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
    scaled = 3 * apart / (apart.max() or 1.0)
    kernel = (1 + scaled) * np.exp(-scaled)
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    modes = np.linalg.eigh(kernel + 1)[1].T[::-1]
    # Counting nearer points makes a spacing mean the same where a mesh is fine and coarse.
    nearer = np.argsort(np.argsort(apart, axis=1, kind="stable"), axis=1)
    distances = nearer / 2 if positions.shape[1] == 1 else np.sqrt(nearer / np.pi)
    return Table(np.ascontiguousarray(modes, np.float32), distances.astype(np.float32))


@dataclass(frozen=True)
class Basis:
    """Products of one mode from each axis. The first axis is time."""

    axes: Sequence[Axis]

    def analyse(self, values: Array) -> Array:
        for index, axis in reversed(list(enumerate(self.axes))):
            values = axis.analyse(values, index)
        return values

    def synthesise(self, coefficients: Array) -> Array:
        for index, axis in enumerate(self.axes):
            coefficients = axis.synthesise(coefficients, index)
        return coefficients

    def variance(self, spectrum: Array) -> Array:
        """Of each value, if the coefficients are independent. Long axes come back with size 1."""
        for index, axis in enumerate(self.axes):
            spectrum = axis.variance(spectrum, index)
        return spectrum

    def blur(self, values: Array, in_time: float, in_space: float) -> Array:
        """Gaussian averages with these widths."""
        for index, axis in enumerate(self.axes):
            if width := in_space if index else in_time:
                values = axis.blur(values, index, width)
        return values

    def leading(self, worth: Array, budget: float) -> tuple["Basis", tuple[slice, ...]]:
        """Without the last modes of each axis, up to `budget` of worth, and the corner left."""
        counts = []
        for index in range(worth.ndim):
            by_mode = worth.sum(axis=tuple(set(range(worth.ndim)) - {index}))
            counts.append(max(1, int(np.sum(np.cumsum(by_mode[::-1]) > budget))))
        shorter = [axis.first(count) for axis, count in zip(self.axes, counts)]
        return Basis(shorter), tuple(slice(count) for count in counts)


def along(matrix: Array, values: Array, axis: int) -> Array:
    """Multiply every line of `values` that runs along `axis` by `matrix`."""
    before, size, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
    if after:
        product = matrix @ values.reshape(math.prod(before), size, -1)
    else:
        product = values.reshape(-1, size) @ matrix.T
    return product.reshape(*before, len(matrix), *after)


def _column(factors: Array, values: Array, axis: int) -> Array:
    """Shaped to multiply `values` along `axis`."""
    return factors.astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
