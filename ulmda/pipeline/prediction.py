"""Forecasts, hindcasts and live feeds: one driver over `advance` and `predict`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ulmda.fields import Array, Block, Estimate, Region
from ulmda.methods.base import Forecaster, Method, State, Tiling
from ulmda.pipeline.job import Attrs, Job
from ulmda.pipeline.tiles import Work
from ulmda.pipeline.transforms import Rules
from ulmda.smoothing.outliers import Screen

Report = tuple[int, dict[str, Array], tuple[str, ...]]
"""A tile's observed points, its past mean squared errors, and its notes."""
Memory = list[State]
"""A tile's state for each part of the variable, then the driver's own."""


@dataclass(frozen=True)
class Feed:
    """Feeds one tile's observations to the forecaster of each part. It sees no later ones."""

    forecasters: list[Forecaster]
    rules: Rules
    screens: list[Screen | None] | None = None

    @classmethod
    def fit(cls, job: Job, method: Method, horizon: int, known: int | None = None) -> "Feed":
        parts = job.fit(method, lambda method, record: method.forecaster(record, horizon), known)
        return cls([fitted for fitted, _ in parts], job.rules, [screen for _, screen in parts])

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        return Tiling.widest(forecaster.tiling(shape) for forecaster in self.forecasters)

    def start(self, history: Block) -> Memory:
        states = []
        for part, forecaster in enumerate(self.forecasters):
            block, screen = self.rules.split(history, part), self.screens and self.screens[part]
            states.append(forecaster.start(screen.apply(block)[0] if screen else block))
        return [
            *states,
            self._remember({"last_seen": np.full(history.grid.shape, -np.inf)}, history),
        ]

    def advance(self, memory: Memory, block: Block) -> Memory:
        states = [
            f.advance(memory[part], self.rules.split(block, part))
            for part, f in enumerate(self.forecasters)
        ]
        return [*states, self._remember(memory[-1], block)]

    def predict(self, memory: Memory, times: Array) -> list[Array]:
        """Each part's mean and std."""
        own, arrays = memory[-1], []
        empty = np.isinf(own["last_seen"]) & (not self.rules.on_model_grid)
        if self.rules.max_gap is not None:
            empty = empty | (own["now"] - own["last_seen"] > self.rules.max_gap + 0.25)
        for part, forecaster in enumerate(self.forecasters):
            mean, std = forecaster.predict(memory[part], times)[:2]
            if self.rules.fill_only and times[0] == own["now"]:
                kept = self.rules.keep_observed(Estimate(mean[:1], std[:1]), own[f"latest_{part}"])
                mean = np.concatenate([kept.mean, mean[1:]])
            arrays += [np.where(empty, np.nan, a) if empty.any() else a for a in (mean, std)]
        return arrays

    def report(self, memory: Memory) -> Report:
        errors = [f.past_errors(state) for f, state in zip(self.forecasters, memory)]
        squared = {
            key: np.mean([e[key] for e in errors], axis=0) * self.rules.scale**2
            for key in errors[0]
            if all(key in e for e in errors)
        }
        notes = tuple(note for f, state in zip(self.forecasters, memory) for note in f.notes(state))
        return int(np.isfinite(memory[-1]["last_seen"]).sum()), squared, notes

    def _remember(self, own: State, block: Block) -> State:
        last_seen, now = own["last_seen"], block.times[-1]
        if len(block.times) == 1:
            last_seen = np.where(np.isnan(block.values[0]), last_seen, now)
        else:
            seen = ~np.isnan(block.values[::-1])
            last_seen = np.where(
                seen.any(axis=0), block.times[::-1][seen.argmax(axis=0)], last_seen
            )
        own = {"last_seen": last_seen, "now": np.array(now)}
        for part in range(self.rules.parts) if self.rules.fill_only else ():
            own[f"latest_{part}"] = self.rules.split(block.cut(slice(-1, None)), part).values.copy()
        return own


def forecast(job: Job, method: Method, times: Array) -> tuple[dict[str, Any], Attrs, Any]:
    """Arrays by suffix at `times` after the record, the settings, and the past skill."""
    feed = Feed.fit(job, method, horizon_of(times[-1] - job.times[-1]))
    return _run(job, feed, partial(_forecast_tile, feed, times), len(job.times), (len(times),))


def hindcast(
    job: Job, method: Method, leads: Array, start: int, every: int
) -> tuple[dict[str, Any], Attrs, Any]:
    """Likewise at every (valid time, lead), from origins at `start` and later."""
    feed = Feed.fit(job, method, horizon_of(leads[-1]), start)
    return _run(
        job,
        feed,
        partial(_hindcast_tile, feed, leads, start, every),
        start,
        (len(job.times), len(leads)),
    )


def horizon_of(lead: float) -> int:
    return max(1, int(np.ceil(lead - 1e-6)))


def summarise(notes: tuple[str, ...], reports: list[Report]) -> Attrs:
    summary: Attrs = {
        "notes": "; ".join(dict.fromkeys([*notes, *(n for *_, some in reports for n in some)]))
    }
    for key in dict.fromkeys(key for _, errors, _ in reports for key in errors):
        points = np.array([[count] for count, errors, _ in reports if key in errors])
        squared = np.array([errors[key] for _, errors, _ in reports if key in errors])
        weights = (points * np.isfinite(squared)).sum(axis=0)
        summary[f"past_rmsd_{key}"] = np.sqrt(
            np.nansum(points * squared, axis=0) / np.where(weights, weights, np.nan)
        )
    return summary


def _run(
    job: Job, feed: Feed, work: Work, known: int, rows: tuple[int, ...]
) -> tuple[dict[str, Any], Attrs, Any]:
    shape = job.field.grid.shape
    outputs = [(int(np.prod(rows)), job.field.values.dtype)] * 2 * job.rules.parts
    arrays, skill = job.run(
        work, feed.tiling((known, *shape)), outputs, partial(summarise, job.field.notes)
    )
    mean, std = (array.reshape(*rows, *shape) for array in job.rules.restore(arrays))
    return {"": mean, "_std": std}, job.settings([f.summary() for f in feed.forecasters]), skill


def _forecast_tile(feed: Feed, times: Array, block: Block, core: Region) -> tuple[Any, ...]:
    memory = feed.start(block)
    return *(a.astype(block.values.dtype) for a in feed.predict(memory, times)), feed.report(memory)


def _hindcast_tile(
    feed: Feed, leads: Array, start: int, every: int, block: Block, core: Region
) -> tuple[Any, ...]:
    count, shape = len(block.times), block.grid.shape
    arrays = np.full((2 * feed.rules.parts, count, len(leads), *shape), np.nan, block.values.dtype)
    memory, taken = feed.start(block.cut(slice(0, start))), start
    for origin in range(start, count):
        due = np.flatnonzero(
            (origin + leads < count) & ((leads == 0) | ((origin - start) % every == 0))
        )
        if due.size:
            memory, taken = feed.advance(memory, block.cut(slice(taken, origin + 1))), origin + 1
            valid = origin + leads[due]
            for array, values in zip(arrays, feed.predict(memory, block.times[valid])):
                array[valid, due] = values
    return *arrays.reshape(len(arrays), count * len(leads), *shape), feed.report(memory)
