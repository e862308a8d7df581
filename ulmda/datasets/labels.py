"""Puts the input's dimensions, coordinates and attributes back on results."""

import re
from typing import Any

import numpy as np
import xarray as xr

from ulmda.datasets.axes import bounds_of, is_time, place, text_dates
from ulmda.datasets.cadence import Cadence
from ulmda.datasets.clock import Clock, add_months, is_dated
from ulmda.datasets.gaps import FLAG_KEYS, RANGE_KEYS
from ulmda.datasets.series import Field, Series
from ulmda.fields import Array

_STALE = {
    *RANGE_KEYS,
    *FLAG_KEYS,
    "actual_range",
    "unpacked_valid_range",
    "_ChunkSizes",
    "least_significant_digit",
}
_PLACING = ("grid_mapping", "mesh", "location", "coordinates", "cell_measures", "geometry")
_COMPRESSION = ("zlib", "complevel", "shuffle")
_CF_UNITS = {"gpm": "m", "psu": "1e-3"}  # common spellings that CF rejects
_CF_UNITS |= dict.fromkeys(("(0 - 1)", "fraction", "unitless", "dimensionless", "none", "-"), "1")
SUFFIXES = ("_std", "_filled", "_members", "_filtered", "_filtered_std")


def frame(series: Series, names: list[str], times: Array | None, cadence: Cadence) -> xr.Dataset:
    """All that passes through, on the series' own times or on new ones."""
    dataset = series.dataset
    ours = [
        name + end for name in names if "ulmda_method" in dataset[name].attrs for end in SUFFIXES
    ]
    dataset = dataset.drop_vars([*names, *ours], errors="ignore")
    if times is None:
        return (
            dataset.isel({series.dim: series.firsts}, missing_dims="ignore")
            if series.repeats
            else dataset
        )
    result = dataset.drop_dims(series.dim, errors="ignore")
    if series.time is None:
        return result.assign_coords({series.dim: times})
    for name, variable in dataset.variables.items():
        if series.dim in variable.dims:
            old = variable.transpose(series.dim, ...)
            if (moved := _moved(str(name), old, series, times, cadence)) is not None:
                result[name] = moved.transpose(*variable.dims)
    return result.set_coords([name for name in dataset.coords if name in result.variables])


def _moved(
    name: str, variable: xr.Variable, series: Series, times: Array, cadence: Cadence
) -> xr.Variable | None:
    """A passing variable at new times, if it is a time itself or a coordinate that stays put."""
    clock, dataset = series.clock, series.dataset
    if name == series.time:
        return _like(variable, clock.stamps(times))
    if text_dates(variable) is not None and clock.origin:
        first = variable[:1].values.astype(str)[0]
        zone = "Z" if re.search(r"(Z|:\d\d[-+][\d:]+)$", first) else ""
        separator = "_" if "_" in first else "T"
        texts = [date.isoformat(separator, "seconds") + zone for date in clock.dates(times)]
        kind = "S" if variable.dtype.kind == "S" else "U"
        return xr.Variable(variable.dims, np.array(texts, kind), variable.attrs)
    # Bounds have the units of the variable that names them.
    owner = next((v for v in dataset.variables.values() if bounds_of(v) == name), variable)
    timed = is_time(owner) or series.dim == name or owner is dataset.variables[series.time]
    fixed = name in dataset.coords or place(name, variable)
    if fixed and variable.shape[0] > timed and variable[0].equals(variable[-1]):
        return variable[np.zeros(len(times), int)]
    if not timed or variable.ndim > 2:
        return None
    own = Clock.of(variable if is_dated(variable) else owner)
    ends, last = own.numbers(variable[-1:].values), series.numbers[-1]
    if owner is not variable and cadence.months and own.origin and np.isfinite(ends).all():
        months = cadence.months * (cadence.steps(times) - cadence.steps(np.array([last])))
        if np.allclose(months, np.rint(months)):
            edges = own.dates(ends[0])
            dates = np.array([[add_months(edge, round(m)) for edge in edges] for m in months])
            return _like(variable, own.stamps(own.from_dates(dates)))
    if bool(own.seconds) != bool(clock.seconds):
        return None
    elapsed = (times - last) * ((clock.seconds or 1) / (own.seconds or 1))
    return _like(variable, own.stamps(ends + elapsed.reshape(-1, *(1,) * (variable.ndim - 1))))


def _like(variable: xr.Variable, stamps: Array) -> xr.Variable:
    """New stamps in the old type where it holds them exactly, and in float64 otherwise."""
    if (
        variable.dtype.kind in "iu"
        and np.abs(stamps).max() < np.iinfo(variable.dtype).max
        and (stamps >= 0).all()
    ):
        whole = np.rint(stamps)
        stamps = whole.astype(variable.dtype) if np.abs(stamps - whole).max() < 1e-6 else stamps
    attrs = {key: value for key, value in variable.attrs.items() if key not in _STALE}
    encoding = {
        key: variable.encoding[key] for key in ("units", "calendar") if key in variable.encoding
    }
    if encoding:
        encoding["dtype"] = "float64"
    return xr.Variable(variable.dims, stamps, attrs, encoding)


def label(
    series: Series,
    field: Field,
    arrays: dict[str, Any],
    bounds: tuple[float, float],
    lead: bool = False,
) -> dict[str, xr.Variable]:
    """Variables for arrays of shape (time, *space), keyed by the suffix of their names."""
    name, source = field.name, series.dataset.variables[field.name]
    title = source.attrs.get("long_name", source.attrs.get("standard_name", name))
    own = {
        k: v for k, v in source.attrs.items() if k not in _STALE and not str(k).startswith("ulmda_")
    }
    units = (
        {"units": _CF_UNITS.get(str(own["units"]).lower(), own["units"])} if "units" in own else {}
    )
    if field.traits.meaning.circle:
        units = {"units": "degree" if field.traits.meaning.circle[1] == 360 else "radian"}
    ancillary = [
        *str(own.get("ancillary_variables", "")).split(),
        *(name + end for end in arrays if end),
    ]
    attrs: dict[str, dict[Any, Any]] = {
        "": own | {"ancillary_variables": " ".join(dict.fromkeys(ancillary))},
        "_std": {"long_name": f"standard error of {title}", **units},
        "_members": {"long_name": f"ensemble members of {title}", **units},
        "_filtered": {"long_name": f"{title} at the last observation", **units},
        "_filtered_std": {
            "long_name": f"standard error of {title} at the last observation",
            **units,
        },
        "_filled": {
            "long_name": f"whether {title} was estimated where there was no observation",
            "flag_values": np.array([0, 1], "i1"),
            "flag_meanings": "not_filled filled",
        },
    }
    validity = field.traits.validity
    for key, limit in (
        ("valid_min", min(validity.low, bounds[0])),
        ("valid_max", max(validity.high, bounds[1])),
    ):
        if np.isfinite(limit):
            attrs[""][key] = arrays[""].dtype.type(limit)
    placing = {key: source.attrs[key] for key in _PLACING if key in source.attrs}
    encoding = {k: v for k, v in source.encoding.items() if k in _PLACING + _COMPRESSION}
    variables = {}
    for end, values in arrays.items():
        extra = ("member",) if end == "_members" else ("lead",) if lead else ()
        dims = (
            field.dims[1:]
            if end.startswith("_filtered")
            else (field.dims[0], *extra, *field.dims[1:])
        )
        variable = xr.Variable(dims, values, attrs[end] | placing, encoding)
        variables[name + end] = variable.transpose(*extra, *source.dims, missing_dims="ignore")
    return variables


def assemble(
    series: Series, base: xr.Dataset, variables: dict[str, xr.Variable], own_times: bool
) -> xr.Dataset:
    """The result: new variables on their frame, with notes on what passed through."""
    notes = [*series.dataset.encoding.get("notes", ()), *series.notes]
    for name in [name for name in variables if name in base.variables]:
        base = base.rename_vars({name: f"{name}_input"})
        notes.append(f"the input's {name} is kept as {name}_input")
    passed = [str(name) for name in base.data_vars if series.dim in base[name].dims]
    result = base.assign(variables)
    order = [name for name in series.dataset.data_vars if name in result.data_vars]
    result = result[[*dict.fromkeys([*order, *result.data_vars]), *result.coords]]
    result.attrs = {k: v for k, v in base.attrs.items() if not str(k).startswith("ulmda_")}
    texts = {"ulmda_passed_through": " ".join(passed), "ulmda_notes": "; ".join(notes)}
    result.attrs |= {key: text for key, text in texts.items() if text}
    if series.ragged and own_times:
        result = series.ragged.restore(result, list(variables))
    result = result.copy()  # The input's own attributes must not change.
    for variable in result.variables.values():
        _unlink_absent(variable, result)
        if "_FillValue" in variable.encoding:  # xarray reads two marks for a gap, but writes one.
            variable.encoding.pop("missing_value", None)
    return result


def _unlink_absent(variable: xr.Variable, dataset: xr.Dataset) -> None:
    for holder in (variable.attrs, variable.encoding):
        for key in ("ancillary_variables", "coordinates", "bounds", "climatology"):
            if isinstance(holder.get(key), str):
                holder[key] = " ".join(
                    name for name in holder[key].split() if name in dataset.variables
                )
                if not holder[key]:
                    del holder[key]
