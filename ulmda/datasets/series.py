"""A dataset understood: one sorted time axis, and each measured variable as plain arrays."""

import math
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ulmda.datasets.axes import find_grid, find_time, text_dates, usable_stamps
from ulmda.datasets.clock import Clock
from ulmda.datasets.flags import marked_bad
from ulmda.datasets.gaps import Validity, find_validity
from ulmda.datasets.meaning import (
    Meaning,
    find_meaning,
    has_no_unit,
    is_class,
    is_label,
    linked,
    named_in,
)
from ulmda.datasets.ragged import Ragged
from ulmda.errors import InputError
from ulmda.fields import Array, Grid


@dataclass(frozen=True)
class Traits:
    """What a sample showed about a variable. A live feed keeps its first conclusions."""

    validity: Validity
    meaning: Meaning
    noise_std: float | None = None
    """The typical one of the per-observation errors, which has weight 1."""


@dataclass(frozen=True)
class Field:
    name: str
    dims: tuple[Hashable, ...]
    """Time first."""
    values: Any
    """A numpy or dask array, NaN in gaps."""
    weights: Any | None
    grid: Grid
    traits: Traits
    rejected: Any
    """How many values were out of range or flagged: a number, lazy if the values are."""
    notes: tuple[str, ...] = ()


class Series:
    """`dataset` has the usable stamps in order, repeats included; `numbers` has each time once."""

    def __init__(self, obs: xr.Dataset | xr.DataArray, time_dim: str | None = None) -> None:
        if not isinstance(obs, xr.Dataset | xr.DataArray):
            raise InputError(f"expected an xarray Dataset or DataArray, not {type(obs).__name__}")
        self.only = None
        if isinstance(obs, xr.DataArray):
            self.only = str(obs.name) if obs.name is not None else "obs"
            obs = obs.to_dataset(name=self.only)
        dataset = decoded(obs)
        # xarray may list the terms of a vertical coordinate, such as sea level, as coordinates.
        terms = named_in(dataset, "formula_terms") & set(dataset.coords)
        dataset = dataset.reset_coords([name for name in terms if dataset[name].ndim > 2])
        self.ragged = Ragged.find(dataset, time_dim)
        if self.ragged:
            dataset, time_dim = self.ragged.table(), self.ragged.time
        dataset, self.dim, self.time = with_time(dataset, time_dim)
        stamps = (
            dataset.variables[self.time]
            if self.time
            else xr.Variable("t", range(dataset.sizes[self.dim]))
        )
        self.clock = Clock.of(stamps)
        numbers = self.clock.numbers(stamps.values)
        usable = usable_stamps(numbers, stamps)
        if not usable.any():
            raise InputError(f"the time dimension {self.dim!r} has no valid time")
        dropped = len(numbers) - np.count_nonzero(usable)
        if dropped or (numbers[1:] < numbers[:-1]).any():
            rows = np.flatnonzero(usable)[np.argsort(numbers[usable], kind="stable")]
            dataset, numbers = dataset.isel({self.dim: rows}), numbers[rows]
        self.dataset = dataset
        fresh = np.append(True, numbers[1:] > numbers[:-1])
        self.repeats = len(numbers) - np.count_nonzero(fresh)
        self.firsts = np.flatnonzero(fresh) if self.repeats else range(len(numbers))
        self.numbers = numbers[fresh] if self.repeats else numbers
        counts = {
            "missing or wild time stamps left out": dropped,
            "repeated times merged": self.repeats,
        }
        self.notes = [f"{text}: {count:,}" for text, count in counts.items() if count]

    def measured(
        self, wanted: str | Sequence[str] | None = None, known: int | None = None
    ) -> list[str]:
        """The variables to analyse: those asked for, or else every measurement along time."""
        variables = self.dataset.variables
        along = [str(name) for name in self.dataset.data_vars if self.dim in variables[name].dims]
        if wanted := wanted or self.only:
            names = [wanted] if isinstance(wanted, str) else list(dict.fromkeys(wanted))
            for name in names:
                if (
                    name not in along
                    or name == self.time
                    or variables[name].dtype.kind not in "iuf"
                ):
                    raise InputError(
                        f"there is no numeric variable {name!r} along {self.dim}; "
                        f"the variables along it are: {', '.join(along) or 'none'}"
                    )
            return names
        links = linked(self.dataset) | {self.time}
        plain = [
            name for name in along if name not in links and not is_label(name, variables[name])
        ]
        if not plain:
            raise InputError(f"found no measured variable along {self.dim}; name one with --var")
        unitless = [name for name in plain if has_no_unit(variables[name])]
        classes = [
            n for n in unitless if is_class(n, variables[n], self._sample(variables[n], known))
        ]
        return [name for name in plain if name not in classes] or plain

    def field(
        self,
        name: str,
        errors: str | None = None,
        known: int | None = None,
        traits: Traits | None = None,
        order: Sequence[Hashable] = (),
    ) -> Field:
        """A variable with its gaps marked. Only the first `known` times shape the conclusions."""
        source = self.dataset.variables[name]
        if not source.size:
            raise InputError(f"the variable {name!r} is empty")
        space = tuple(dim for dim in source.dims if dim != self.dim)
        space, grid = find_grid(self.dataset, tuple(order) if set(order) == set(space) else space)
        dims = (self.dim, *space)
        variable = source.transpose(*dims)
        variable = variable.astype(
            "f4" if variable.dtype.str[1:] in ("f4", "f2") else "f8", copy=False
        )
        if (flagged := marked_bad(self.dataset, name)) is not None:
            flagged = flagged.set_dims(variable.sizes).transpose(*dims) & variable.notnull()
            variable = variable.where(~flagged)
        sigma = None if errors is None else self._errors(errors, variable)
        notes: list[str] = []
        if traits is None:
            traits, notes = self._conclude(name, variable, sigma, known)

        values, lazy = variable.data, variable.chunks is not None
        bad = traits.validity.rejects(values)
        rejected = bad.sum() if lazy else np.count_nonzero(bad)
        if lazy or rejected:
            values = np.where(bad, values.dtype.type("nan"), values)
        weights = None
        if sigma is not None and traits.noise_std:
            weights = (
                (traits.noise_std / sigma.fillna(traits.noise_std).clip(traits.noise_std / 1e3))
                ** 2
            ).data
            weights = weights.clip(1e-12).astype(values.dtype)
        if self.repeats:
            values, weights = _merge(
                values, weights, np.asarray(self.firsts), traits.meaning.circle
            )
        rejected += 0 if flagged is None else flagged.data.sum()
        return Field(name, dims, values, weights, grid, traits, rejected, tuple(notes))

    def _conclude(
        self, name: str, variable: xr.Variable, sigma: xr.Variable | None, known: int | None
    ) -> tuple[Traits, list[str]]:
        source, sample = self.dataset.variables[name], self._sample(variable, known)
        validity, notes = find_validity(source, sample)
        sample = np.where(validity.rejects(sample), np.nan, sample)
        meaning = find_meaning(name, source, sample, (validity.low, validity.high))
        if sigma is None:
            return Traits(validity, meaning), notes
        errors = self._sample(sigma, known)
        if (errors < 0).any() or not (errors > 0).any():
            raise InputError("noise_std must hold positive errors")
        return Traits(validity, meaning, float(np.median(errors[errors > 0]))), notes

    def _errors(self, errors: str, like: xr.Variable) -> xr.Variable:
        if errors not in self.dataset.variables:
            raise InputError(
                f"noise_std: {errors!r} is neither a number nor a variable of the data"
            )
        sigma = self.dataset.variables[errors]
        if not set(sigma.dims) <= set(like.dims) or sigma.dtype.kind not in "iuf":
            raise InputError(
                f"noise_std: {errors!r} must be numbers along {', '.join(map(str, like.dims))}"
            )
        return sigma.astype(float).set_dims(like.sizes).transpose(*like.dims)

    def _sample(self, variable: xr.Variable, known: int | None) -> Array:
        """A bounded (time, points) sample that depends on the shape alone."""
        variable = variable.transpose(self.dim, ...)
        count = (
            variable.shape[0] if known is None or known >= len(self.firsts) else self.firsts[known]
        )
        points = max(1, math.prod(variable.shape[1:]))
        steps = min(max(2**16 // min(points, 2**11), 1), max(8, 2**25 // points))
        rng = np.random.default_rng(0)
        # A few runs of times touch few stored chunks.
        starts = np.linspace(0, max(count - steps // 8, 0), 8).astype(int)
        rows = (
            np.arange(count) if count <= steps else np.add.outer(starts, range(steps // 8)).ravel()
        )
        columns = np.sort(rng.choice(points, min(points, 2**16 // len(rows)), replace=False))
        if variable.chunks is None and variable.ndim > 1:
            cells = np.unravel_index(columns, variable.shape[1:])
            return variable.values[(rows[:, None], *cells)].astype(float)
        return np.asarray(variable[rows].data.reshape(len(rows), -1)[:, columns], float)


def decoded(dataset: xr.Dataset) -> xr.Dataset:
    """With fill values masked and packing undone. Times stay as they are, but zones become UTC."""
    for name, index in dataset.indexes.items():
        if getattr(index, "tz", None):
            dataset = dataset.assign_coords({name: index.tz_convert(None)})
    raw = {"_Unsigned", "_FillValue", "missing_value", "scale_factor", "add_offset"}
    if not any(raw & set(variable.attrs) for variable in dataset.variables.values()):
        return dataset
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)


def with_time(dataset: xr.Dataset, wanted: str | None) -> tuple[xr.Dataset, str, str | None]:
    """The dataset, its time dimension and its variable of stamps, made from text if need be."""
    dim, name = find_time(dataset, wanted)
    dates = None if name is None else text_dates(dataset.variables[name])
    if dates is None:
        return dataset, dim, name
    attrs = {
        "standard_name": "time",
        "units": "seconds since 1970-01-01",
        "calendar": "proleptic_gregorian",
    }
    seconds = (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
    return dataset.assign_coords({dim: (dim, seconds, attrs)}), dim, dim


def _merge(
    values: Any, weights: Any, firsts: Array, circle: tuple[float, float] | None
) -> tuple[Any, Any]:
    """Observations that share a time as their weighted mean, which carries their total weight."""
    seen = np.isfinite(values)
    weights = (seen if weights is None else seen * weights).astype(values.dtype)
    values = np.where(seen, values, 0)
    total = _sum_rows(weights, firsts)
    observed = total > 0
    total = np.where(observed, total, 1)
    if circle is None:
        mean = _sum_rows(weights * values, firsts) / total
    else:
        angles = values * (2 * math.pi / circle[1])
        sums = [_sum_rows(weights * part(angles), firsts) for part in (np.sin, np.cos)]
        mean = (np.arctan2(*sums) * (circle[1] / (2 * math.pi)) - circle[0]) % circle[1] + circle[0]
    return np.where(observed, mean, values.dtype.type("nan")), total


def _sum_rows(values: Any, firsts: Array) -> Any:
    if isinstance(values, np.ndarray):
        return np.add.reduceat(values, firsts)
    # Move each chunk's edge to the start of a run of equal times.
    edges = np.unique([0, *np.searchsorted(firsts, np.cumsum(values.chunks[0]))])
    starts = np.append(firsts, len(values))[edges]

    def reduce(block: Array, block_id: tuple[int, ...]) -> Array:
        index = block_id[0]
        return np.add.reduceat(block, firsts[edges[index] : edges[index + 1]] - starts[index])

    values = values.rechunk({0: tuple(np.diff(starts).tolist())})
    chunks = (tuple(np.diff(edges).tolist()), *values.chunks[1:])
    return values.map_blocks(reduce, chunks=chunks, meta=np.empty((0,) * values.ndim, values.dtype))
