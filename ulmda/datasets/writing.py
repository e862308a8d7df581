"""Writes results so that a file appears whole or not at all."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK
from xarray.conventions import encode_cf_variable

from ulmda.datasets.axes import bounds_of
from ulmda.datasets.reading import needs_zarr
from ulmda.datasets.storing import store
from ulmda.errors import InputError

_KEPT_ENCODING = {
    *("dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"),
    *("units", "calendar", "coordinates", "grid_mapping", "bounds", "char_dim_name"),
}
_COMPRESSION = {"zlib", "complevel", "shuffle"}


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """A hidden folder on the same disk as a path, removed afterwards."""
    if not beside.absolute().parent.is_dir():
        raise InputError(f"cannot write {beside}: the folder {beside.parent} does not exist")
    with TemporaryDirectory(prefix=".ulmda-", dir=beside.absolute().parent) as folder:
        yield Path(folder)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block ends well."""
    target = Path(path).resolve()
    with scratch_folder(target) as folder:
        partial = folder / f"partial{target.suffix}"
        yield partial
        if partial.is_file():
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        elif target.is_dir():
            target.rename(folder / "replaced")
        partial.replace(target)


def check_output(output: Path, inputs: list[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, a path that would cost the user a file."""
    for path in inputs:
        if output.resolve() == path.resolve() or (
            output.exists() and path.exists() and output.samefile(path)
        ):
            raise InputError(f"{output} is also an input: choose another name")
    is_store = needs_zarr(output) and any(
        (output / name).exists() for name in (".zgroup", "zarr.json")
    )
    if output.is_dir() and not is_store:
        raise InputError(f"{output} is a folder: name a file to write")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists: add --overwrite to replace it")


def require_space(folder: Path, size: int, purpose: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{purpose} needs {size / 1e9:.3g} GB of disk, and {free / 1e9:.3g} GB is free"
        )


def write(dataset: xr.Dataset, path: str | Path, late_attrs: dict[str, Any] | None = None) -> None:
    """Write NetCDF, or Zarr for a path that ends in `.zarr`.

    `late_attrs` holds lazy attributes by variable. They are computed in the same pass as the
    data, and added both to the file and to `dataset`.
    """
    zarr = needs_zarr(Path(path))
    ready = _prepared(dataset, zarr)
    lazy = {
        str(n): encode_cf_variable(v, name=n).data for n, v in ready.variables.items() if v.chunks
    }
    with replacing(path) as partial:
        try:
            attrs = (_write_zarr if zarr else _write_netcdf)(ready, lazy, partial, late_attrs or {})
        except RuntimeError as error:
            if "NetCDF" not in str(error):
                raise
            raise InputError(
                f"could not write {path}: the disk is full or an input is damaged ({error})"
            ) from None
    for name, values in attrs.items():
        dataset[name].attrs.update(values)


def _write_netcdf(dataset: xr.Dataset, lazy: dict[str, Any], path: Path, late_attrs: dict) -> dict:
    dataset.to_netcdf(path, engine="netcdf4", compute=not lazy)
    if not lazy and not late_attrs:
        return {}
    file = netCDF4.Dataset(path, "a")
    try:
        file.set_auto_maskandscale(False)
        attrs = store(
            list(lazy.values()), [file[name] for name in lazy], late_attrs, NETCDF4_PYTHON_LOCK
        )
        for name, values in attrs.items():
            file[name].setncatts(values)
    finally:
        with NETCDF4_PYTHON_LOCK:  # After Ctrl-C, other threads may still be inside the library.
            file.close()
    return attrs


def _write_zarr(dataset: xr.Dataset, lazy: dict[str, Any], path: Path, late_attrs: dict) -> dict:
    import zarr

    dataset.to_zarr(path, compute=False, zarr_format=2, consolidated=False)
    group = zarr.open_group(path)
    attrs = store(list(lazy.values()), [group[name] for name in lazy], late_attrs)
    for name, values in attrs.items():
        group[name].attrs.update({key: np.asarray(v).tolist() for key, v in values.items()})
    zarr.consolidate_metadata(path)
    return attrs


def _prepared(dataset: xr.Dataset, zarr: bool) -> xr.Dataset:
    """A copy whose encodings hold nothing that was tied to the input's layout."""
    dataset = dataset.copy()
    dataset.encoding = {}
    for variable in dataset.variables.values():
        kept = _KEPT_ENCODING if zarr else _KEPT_ENCODING | _COMPRESSION
        encoding = {key: value for key, value in variable.encoding.items() if key in kept}
        if "_FillValue" in encoding:
            encoding.pop("missing_value", None)
        if variable.chunks and (variable.dtype.kind not in "iuf" or not variable.ndim):
            variable.load()
        elif variable.chunks:
            # Each stored chunk is then written once, by one task.
            sizes = [max(chunks) for chunks in variable.chunks]
            variable.data = variable.data.rechunk(sizes)
            encoding["chunks" if zarr else "chunksizes"] = _stored_chunks(sizes, variable.shape)
        variable.encoding = encoding
    # xarray would add fill values and coordinates where CF wants none.
    bounds = set(map(bounds_of, dataset.variables.values()))
    for name, variable in dataset.variables.items():
        if (name in bounds or name in dataset.coords) and "_FillValue" not in variable.attrs:
            variable.encoding.setdefault("_FillValue", None)
        if name in bounds and "coordinates" not in variable.attrs:
            variable.encoding.setdefault("coordinates", None)
    return dataset


def _stored_chunks(sizes: list[int], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Computed chunks, cut along the axes that they span so that one map can be read quickly."""
    for axis, size in enumerate(sizes):
        if size == shape[axis]:
            sizes[axis] = min(size, max(1, 2**15 * size // math.prod(sizes)))
    return tuple(sizes)
