"""What every product shares: read the request, run each variable, and label the results."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ulmda.datasets.cadence import Cadence
from ulmda.datasets.labels import assemble, frame, label
from ulmda.datasets.series import Series
from ulmda.errors import InputError, require_memory
from ulmda.fields import Array
from ulmda.methods import make_method
from ulmda.pipeline.job import Attrs, Job
from ulmda.pipeline.threads import one_blas_thread

Observations = xr.Dataset | xr.DataArray
Names = str | Sequence[str] | None
Driver = Callable[[Job], tuple[dict[str, Any], Attrs, Any]]
MAX_LEAD = 100_000
_ERRORS = "ulmda_noise_std"
log = logging.getLogger("ulmda")


@dataclass
class Result:
    dataset: xr.Dataset
    pending: dict[str, Any] = field(default_factory=dict)
    """By variable, the attributes that are known only once a lazy result is computed."""


class Request:
    def __init__(
        self,
        obs: Observations,
        method: str,
        var: Names,
        time_dim: str | None,
        options: dict[str, Any],
        scratch: Path | None = None,
    ) -> None:
        errors = options.get("noise_std")
        if isinstance(errors, xr.DataArray) and isinstance(obs, xr.Dataset | xr.DataArray):
            obs, errors = obs.assign_coords({_ERRORS: _aligned(errors, obs)}), _ERRORS
        self.errors = errors if isinstance(errors, str) else None
        self.method = make_method(
            method, {k: v for k, v in options.items() if k != "noise_std" or not self.errors}
        )
        self.series = Series(obs, time_dim)
        self.var, self.scratch = var, scratch
        self.cadence = Cadence.of(self.series.clock, self.series.numbers)

    def names(self, known: int | None = None) -> list[str]:
        return [name for name in self.series.measured(self.var, known) if name != self.errors]

    def job(self, name: str, times: Array, known: int | None = None) -> Job:
        log.info(name)
        order = getattr(getattr(self.method, "model", None), "dims", ())
        return Job.of(
            self.series.field(name, self.errors, known, order=order),
            self.method,
            self.cadence,
            times,
            self.scratch,
        )

    def run(
        self, product: str, driver: Driver, numbers: Array | None = None, known: int | None = None
    ) -> Result:
        """`numbers` are the result's times, where they are not the record's own."""
        times = self.cadence.steps(self.series.numbers)
        return self.labelled(
            product, (self.job(name, times, known) for name in self.names(known)), driver, numbers
        )

    def labelled(
        self, product: str, jobs: Iterable[Job], driver: Driver, numbers: Array | None
    ) -> Result:
        series, names, pending = self.series, [], {}
        variables: dict[str, xr.Variable] = {}
        with one_blas_thread():
            for job in jobs:
                names.append(name := job.field.name)
                arrays, settings, tallies = driver(job)
                variables |= label(
                    series, job.field, arrays, job.rules.bounds, product == "hindcast"
                )
                variables[name].attrs |= settings
                if isinstance(tallies, dict):
                    variables[name].attrs |= tallies
                else:
                    pending[name] = tallies
        base = frame(series, names, numbers, self.cadence).drop_vars(_ERRORS, errors="ignore")
        dataset = assemble(series, base, variables, own_times=numbers is None)
        return Result(
            dataset.drop_vars(_ERRORS, errors="ignore").assign_attrs(ulmda_product=product), pending
        )

    def axis(self, times: Any) -> Array:
        """The numbers of the times asked for: a list of them, or a step through the record."""
        numbers = self.series.numbers
        if np.ndim(times):
            chosen = np.unique(self.series.clock.read(times))
            if not chosen.size or not np.isfinite(chosen).all():
                raise InputError("times must hold at least one time, and no missing one")
            return chosen
        cadence = self.cadence.with_step(times)
        count = int((numbers[-1] - numbers[0]) / cadence.step + 2)
        require_memory(count * 64.0 * self._points(), f"{count:,} steps of {times}")
        chosen = cadence.after(numbers[0], np.arange(count))
        return chosen[chosen <= numbers[-1] + cadence.step / 20]

    def future(self, last: float, steps: int | None, step: Any, times: Any) -> Array:
        """The numbers of the times to forecast."""
        if (steps is None) == (times is None):
            raise InputError("give the number of steps to forecast, or the times, but not both")
        if times is not None:
            numbers = self.axis(np.atleast_1d(times))
            if numbers[0] <= last:
                raise InputError("the times to forecast must come after the last observation")
        else:
            count = whole(steps, "steps", 1)
            require_memory(count * 16.0 * self._points(), f"a forecast of {count:,} steps")
            if len(self.series.numbers) < 2 and step is None and self.cadence.origin == last:
                raise InputError("one time does not show the step to forecast by: give --step")
            cadence = self.cadence if step is None else self.cadence.with_step(step)
            numbers = cadence.after(last, np.arange(1, min(count, 10 * MAX_LEAD) + 1))
        if (numbers[-1] - last) / self.cadence.step > MAX_LEAD or (steps or 0) > 10 * MAX_LEAD:
            raise InputError(f"a forecast reaches at most {MAX_LEAD:,} steps ahead")
        return numbers

    def _points(self) -> float:
        """About how many points of a variable are in memory at once."""
        dataset, dim = self.series.dataset, self.series.dim
        sizes = [
            min(v.size / v.sizes[dim], 1e3 if v.chunks else np.inf)
            for v in dataset.data_vars.values()
            if dim in v.dims
        ]
        return max(sizes, default=1)


def whole(value: Any, name: str, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def _aligned(errors: xr.DataArray, obs: Observations) -> xr.Variable:
    try:
        if not set(errors.dims) <= set(obs.dims):
            raise ValueError
        return xr.align(errors, obs, join="exact", copy=False)[0].variable
    except ValueError:
        raise InputError("noise_std must have the dimensions and coordinates of the data") from None
