"""Finds the time axis and the geometry of a dataset."""

import re
from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from ulmda.datasets.clock import Clock, is_dated
from ulmda.datasets.gaps import declared_range
from ulmda.errors import InputError
from ulmda.fields import Array, Grid

_TIME_NAME = re.compile(
    r"(.*_)?(t|mt|times?|time_?steps?|steps?|dates?|datetime|timestamp|juld|epoch|years?|months?|days?|hours?)"
    r"\d*|time_(?!bnds|bounds|str|len).*",
    re.I,
)
_PLACES = {
    "lat": (r"degrees?[ _]?n(orth)?", r"latitude", r"(.*_|[xc])?lat(itude)?(_.*)?"),
    "lon": (r"degrees?[ _]?e(ast)?", r"longitude", r"(.*_|[xc])?lon(g|gitude)?(_.*)?"),
    "x": (r"(?!)", r"projection_x_coordinate", r"(.*_)?(x|easting)"),
    "y": (r"(?!)", r"projection_y_coordinate", r"(.*_)?(y|northing)"),
}


def place(name: Hashable, variable: xr.Variable) -> str | None:
    """Whether a variable is a `lat`, `lon`, `x` or `y`, by its CF attributes or else its name."""
    units = str(variable.attrs.get("units", ""))
    # By its name alone, `long_wave` would be a longitude.
    angular = re.search(r"^1?$|deg(?!.*[ckf]$)|rad|°", units, re.I)
    for rank, clue in enumerate((units, variable.attrs.get("standard_name", ""), name)):
        for kind, patterns in _PLACES.items():
            trusted = rank < 2 or angular or kind in ("x", "y")
            if trusted and re.fullmatch(patterns[rank], str(clue), re.I):
                return kind
    return None


def is_time(variable: xr.Variable) -> bool:
    attrs = variable.attrs
    declared = attrs.get("axis") == "T" or attrs.get("standard_name") == "time"
    return declared or is_dated(variable)


def bounds_of(variable: xr.Variable) -> str | None:
    return variable.attrs.get("bounds", variable.encoding.get("bounds"))


def text_dates(variable: xr.Variable) -> Array | None:
    """The dates in a variable of ISO or WRF text, or None for any other variable."""
    if variable.dtype.kind not in "SUO" or variable.ndim != 1 or not variable.size:
        return None
    if is_dated(variable) or not re.match(r"\d{4}-\d\d", variable[:1].values.astype(str)[0]):
        return None
    texts = np.char.replace(np.char.strip(variable.values.astype(str)), "_", "T")
    dates = pd.to_datetime(texts, errors="coerce", format="ISO8601", utc=True)
    return dates.tz_localize(None).values if dates.notna().mean() > 0.5 else None


def precedence(name: Hashable, variable: xr.Variable) -> tuple[bool, bool]:
    """Sorts first the stamps that say when values hold, and last when a forecast was issued."""
    issued = variable.attrs.get("standard_name") == "forecast_reference_time"
    return issued, str(name).lower() not in ("time", "times", "valid_time")


def find_time(dataset: xr.Dataset, wanted: str | None) -> tuple[str, str | None]:
    """The time dimension, and the variable that holds its stamps if there is one."""
    stamps = {str(dim): _stamp_variable(dataset, dim) for dim in dataset.dims}
    listed = ", ".join(stamps) or "none"
    if wanted is not None:
        if wanted not in stamps:
            raise InputError(f"there is no dimension {wanted!r}; the dimensions are: {listed}")
        return wanted, stamps[wanted]

    def evidence(dim: str) -> tuple[bool, bool, bool, bool]:
        declared = dim in dataset.variables and is_time(dataset.variables[dim])
        named = bool(_TIME_NAME.fullmatch(dim))
        return (
            dataset.sizes[dim] > 1 and (declared or named),
            declared,
            named,
            dim.lower() == "time",
        )

    ranks = {
        dim: evidence(dim)
        for dim, name in stamps.items()
        if any(evidence(dim)) or name not in (None, dim)
    }
    if not ranks:
        raise InputError(f"found no time dimension among: {listed}; name it with --time-dim")
    best = [dim for dim, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(f"time could be {' or '.join(best)}; name it with --time-dim")
    return best[0], stamps[best[0]]


def _stamp_variable(dataset: xr.Dataset, dim: Hashable) -> str | None:
    along = {str(name): v for name, v in dataset.variables.items() if v.dims == (dim,)}
    names = sorted(along, key=lambda name: (name != dim, precedence(name, along[name])))
    dated = [name for name in names if is_time(along[name]) or text_dates(along[name]) is not None]
    numeric = [name for name in names if along[name].dtype.kind in "iufm"]
    named = [name for name in numeric if name == dim or name.lower() == "time"]
    # A year that repeats is a column of a date, not a stamp.
    named += [n for n in numeric if n.lower() == "year" and pd.Index(along[n].values).is_unique]
    return next(iter(dated + named), None)


def usable_stamps(numbers: Array, stamps: xr.Variable) -> Array:
    """False for stamps that are missing or wild. `numbers` are those of the stamps' own clock."""
    usable = np.isfinite(numbers) & (np.abs(numbers) < 9e36) & (numbers != -2147483647)
    if usable.sum() < 8:
        return usable
    kept = numbers if usable.all() else numbers[usable]
    first, middle, last = np.quantile(kept, [0.2, 0.5, 0.8])
    if max(kept.max() - middle, middle - kept.min()) < 5 * (last - first):
        return usable
    distance = np.abs(kept - middle) / (last - first or np.inf)
    # A lone early or late reading is believable, but not one out of sequence.
    near = distance < 5
    clock = Clock.of(stamps)
    suspect = _is_suspect(kept, stamps, clock)
    if (np.diff(kept[near]) >= 0).all():
        index = np.arange(len(kept))
        suspect |= np.where(kept < middle, index > index[near][0], index < index[near][-1])
    year = clock.year / clock.seconds if clock.seconds else 0  # Bursts may lie a year apart.
    absurd = (distance >= 1e4) & (np.abs(kept - middle) > year)
    usable[usable] = near | ~(suspect | absurd)
    return usable


def _is_suspect(numbers: Array, stamps: xr.Variable, clock: Clock) -> Array:
    """Outside the valid range, or on the epoch that an unset clock shows.

    Neither condemns a stamp alone: ranges go stale, and many files count from their first time.
    """
    suspect = np.zeros(len(numbers), bool)
    units = str(stamps.attrs.get("units", stamps.encoding.get("units", "since 1970-01-01")))
    if clock.origin and (epoch := re.search(r"since\s+(\d{3}0-0?1-0?1)\b", units)):
        suspect |= numbers == clock.read(epoch[1].replace("0000", "0001"))
    if clock.form == "numbers":
        with suppress(ValueError):
            low, high = declared_range(stamps.attrs)
            suspect |= (numbers < low) | (numbers > high)
    return suspect


def find_grid(dataset: xr.Dataset, dims: tuple[Hashable, ...]) -> tuple[tuple[Hashable, ...], Grid]:
    """The geometry of some space dimensions, with one that lists stations or cells put last."""
    places: dict[tuple[Hashable, ...], dict[str, Array]] = {}
    for name, variable in dataset.variables.items():
        fits = (
            0 < variable.ndim < 3
            and set(variable.dims) <= set(dims)
            and variable.dtype.kind in "iuf"
        )
        if fits and (kind := place(name, variable)):
            places.setdefault(variable.dims, {}).setdefault(kind, variable.values.astype(float))
    wrapping = {dim for dim in dims if str(dataset[dim].attrs.get("periodic")).lower() == "true"}
    positions = None
    for along, found in places.items():
        if (
            len(along) == 1
            and positions is None
            and (positions := _positions(dataset, found)) is not None
        ):
            dims = (*(dim for dim in dims if dim not in along), *along)
        elif "lon" in found:
            wrapping |= {dim for axis, dim in enumerate(along) if _circles(found["lon"], axis)}
    shape = tuple(dataset.sizes[dim] for dim in dims)
    return dims, Grid(shape, tuple(dim in wrapping for dim in dims), positions)


def _positions(dataset: xr.Dataset, found: dict[str, Array]) -> Array | None:
    if "lat" in found and "lon" in found:
        lat, lon = found["lat"], found["lon"]
        units = [
            str(v.attrs.get("units")) for n, v in dataset.variables.items() if place(n, v) == "lat"
        ]
        if not any(unit.startswith("rad") for unit in units):
            lat, lon = np.radians(lat), np.radians(lon)
        points = np.stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1
        )
    elif "x" in found and "y" in found:
        points = np.stack([found["x"], found["y"]], axis=1)
    else:
        return None
    return points if np.isfinite(points).all() else None


def _circles(longitude: Array, axis: int) -> bool:
    """Whether most lines along an axis go once round the globe and close with a usual step."""
    steps = np.abs(
        (np.diff(longitude, axis=axis, append=longitude.take([0], axis)) + 180) % 360 - 180
    )
    closing = steps.take(-1, axis) / np.maximum(steps.take(0, axis), 1e-9)
    closed = (np.abs(steps.sum(axis) - 360) < 1) & (np.abs(closing - 1) < 0.5)
    return longitude.shape[axis] > 3 and bool(np.mean(closed) > 0.5)
