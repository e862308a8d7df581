"""Persistence and climatology: what any other method has to beat."""

from typing import ClassVar

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record
from ulmda.forecasting.climate import Climate
from ulmda.forecasting.leads import ErrorCurve, columns, latest, persistence_errors
from ulmda.forecasting.waves import fit_climate
from ulmda.methods.base import Forecaster, Method, Smoother, State, Tiling

SAMPLE = 2**17


def tile_points(steps: int) -> int:
    """How many points' whole histories fit comfortably in memory."""
    return min(max(2**23 // steps, 1), 2**15)


class _Baseline(Smoother, Forecaster):
    noise_std: float
    points: int

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        return Tiling.columns(shape, self.points)


class LastValue(_Baseline):
    changes: ErrorCurve

    def summary(self) -> dict[str, str | int | float]:
        return {"method": "persistence", "noise_std": self.noise_std}

    def smooth(self, block: Block) -> Estimate:
        """The last observation so far, and the first one before there is any."""
        seen = np.isfinite(block.values)
        rows = np.arange(len(seen)).reshape(-1, *[1] * (seen.ndim - 1))
        source = np.maximum.accumulate(np.where(seen, rows, seen.argmax(axis=0)), axis=0)
        mean = np.take_along_axis(block.values, source, axis=0)
        return self._estimate(mean, abs(block.times[rows] - block.times[source]))

    def start(self, history: Block) -> State:
        return dict(zip(("last", "seen"), latest(history.times, history.values)))

    def advance(self, state: State, block: Block) -> State:
        news = self.start(block)
        return {key: np.where(np.isnan(news["seen"]), state[key], news[key]) for key in news}

    def predict(self, state: State, times: Array) -> Estimate:
        leads = np.subtract.outer(times, state["seen"])
        return self._estimate(state["last"] + np.zeros_like(leads), leads)

    def _estimate(self, mean: Array, leads: Array) -> Estimate:
        noise = self.noise_std**2
        drift = np.maximum(self.changes(leads) - 2 * noise, 0) * np.minimum(leads, 1)
        return Estimate(mean, np.where(np.isnan(mean), np.nan, np.sqrt(noise + drift)))


class MeanCycle(_Baseline):
    climate: Climate

    def summary(self) -> dict[str, str | int | float]:
        waves = len(self.climate.periods)
        return {"method": "climatology", "noise_std": self.noise_std, "waves": waves}

    def smooth(self, block: Block) -> Estimate:
        return self.predict(self.start(block), block.times)

    def start(self, history: Block) -> State:
        state = self.climate.start(history.times, columns(history.values), _weights(history))
        return {key: rows.reshape(len(rows), *history.grid.shape) for key, rows in state.items()}

    def advance(self, state: State, block: Block) -> State:
        flat = _flat(state)
        anomalies = columns(block.values) - self.climate.cycle(flat, block.times)
        self.climate.advance(flat, anomalies, _weights(block))
        return {key: flat[key].reshape(state[key].shape) for key in state}

    def predict(self, state: State, times: Array) -> Estimate:
        flat, shape = _flat(state), (len(times), *state["waves"].shape[1:])
        mean = self.climate.cycle(flat, times) + self.climate.level(flat)
        spread = self.climate.spread(flat)
        # Were the state constant, the error of its mean would remain.
        floor = spread / (flat["moments"][0] + 1)
        std = np.sqrt(np.maximum(spread - self.noise_std**2, floor))
        return Estimate(mean.reshape(shape), np.tile(std, len(times)).reshape(shape))


def _flat(state: State) -> State:
    return {key: columns(rows) for key, rows in state.items()}


def _weights(block: Block) -> Array | None:
    return None if block.weights is None else columns(block.weights)


def _noise_std(method: Method, changes: ErrorCurve) -> float:
    """The given level, or what is left of the changes when continued back to lead 0."""
    if method.noise_std is not None:
        return method.noise_std
    one, two = changes([1, 2])
    # Halfway between a rough path, whose squared change is linear in the lead, and a smooth one.
    return float(np.sqrt(np.clip(one - (two - one) * 2 / 3, 0, one) / 2))


class Persistence(Method):
    """The last observation, carried forward."""

    screens_outliers: ClassVar[bool] = False

    def smoother(self, record: Record) -> LastValue:
        changes = persistence_errors(record.sample(SAMPLE))
        points = tile_points(len(record.times))
        return LastValue(noise_std=_noise_std(self, changes), points=points, changes=changes)

    def forecaster(self, record: Record, horizon: int) -> LastValue:
        return self.smoother(record)


class Climatology(Method):
    """Each point's mean, with the yearly and daily cycles where the record shows them."""

    screens_outliers: ClassVar[bool] = False

    def smoother(self, record: Record) -> MeanCycle:
        noise_std = _noise_std(self, persistence_errors(record.sample(SAMPLE)))
        points = tile_points(len(record.times))
        return MeanCycle(noise_std=noise_std, points=points, climate=fit_climate(record))

    def forecaster(self, record: Record, horizon: int) -> MeanCycle:
        return self.smoother(record)
