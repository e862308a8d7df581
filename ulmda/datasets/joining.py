"""Joins the datasets of several files into one series."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ulmda.datasets.axes import bounds_of, is_time, place, precedence
from ulmda.datasets.clock import Clock
from ulmda.datasets.gaps import RANGE_KEYS
from ulmda.datasets.ragged import Ragged
from ulmda.datasets.series import with_time
from ulmda.errors import InputError

_PACKING = ("scale_factor", "add_offset")
_STORAGE = (*_PACKING, "dtype", "_FillValue", "missing_value", "_Unsigned")


def join(files: list[Path], parts: list[xr.Dataset], time_dim: str | None) -> xr.Dataset:
    if any(Ragged.find(part) for part in parts):
        raise InputError("files of ragged station arrays cannot be joined: give one at a time")
    timed = [with_time(_with_time_axis(part), time_dim) for part in parts]
    first, dim, time = timed[0]
    aligned = []
    for path, (part, *axis) in zip(files, timed):
        along = [{n for n, v in d.variables.items() if dim in v.dims} for d in (first, part)]
        if axis != [dim, time] or along[0] != along[1]:
            odd = ", ".join(sorted(map(str, along[0] ^ along[1]))) or "their time axes"
            raise InputError(f"{path} and {files[0]} do not form one series: they differ in {odd}")
        for name in first.variables:
            if fault := _mismatch(name, first, part, dim, time):
                raise InputError(f"{path} and {files[0]} do not form one series: {fault}")
        aligned.append(_on_clocks_of(first, part, dim))
    if time is not None:  # The order of the files must not make stamps look out of sequence.
        aligned.sort(key=lambda part: part[time].values[part.sizes[dim] // 2 :][:1].tolist())
    joined = xr.concat(
        aligned, dim, data_vars="minimal", coords="minimal", compat="override", join="override"
    )
    differing = []
    for name, variable in joined.variables.items():
        versions = [part.variables.get(name, variable) for part in aligned]
        if dim in variable.dims:
            _forget_storage(variable, versions)
        elif not variable.ndim and _locates(name, joined):
            differing += [] if all(map(variable.equals, versions)) else [str(name)]
    if differing:
        joined.encoding["notes"] = [f"the files differ in {', '.join(differing)}: one is kept"]
    return joined


def _locates(name: Any, dataset: xr.Dataset) -> bool:
    """Whether a variable says where the values were taken."""
    variable = dataset.variables[name]
    placing = name in dataset.coords or place(name, variable) or "cf_role" in variable.attrs
    return bool(placing) and not is_time(variable)


def _forget_storage(variable: xr.Variable, versions: list[xr.Variable]) -> None:
    """One file's type and packing may not hold the values of another."""

    def differ(*keys: str) -> bool:
        return len({str([v.encoding.get(key) for key in keys]) for v in versions}) > 1

    if differ(*_PACKING) or is_time(variable):
        variable.attrs = {k: v for k, v in variable.attrs.items() if k not in RANGE_KEYS}
    if differ(*_PACKING, "dtype"):
        variable.encoding = {k: v for k, v in variable.encoding.items() if k not in _STORAGE}


def _with_time_axis(part: xr.Dataset) -> xr.Dataset:
    """A file of one snapshot, whose time is a scalar, as a series of one step."""
    times = {name: v for name, v in part.variables.items() if is_time(v)}
    if not times or any(variable.ndim for variable in times.values()):
        return part
    name = min(times, key=lambda name: precedence(name, times[name]))
    fields = [
        n
        for n, v in part.data_vars.items()
        if n == bounds_of(times[name]) or (v.ndim and not str(n).endswith(("bnds", "bounds")))
    ]
    part = part.set_coords(name)
    return part.drop_vars([*fields, name]).merge(part[fields].expand_dims(name), compat="override")


def _mismatch(
    name: Any, first: xr.Dataset, part: xr.Dataset, dim: str, time: str | None
) -> str | None:
    ours, theirs = first.variables[name], part.variables.get(name)
    if theirs is None:
        return None
    if {**ours.sizes, dim: 0} != {**theirs.sizes, dim: 0}:
        return f"{name} has another shape"
    if dim not in ours.dims and ours.ndim and _locates(name, first):
        numeric = ours.dtype.kind in "iuf"
        same = (
            np.allclose(ours, theirs, rtol=1e-6, equal_nan=True) if numeric else ours.equals(theirs)
        )
        return None if same else f"their {name} coordinates differ"
    units = [str(variable.attrs.get("units", "")).strip() for variable in (ours, theirs)]
    if name != time and not is_time(ours) and units[0] != units[1]:
        return f"{name} is in {units[1]!r} and in {units[0]!r}"
    return None


def _on_clocks_of(first: xr.Dataset, part: xr.Dataset, dim: str) -> xr.Dataset:
    """With its times and their bounds in the first file's units."""
    converted = {}
    for name, variable in first.variables.items():
        if dim in variable.dims and is_time(variable):
            clock, own = Clock.of(variable), Clock.of(part.variables[name])
            for key in (name, bounds_of(variable)) if clock != own else ():
                if key in part.variables:
                    stamps = clock.stamps(clock.convert(own.numbers(part[key].values), own))
                    converted[key] = (part[key].dims, stamps, first[key].attrs)
    return part.assign(converted)
