"""One variable of a result with its observations, read only as far as a figure shows it."""

import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ulmda.datasets.series import Field, Series
from ulmda.errors import InputError
from ulmda.fields import Array

Point = tuple[int, ...]
SAMPLED_VALUES = 2**22


@dataclass(frozen=True)
class Subject:
    series: Series
    field: Field
    std: Any | None
    """Shaped like the field's values, and like them perhaps lazy."""
    obs: Any | None
    obs_times: Array
    """On the clock of `series`."""

    @classmethod
    def of(cls, series: Series, name: str, observed: Series | None) -> "Subject":
        field = series.field(name)
        std = obs = None
        if f"{name}_std" in series.dataset:
            std = series.field(f"{name}_std", order=field.dims[1:]).values
        if observed is None:
            return cls(series, field, std, obs, np.empty(0))
        obs = observed.field(observed.measured(name)[0], order=field.dims[1:]).values
        if obs.shape[1:] != field.values.shape[1:]:
            raise InputError(f"the observations of {name} lie on another grid")
        return cls(series, field, std, obs, series.clock.convert(observed.numbers, observed.clock))

    @property
    def variable(self) -> xr.Variable:
        return self.series.dataset.variables[self.field.name]

    @property
    def is_forecast(self) -> bool:
        return self.series.dataset.attrs.get("ulmda_product") == "forecast"

    @property
    def kind(self) -> str:
        return "forecast" if self.is_forecast else "values" if self.std is None else "analysis"

    @property
    def label(self) -> str:
        units = str(self.variable.attrs.get("units", "")).strip()
        text = self.field.name + ("" if units in ("", "1") else f" [{units}]")
        return textwrap.fill(text, 28, max_lines=3)

    @property
    def has_map(self) -> bool:
        return self.field.grid.size > 4

    @cached_property
    def _steps(self) -> Array:
        count = len(self.series.numbers)
        wanted = min(count, max(4, min(256, SAMPLED_VALUES // self.field.grid.size)))
        return np.unique(np.linspace(0, count - 1, wanted).astype(int))

    def points(self, count: int) -> list[Point]:
        """Distinct grid points with a series, from a lively one to a quiet one."""
        sample = np.asarray(self.field.values[self._steps]).reshape(len(self._steps), -1)
        ranges = np.fmax.reduce(sample) - np.fmin.reduce(sample)
        usable = next(
            (np.flatnonzero(m) for m in (ranges > 0, ranges == 0) if m.any()), np.zeros(1, int)
        )
        ranked = usable[np.argsort(ranges[usable], kind="stable")]
        chosen = ranked[(np.array([0.9, 0.5, 0.2])[:count] * len(ranked)).astype(int)]
        shape = self.field.grid.shape
        return [tuple(map(int, np.unravel_index(flat, shape))) for flat in dict.fromkeys(chosen)]

    def moment(self) -> tuple[int, int | None]:
        """The step to map, and that of the observations beside it: one with typical gaps."""
        if self.obs is None:
            return len(self.series.numbers) - 1, None
        if self.is_forecast:
            return len(self.series.numbers) - 1, self.recent().stop - 1
        nearest = np.interp(self.series.numbers[self._steps], self.obs_times, range(len(self.obs)))
        rows = np.rint(nearest).astype(int)
        counts = np.isfinite(np.asarray(self.obs[rows])).reshape(len(rows), -1).sum(1)
        ranked = np.argsort(counts, kind="stable")[-max(1, int(np.count_nonzero(counts))) :]
        middle = ranked[len(ranked) // 2]
        return int(self._steps[middle]), int(rows[middle])

    def recent(self) -> slice:
        """The observations that lead up to a forecast."""
        stop = max(1, int(np.searchsorted(self.obs_times, self.series.numbers[0])))
        return slice(max(0, stop - max(40, 3 * len(self.series.numbers))), stop)

    def describe(self, point: Point) -> str:
        """The coordinates of a point, along as many leading axes as it has."""
        dataset, parts = self.series.dataset, []
        for dim, index in zip(self.field.dims[1:], point):
            value = dataset[dim].values[index]
            value = value.decode(errors="replace") if isinstance(value, bytes) else value
            parts.append(
                f"{dim} {value:.7g}" if isinstance(value, np.floating) else f"{dim} {value}"
            )
        return ", ".join(parts)[:80]

    def when(self, number: float) -> str:
        clock = self.series.clock
        if clock.origin is None:
            return f"{self.series.dim} {number:.6g}"
        return clock.dates(np.array([number]))[0].strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
