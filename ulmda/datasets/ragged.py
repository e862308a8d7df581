"""Stations with times of their own (CF discrete sampling geometries) as one table, and back."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ulmda.datasets.axes import bounds_of, is_time, usable_stamps
from ulmda.datasets.clock import Clock
from ulmda.errors import InputError
from ulmda.fields import Array

MAX_CELLS = 2**27


@dataclass(frozen=True)
class Ragged:
    source: xr.Dataset
    time: str
    station_dim: str
    stations: Array
    """The station of each stamp, shaped like the time variable; -1 for none."""

    @classmethod
    def find(cls, dataset: xr.Dataset, time_dim: str | None = None) -> "Ragged | None":
        times = {
            str(name): v
            for name, v in dataset.variables.items()
            if v.ndim and time_dim in (None, name, *v.dims)
            if is_time(v) or (name == "time" and v.dtype.kind in "iuf")
        }
        for variable in dataset.variables.values():
            counted, indexed = (
                variable.attrs.get(f"{k}_dimension") for k in ("sample", "instance")
            )
            along = (counted,) if counted else variable.dims
            time = next((name for name, v in times.items() if v.dims == along), None)
            if time and counted:
                counts = variable.fillna(0).values.astype(int)
                spare = dataset.sizes[counted] - counts.sum()
                if spare < 0 or (counts < 0).any():
                    raise InputError(
                        f"the stations' row sizes do not fit the dimension {counted!r}"
                    )
                stations = np.repeat([*range(len(counts)), -1], [*counts, spare])
                return cls(dataset, time, str(variable.dims[0]), stations)
            if time and indexed in dataset.dims:
                return cls(dataset, time, str(indexed), variable.fillna(-1).values.astype(int))
        return cls._padded(dataset, times)

    @classmethod
    def _padded(cls, dataset: xr.Dataset, times: dict[str, xr.Variable]) -> "Ragged | None":
        """A time on (station, sample), where no one-dimensional time orders the samples."""
        roles = [v.dims for v in dataset.variables.values() if "cf_role" in v.attrs and v.ndim == 1]
        bounds = {bounds_of(variable) for variable in times.values()}
        tables = [name for name, v in times.items() if v.ndim == 2 and name not in bounds]
        if not tables or any(v.ndim == 1 and v.dims not in roles for v in times.values()):
            return None
        time = times[tables[0]]
        axis = int(time.dims[1:] in roles)
        return cls(dataset, tables[0], str(time.dims[axis]), np.indices(time.shape)[axis])

    def table(self) -> xr.Dataset:
        """The dataset on (time, station). A station's repeated stamp gets a row of its own."""
        time = self.source.variables[self.time]
        numbers, stations = Clock.of(time).numbers(time.values).ravel(), self.stations.ravel()
        count = self.source.sizes[self.station_dim]
        kept = np.flatnonzero(usable_stamps(numbers, time) & (stations >= 0) & (stations < count))
        kept = kept[np.lexsort((stations[kept], numbers[kept]))]
        fresh = (np.diff(numbers[kept], prepend=np.nan) != 0) | (
            np.diff(stations[kept], prepend=-1) != 0
        )
        index = np.arange(len(kept))
        repeat = index - np.maximum.accumulate(np.where(fresh, index, 0))
        keys = np.stack([numbers[kept], repeat], axis=1)
        _, first, rows = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        if len(first) * count > MAX_CELLS:
            raise InputError(
                f"{count:,} stations at {len(first):,} different times make more than "
                f"{MAX_CELLS:,} cells: split the file by station"
            )
        sample_dims = set(time.dims) - {self.station_dim}
        table = self.source.drop_dims(sample_dims)
        table = table.drop_vars(
            [n for n, v in table.variables.items() if "sample_dimension" in v.attrs]
        )
        encoding = {
            key: time.encoding[key] for key in ("units", "calendar") if key in time.encoding
        }
        attrs = ({"standard_name": "time"} if is_time(time) else {}) | time.attrs
        stamps = time.values.ravel()[kept[first]]
        table.coords[self.time] = xr.Variable(self.time, stamps, attrs, encoding)
        for name, variable in self.source.data_vars.items():
            numeric = variable.dtype.kind in "iuf" and "instance_dimension" not in variable.attrs
            if (
                name not in (self.time, bounds_of(time))
                and numeric
                and set(time.dims) <= set(variable.dims)
            ):
                values = variable.variable.transpose(*time.dims, ...)
                shape = values.shape[time.ndim :]
                cells = np.full(
                    (len(first), count, *shape), np.nan, np.result_type(values.dtype, "f4")
                )
                cells[rows, stations[kept]] = values.values.reshape(-1, *shape)[kept]
                dims = (self.time, self.station_dim, *values.dims[time.ndim :])
                table[name] = xr.Variable(dims, cells, values.attrs, values.encoding)
        return table

    def restore(self, table: xr.Dataset, names: list[str]) -> xr.Dataset:
        """The source with the named variables of a result on the table's sorted times."""
        time = self.source.variables[self.time]
        clock = Clock.of(time)
        numbers, axis = clock.numbers(time.values), clock.numbers(table[self.time].values)
        rows = np.searchsorted(axis, numbers).clip(max=len(axis) - 1)
        stations = self.stations.clip(0, self.source.sizes[self.station_dim] - 1)
        found = xr.Variable(time.dims, (axis[rows] == numbers) & (stations == self.stations))
        cells = {
            self.time: xr.Variable(time.dims, rows),
            self.station_dim: xr.Variable(time.dims, stations),
        }
        result = self.source.assign_attrs(table.attrs)
        for name in names:
            variable = table.variables[name]
            picked = variable.isel(cells).where(found, np.nan if variable.dtype.kind == "f" else 0)
            result[name] = xr.Variable(
                picked.dims, picked.data.astype(variable.dtype), variable.attrs, variable.encoding
            )
        for name in (name for name in names if f"{name}_filled" in names):
            result[name].attrs["ulmda_filled"] = np.int32(result[f"{name}_filled"].sum().item())
        return result
