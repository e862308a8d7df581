"""Opens NetCDF files or Zarr stores as one dataset, with times left as the numbers stored."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

import netCDF4
import numpy as np
import xarray as xr

from ulmda.datasets.axes import find_time
from ulmda.datasets.joining import join
from ulmda.errors import InputError

MEMORY = 2**30


def open_files(
    paths: Sequence[str | Path] | str | Path,
    group: str | None = None,
    time_dim: str | None = None,
    memory: int = MEMORY,
) -> xr.Dataset:
    """One series from one or many files: loaded if it is small beside `memory`, else lazy."""
    files = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    parts = [_open(path, group, time_dim) for path in files]
    small = sum(part.nbytes for part in parts) < memory / 12
    for index, (path, part) in enumerate(zip(files, parts)):
        try:
            parts[index] = part.load() if small else _chunked(part, memory // 48)
        except (OSError, RuntimeError) as error:
            raise InputError(f"{path} is damaged or truncated: {error}") from None
        if small:
            part.close()
    return parts[0] if len(parts) == 1 else join(files, parts, time_dim)


def needs_zarr(path: Path) -> bool:
    if path.suffix == ".zarr" and find_spec("zarr") is None:
        raise InputError(f"{path} needs the zarr package: install ulmda with its [zarr] extra")
    return path.suffix == ".zarr"


def _open(path: Path, group: str | None, time_dim: str | None) -> xr.Dataset:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    zarr = needs_zarr(path)
    if not zarr and (path.is_dir() or not path.stat().st_size):
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'empty'}, not a NetCDF file")
    options: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
    options |= {"engine": "zarr", "consolidated": False} if zarr else {"engine": "netcdf4"}
    try:
        groups = [] if zarr else _inspect(path, group)
        with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
            dataset = xr.open_dataset(path, group=group, **options)
            for parent in PurePosixPath("/", group).parents if group else ():
                with xr.open_dataset(path, group=str(parent), **options) as above:
                    shared = {
                        d: above[d].variable
                        for d in dataset.dims
                        if d in above.coords and d not in dataset.coords
                    }
                    dataset = dataset.assign_coords(
                        {d: v for d, v in shared.items() if v.size == dataset.sizes[d]}
                    )
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path} is not a NetCDF file, or is damaged or truncated ({reason})"
        ) from None
    if groups:
        listed = ", ".join(groups[:8]) + (f" and {len(groups) - 8} more" if len(groups) > 8 else "")
        try:
            dim, _ = find_time(dataset, time_dim)
        except InputError:
            dim = None
        if not any(dim in variable.dims for variable in dataset.data_vars.values()):
            raise InputError(
                f"{path} keeps its series in groups; choose one with --group: {listed}"
            )
        dataset.encoding["notes"] = [f"groups left out (choose one with --group): {listed}"]
    return dataset


def _inspect(path: Path, group: str | None) -> list[str]:
    """The groups below the one asked for, once the file is known to be whole."""
    with netCDF4.Dataset(path) as file:
        # The library reads zeros past the end of a classic file, so a cut one would pass.
        if file.data_model.startswith("NETCDF3") and path.stat().st_size < _classic_size(file):
            raise InputError(f"{path} is truncated: it is shorter than its header says")
        node = file
        for name in PurePosixPath("/", group or "").parts[1:]:
            if name not in node.groups:
                listed = ", ".join(list(node.groups)[:8]) or "none"
                raise InputError(f"{path} has no group {group!r}; its groups include: {listed}")
            node = node.groups[name]
        return [f"{group}/{name}" if group else name for name in node.groups]


def _classic_size(file: netCDF4.Dataset) -> int:
    """The fewest bytes that the classic format needs for this header and its data."""

    def header(owner: Any) -> int:
        values = {key: owner.getncattr(key) for key in owner.ncattrs()}
        sizes = [len(v) if isinstance(v, str) else np.asarray(v).nbytes for v in values.values()]
        return sum(12 + padded(len(key)) + padded(size) for key, size in zip(values, sizes))

    def padded(size: int) -> int:
        return -(-size // 4) * 4

    total = 32 + header(file) + sum(8 + padded(len(name)) for name in file.dimensions)
    for name, v in file.variables.items():
        total += 28 + padded(len(name)) + 4 * v.ndim + header(v) + int(v.size) * v.dtype.itemsize
    return total


def _chunked(dataset: xr.Dataset, limit: int) -> xr.Dataset:
    """Lazy, in chunks of about `limit` bytes that are whole multiples of those on disk."""
    from dask.array.core import normalize_chunks

    for name, variable in dataset.variables.items():
        large = variable.nbytes > (2**12 if variable.ndim > 1 else 2**20)
        if large and variable.dtype.kind in "iuf" and name in dataset.data_vars:
            stored = variable.encoding.get("chunksizes") or variable.encoding.get("chunks")
            sizes = list(stored or (1,) * variable.ndim)
            for axis in reversed(range(variable.ndim)):
                room = max(1, limit // (int(np.prod(sizes)) * variable.dtype.itemsize))
                sizes[axis] = min(variable.shape[axis], sizes[axis] * room)
            chunks = normalize_chunks(tuple(sizes), variable.shape)
            dataset[name] = variable.chunk(
                dict(zip(variable.dims, chunks)), name=f"read-{uuid4().hex}"
            )
    return dataset
