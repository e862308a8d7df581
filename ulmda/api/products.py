"""Analyses, forecasts and hindcasts of labelled data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ulmda.api.request import Names, Observations, Request, Result, whole
from ulmda.datasets.cadence import Cadence
from ulmda.errors import InputError
from ulmda.pipeline import analysis, prediction


def assimilate(
    obs: Observations,
    method: str = "auto",
    *,
    var: Names = None,
    time_dim: str | None = None,
    times: Any = None,
    **options: Any,
) -> xr.Dataset:
    """Estimate the noise-free state from the whole record.

    Args:
        obs: Observations with a time dimension. A dask-backed input gives a lazy result.
        method: `auto`, `pointwise`, `spacetime`, `dynamics`, a filter or a baseline.
        var: The variables to analyse; by default every measured one along time.
        time_dim: The time dimension, where it is ambiguous.
        times: A step such as `"1h"`, or a list of times, in place of the record's own.
        options: The method's settings. What is not given is tuned from the observations.

    Returns:
        For each variable `NAME`, the estimate, its error `NAME_std` and the flag `NAME_filled`.
    """
    return analysis_of(Request(obs, method, var, time_dim, options), times).dataset


def forecast(
    obs: Observations,
    steps: int | None = None,
    method: str = "auto",
    *,
    var: Names = None,
    time_dim: str | None = None,
    step: Any = None,
    times: Any = None,
    **options: Any,
) -> xr.Dataset:
    """Estimate `NAME` and `NAME_std` after the record's end.

    Give `steps`, each as long as `step` (by default the record's typical one), or a list of
    `times`. The other arguments are those of `assimilate`.
    """
    return forecast_of(Request(obs, method, var, time_dim, options), steps, step, times).dataset


def hindcast(
    obs: Observations,
    leads: int | Sequence[int] = 1,
    start: int | None = None,
    method: str = "auto",
    *,
    origin_every: int = 1,
    var: Names = None,
    time_dim: str | None = None,
    **options: Any,
) -> xr.Dataset:
    """Past forecasts, for scoring, with a new dimension `lead`.

    The value at time index `t` and lead `h` uses the observations up to `t - h` only, and is NaN
    where `t - h < start`. Lead 0 is the filtered state. What is tuned once is tuned before
    `start`, by default half-way. Leads above 0 are made from every `origin_every`-th time.
    """
    request = Request(obs, method, var, time_dim, options)
    numbers = request.series.numbers
    first = whole(len(numbers) // 2 if start is None else start, "start", 1)
    wanted = np.unique([whole(lead, "each lead", 0) for lead in np.atleast_1d(leads)]).astype(int)
    every = whole(origin_every, "origin_every", 1)
    if not wanted.size or first + wanted[-1] >= len(numbers):
        raise InputError(
            f"start {first} and leads {wanted.tolist()} do not fit in {len(numbers)} times"
        )
    request.cadence = Cadence.of(request.series.clock, numbers[: max(first, 2)])
    result = request.run(
        "hindcast",
        lambda job: prediction.hindcast(job, request.method, wanted, first, every),
        known=first,
    )
    attrs = {"long_name": "observation times since the forecast's origin", "units": "1"}
    return result.dataset.assign_coords(lead=("lead", wanted.astype("i4"), attrs))


def analysis_of(request: Request, times: Any) -> Result:
    numbers = None if times is None else request.axis(times)
    targets = None if numbers is None else _targets(request, numbers)
    return request.run(
        "analysis", lambda job: analysis.analyse(job, request.method, targets), numbers
    )


def forecast_of(request: Request, steps: int | None, step: Any, times: Any) -> Result:
    numbers = request.future(steps, step, times)
    targets = request.cadence.steps(numbers)
    return request.run(
        "forecast", lambda job: prediction.forecast(job, request.method, targets), numbers
    )


def _targets(request: Request, numbers: np.ndarray) -> np.ndarray:
    """In steps, with times that differ from an observed one by rounding alone made equal to it."""
    observed, targets = (
        request.cadence.steps(request.series.numbers),
        request.cadence.steps(numbers),
    )
    nearest = observed[np.searchsorted(observed, targets - 1e-6).clip(max=len(observed) - 1)]
    return np.where(np.abs(nearest - targets) <= 1e-6, nearest, targets)
