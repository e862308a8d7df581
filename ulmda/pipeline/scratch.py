"""An uncompressed copy of a field on disk, so that each stored chunk is decompressed once."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from ulmda.datasets.storing import store
from ulmda.datasets.writing import require_space
from ulmda.fields import Array, Region

_MAPPED_BYTES = 2**24  # Mapped pages count as the process's memory until the map is closed.


@dataclass(frozen=True)
class Scratch:
    """A (time, *space) array that takes slices. It pickles as its path."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def copies(cls, arrays: list[Any], folder: Path, extras: Any) -> tuple[list["Scratch"], Any]:
        """Copies of dask arrays, and `extras` computed in the same pass."""
        require_space(
            folder, sum(array.nbytes for array in arrays), "a temporary copy beside the output"
        )
        copies = [cls(folder / uuid4().hex, array.shape, array.dtype) for array in arrays]
        for copy in copies:
            np.memmap(copy.path, copy.dtype, "w+", shape=copy.shape)
        return copies, store(arrays, copies, extras)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def by_maps(self) -> Any:
        """As a dask array whose chunks span all of space."""
        import dask.array as da

        rows = max(1, _MAPPED_BYTES // (math.prod(self.shape[1:]) * self.dtype.itemsize))
        meta = np.empty((0,) * self.ndim, self.dtype)
        return da.from_array(self, (rows, *self.shape[1:]), name=False, meta=meta)

    def __getitem__(self, region: Region) -> Array:
        values = np.empty(np.broadcast_to(0, self.shape)[region].shape, self.dtype)
        for ours, theirs in self._slabs(region):
            values[theirs] = np.memmap(self.path, self.dtype, "r", shape=self.shape)[ours]
        return values

    def __setitem__(self, region: Region, values: Array) -> None:
        for ours, theirs in self._slabs(region):
            np.memmap(self.path, self.dtype, "r+", shape=self.shape)[ours] = values[theirs]

    def _slabs(self, region: Region) -> list[tuple[Region, slice]]:
        start, stop, _ = region[0].indices(self.shape[0])
        rows = np.broadcast_to(0, self.shape)[region].shape[1:2]
        # The system maps at least 64 kB round each place that is touched.
        touched = max(2**16, math.prod(rows + self.shape[2:]) * self.dtype.itemsize)
        length = max(
            1, _MAPPED_BYTES // min(touched, math.prod(self.shape[1:]) * self.dtype.itemsize)
        )
        edges = [(a, min(a + length, stop)) for a in range(start, stop, length)]
        return [((slice(a, b), *region[1:]), slice(a - start, b - start)) for a, b in edges]
