"""A forecast that keeps up with a live feed."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ulmda.api.request import Names, Observations, Request, whole
from ulmda.api.state import Channel, Setup, load_state, save_state
from ulmda.datasets.series import Field, Series
from ulmda.errors import InputError
from ulmda.fields import Array
from ulmda.pipeline.job import Attrs, Job
from ulmda.pipeline.prediction import Feed, Memory, horizon_of, summarise
from ulmda.pipeline.threads import one_blas_thread
from ulmda.pipeline.tiles import Tiles


class Online:
    """Fitted once, then updated at a cost that does not grow with the history.

    >>> online = Online.fit(history, steps=3)
    >>> result = online.update(new_obs)
    """

    def __init__(self, setup: Setup, memories: dict[str, list[Memory]]) -> None:
        self.setup, self.memories = setup, memories

    @classmethod
    def fit(
        cls,
        obs: Observations,
        method: str = "auto",
        *,
        steps: int = 1,
        var: Names = None,
        time_dim: str | None = None,
        step: Any = None,
        **options: Any,
    ) -> "Online":
        """Tune on a record and take it in, to forecast `steps` ahead. See `ulmda.forecast`."""
        if isinstance(options.get("noise_std"), xr.DataArray):
            raise InputError("for a live feed, noise_std is a number or the name of a variable")
        request = Request(obs, method, var, time_dim, options)
        series, last = request.series, float(request.series.numbers[-1])
        times = request.cadence.steps(series.numbers)
        reach = request.cadence.steps(request.future(last, whole(steps, "steps", 1), step, None))[
            -1
        ]
        channels, memories = {}, {}
        with one_blas_thread():
            for name in request.names():
                job = request.job(name, times)
                feed = Feed.fit(job, horizon_of(reach - times[-1]))
                tiling = feed.tiling(job.field.values.shape)
                blocks = Tiles.of(job.field.grid, tiling).blocks(
                    times, job.field.values, job.field.weights
                )
                memories[name] = [feed.start(block) for block in blocks]
                channels[name] = Channel(
                    forecasters=feed.forecasters,
                    rules=feed.rules,
                    traits=job.field.traits,
                    tiling=tiling,
                    dims=tuple(map(str, job.field.dims[1:])),
                    fingerprint=_fingerprint(series, job.field),
                )
        cadence = request.cadence
        return cls(
            Setup(
                method=method,
                uses_model=request.method.uses_model,
                errors=request.errors,
                time_dim=series.dim,
                cadence=cadence,
                ahead=cadence if step is None else cadence.with_step(step),
                steps=steps,
                last=last,
                channels=channels,
            ),
            memories,
        )

    def update(self, obs: Observations, steps: int | None = None) -> xr.Dataset:
        """Take in the times that are later than any so far, and forecast.

        The result has the forecast `NAME` and `NAME_std`, and the filtered state at the last
        observation, `NAME_filtered` and `NAME_filtered_std`.
        """
        setup = self.setup
        if isinstance(obs, xr.DataArray) and obs.name is None and len(setup.channels) == 1:
            obs = obs.rename(*setup.channels)
        if setup.time_dim in getattr(obs, "coords", ()) and setup.time_dim not in obs.dims:
            obs = obs.expand_dims(setup.time_dim)
        # The batch is only read and labelled here: the method is the one that was fitted.
        request = Request(
            obs,
            "persistence",
            list(setup.channels),
            None
            if isinstance(obs, xr.Dataset) and setup.time_dim not in obs.dims
            else setup.time_dim,
            {"noise_std": setup.errors},
        )
        series, cadence = request.series, setup.cadence
        numbers = cadence.clock.convert(series.numbers, series.clock)
        stale = int(np.searchsorted(numbers, setup.last + 1e-4 * cadence.step))
        last = max(setup.last, float(numbers[-1])) if stale < len(numbers) else setup.last
        if last - setup.last > 100 * (setup.last - cadence.origin) + 1e4 * cadence.step:
            raise InputError(
                "the new times lie far beyond the feed's; check their units, or fit again"
            )
        if stale > 0:
            series.notes.append(f"times taken in before, and skipped: {stale:,}")
        count = setup.steps if steps is None else whole(steps, "steps", 1)
        request.cadence = cadence
        future = (
            request.future(last, count, None, None)
            if setup.ahead == cadence
            else setup.ahead.after(last, np.arange(1, count + 1))
        )
        times, targets = cadence.steps(numbers), cadence.steps(np.append(last, future))
        jobs = [self._job(request, name, times) for name in request.names()]

        request.cadence = replace(cadence, clock=series.clock, origin=float(series.numbers[-1]))
        result = request.labelled(
            "forecast",
            jobs,
            partial(self._advance, stale=stale, targets=targets),
            series.clock.convert(future, cadence.clock),
        )
        self.setup = setup.model_copy(update={"last": last})
        return result.dataset

    def save(self, path: str | Path) -> None:
        """Write the state as NetCDF, replacing any earlier file in one step."""
        save_state(self.setup, self.memories, Path(path))

    @classmethod
    def load(cls, path: str | Path) -> "Online":
        return cls(*load_state(Path(path)))

    def _job(self, request: Request, name: str, times: Array) -> Job:
        channel = self.setup.channels[name]
        field = request.series.field(
            name, self.setup.errors, traits=channel.traits, order=channel.dims
        )
        if _fingerprint(request.series, field) != channel.fingerprint:
            raise InputError(
                f"{name} is on another grid, or in other units, than the state was fitted on"
            )
        method = request.method.model_copy(update={"noise_std": None})
        job = Job.of(field, method, self.setup.cadence, times, shuffle=not self.setup.uses_model)
        return replace(job, rules=channel.rules)

    def _advance(self, job: Job, stale: int, targets: Array) -> tuple[dict[str, Any], Attrs, Attrs]:
        field, channel = job.field, self.setup.channels[job.field.name]
        feed = Feed(channel.forecasters, channel.rules, self.setup.uses_model)
        tiles, memories = Tiles.of(field.grid, channel.tiling), self.memories[field.name]
        for index, block in enumerate(tiles.blocks(job.times, field.values, field.weights)):
            if stale < len(job.times):
                memories[index] = feed.advance(memories[index], block.cut(slice(stale, None)))
        pieces = zip(*(feed.predict(memory, targets) for memory in memories))
        arrays = [
            job.unshuffled(tiles.gather(list(part))).astype(field.values.dtype, copy=False)
            for part in pieces
        ]
        mean, std = channel.rules.restore(arrays)
        named = {"": mean[1:], "_std": std[1:], "_filtered": mean[0], "_filtered_std": std[0]}
        skill = summarise(field.notes, [feed.report(memory) for memory in memories])
        return (
            named,
            job.settings([f.summary() for f in channel.forecasters]),
            job.tallies(skill, field.rejected),
        )


def _fingerprint(series: Series, field: Field) -> str:
    """Of a variable's units, shape and coordinates, blind to rounding below float32."""
    source = series.dataset[field.name]
    digest = hashlib.sha256(
        repr((field.dims[1:], field.grid.shape, source.attrs.get("units"))).encode()
    )
    for name in sorted(map(str, source.coords)):
        coordinate = source[name].variable
        if coordinate.ndim and series.dim not in coordinate.dims:
            values = coordinate.transpose(*sorted(map(str, coordinate.dims))).values
            digest.update(
                (
                    values.astype("f4") if values.dtype.kind in "iuf" else values.astype(str)
                ).tobytes()
            )
    return digest.hexdigest()
