"""What every product shares: read the request, run each variable, and label the results."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from ulmda.pipeline.transforms import Rules

Observations = xr.Dataset | xr.DataArray
Names = str | Sequence[str] | None
Driver = Callable[[Job], tuple[dict[str, Any], Attrs, Any]]
MAX_LEAD = 100_000
_TOO_FAR = f"a forecast reaches at most {MAX_LEAD:,} steps ahead"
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
        is_name = isinstance(errors, str) and not re.fullmatch(r"[\d.]+(e[-+]?\d+)?", errors)
        self.errors = errors if is_name else None
        self.method = make_method(
            method, {k: v for k, v in options.items() if k != "noise_std" or not self.errors}
        )
        self.series = Series(obs, time_dim)
        self.var, self.scratch = var, scratch
        self.cadence = Cadence.of(self.series.clock, self.series.numbers)

    def jobs(self, known: int | None = None) -> Iterator[Job]:
        """One for each variable. Only the first `known` times shape what is concluded about it."""
        times = self.cadence.steps(self.series.numbers)
        order = getattr(getattr(self.method, "model", None), "dims", ())
        for name in self.series.measured(self.var, known):
            if name != self.errors:
                log.info(name)
                field = self.series.field(name, self.errors, known, order=order)
                yield Job.of(
                    field, Rules.of(field.traits, self.method), self.cadence, times, self.scratch
                )

    def run(
        self, product: str, driver: Driver, numbers: Array | None = None, known: int | None = None
    ) -> Result:
        return labelled(self.series, self.cadence, product, self.jobs(known), driver, numbers)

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

    def future(self, steps: int | None, step: Any, times: Any) -> Array:
        """The numbers of the times to forecast."""
        last = self.series.numbers[-1]
        if (steps is None) == (times is None):
            raise InputError("give the number of steps to forecast, or the times, but not both")
        if times is not None:
            numbers = self.axis(np.atleast_1d(times))
            if numbers[0] <= last:
                raise InputError("the times to forecast must come after the last observation")
        elif len(self.series.numbers) < 2 and step is None:
            raise InputError("one time does not show the step to forecast by: give --step")
        else:
            require_memory(whole(steps, "steps", 1) * 16.0 * self._points(), f"{steps:,} steps")
            numbers = steps_after(last, self.cadence.with_step(step), steps)
        if (numbers[-1] - last) / self.cadence.step > MAX_LEAD + 1:
            raise InputError(_TOO_FAR)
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


def steps_after(last: float, cadence: Cadence, steps: Any) -> Array:
    if whole(steps, "steps", 1) > MAX_LEAD:
        raise InputError(_TOO_FAR)
    return cadence.after(last, np.arange(1, steps + 1))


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


def labelled(
    series: Series,
    cadence: Cadence,
    product: str,
    jobs: Iterable[Job],
    driver: Driver,
    numbers: Array | None,
) -> Result:
    """Run each job and label its arrays. `numbers` are the result's times, if they are new."""
    names, pending = [], {}
    variables: dict[str, xr.Variable] = {}
    with one_blas_thread():
        for job in jobs:
            names.append(name := job.field.name)
            arrays, settings, tallies = driver(job)
            variables |= label(series, job.field, arrays, job.rules.bounds, product == "hindcast")
            variables[name].attrs |= settings
            if isinstance(tallies, dict):
                variables[name].attrs |= tallies
            else:
                pending[name] = tallies
    base = frame(series, names, numbers, cadence)
    dataset = assemble(series, base, variables, own_times=numbers is None)
    dataset = dataset.drop_vars(_ERRORS, errors="ignore").assign_attrs(ulmda_product=product)
    return Result(dataset, pending)
