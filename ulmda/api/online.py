"""A forecast that keeps up with a live feed."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ulmda.api.request import Names, Observations, Request, labelled, steps_after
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
        return cls.of(Request(obs, method, var, time_dim, options), steps, step)

    @classmethod
    def of(cls, request: Request, steps: int, step: Any) -> "Online":
        series, cadence = request.series, request.cadence
        reach = cadence.steps(request.future(steps, step, None))[-1]
        channels, memories = {}, {}
        with one_blas_thread():
            for job in request.jobs():
                field = job.field
                feed = Feed.fit(job, request.method, horizon_of(reach - job.times[-1]))
                tiling = feed.tiling(field.values.shape)
                blocks = Tiles.of(field.grid, tiling).blocks(job.times, field.values, field.weights)
                memories[field.name] = [feed.start(block) for block in blocks]
                channels[field.name] = Channel(
                    forecasters=feed.forecasters,
                    rules=feed.rules,
                    traits=field.traits,
                    tiling=tiling,
                    dims=tuple(map(str, field.dims[1:])),
                    fingerprint=_fingerprint(series, field),
                )
        setup = Setup(
            errors=request.errors,
            time_dim=series.dim,
            cadence=cadence,
            ahead=cadence.with_step(step),
            steps=steps,
            last=float(series.numbers[-1]),
            channels=channels,
        )
        return cls(setup, memories)

    def update(self, obs: Observations, steps: int | None = None) -> xr.Dataset:
        """Take in the times that are later than any so far, and forecast.

        The result has the forecast `NAME` and `NAME_std`, and the filtered state at the last
        observation, `NAME_filtered` and `NAME_filtered_std`.
        """
        setup, cadence, series = self.setup, self.setup.cadence, self._series(obs)
        numbers = cadence.clock.convert(series.numbers, series.clock)
        if series.time is None:  # Rows without stamps can only follow on.
            numbers = numbers + setup.last + 1
        stale = int(np.searchsorted(numbers, setup.last + 1e-4 * cadence.step))
        last = float(numbers[-1]) if stale < len(numbers) else setup.last
        # One wild stamp would make every later batch look old.
        if last - setup.last > 100 * (setup.last - cadence.origin) + 1e4 * cadence.step:
            raise InputError("the new times lie far beyond the feed's: check them, or fit again")
        if stale:
            series.notes.append(
                f"times that the state already holds: {stale:,} of {len(numbers):,}"
            )
        future = steps_after(last, setup.ahead, setup.steps if steps is None else steps)
        times, targets = cadence.steps(numbers), cadence.steps(np.append(last, future))
        jobs = [self._job(series, name, times) for name in series.measured(list(setup.channels))]
        result = labelled(
            series,
            replace(cadence, clock=series.clock, origin=float(series.numbers[-1])),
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

    def _series(self, obs: Observations) -> Series:
        """A batch, which may be an unnamed array or a single map."""
        dim, names = self.setup.time_dim, list(self.setup.channels)
        if isinstance(obs, xr.DataArray) and obs.name is None:
            obs = obs.rename(names[0])
        if dim in getattr(obs, "coords", ()) and not obs[dim].ndim:
            obs = obs.expand_dims(dim)
        return Series(obs, dim if dim in getattr(obs, "dims", ()) else None)

    def _job(self, series: Series, name: str, times: Array) -> Job:
        channel = self.setup.channels[name]
        field = series.field(name, self.setup.errors, traits=channel.traits, order=channel.dims)
        if _fingerprint(series, field) != channel.fingerprint:
            raise InputError(f"{name} is on another grid, or in other units, than the feed's")
        return Job.of(field, channel.rules, self.setup.cadence, times)

    def _advance(self, job: Job, stale: int, targets: Array) -> tuple[dict[str, Any], Attrs, Attrs]:
        field, channel = job.field, self.setup.channels[job.field.name]
        feed = Feed(channel.forecasters, channel.rules)
        tiles, memories = Tiles.of(field.grid, channel.tiling), self.memories[field.name]
        if stale < len(job.times):
            fresh = [
                a if a is None else np.asarray(a[stale:]) for a in (field.values, field.weights)
            ]
            for index, block in enumerate(tiles.blocks(job.times[stale:], *fresh)):
                memories[index] = feed.advance(memories[index], block)
        pieces = zip(*(feed.predict(memory, targets) for memory in memories))
        arrays = [
            job.joiner(tiles)(tiles.gather(list(part))).astype(field.values.dtype, copy=False)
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
