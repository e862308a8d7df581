"""The forecasts that the blend weighs, which all see the departures from the climate's cycle."""

from dataclasses import dataclass, replace

import numpy as np

from ulmda.fields import Array, Block
from ulmda.forecasting import State
from ulmda.forecasting.averages import Past
from ulmda.forecasting.climate import Climate
from ulmda.forecasting.extrapolator import Extrapolator
from ulmda.forecasting.feed import new_feed, take_in
from ulmda.forecasting.leads import along_ladder, columns, leads_since
from ulmda.forecasting.modes import predict_modes, start_modes
from ulmda.forecasting.stencil import Stencil, neighbours

NAMES = ("climatology", "persistence", "anomaly", "extrapolation", "stencil", "modes")


@dataclass(frozen=True)
class Panel:
    """A member that is None, or has no rungs, keeps no state and forecasts the climatology."""

    climate: Climate
    scale: float
    """The unit of the anomalies."""
    jump: float = np.inf
    extrapolator: Extrapolator | None = None
    stencil: Stencil | None = None
    mode_rungs: int = 0

    def start(self, history: Block, unread: int = 0) -> State:
        """Learn from all of the history. Its last `unread` rows are left for `follow`."""
        times, points = history.times, history.grid.size
        values = take_in(new_feed(points), times, columns(history.values), self.jump)
        weights = None if history.weights is None else columns(history.weights)
        state = self.climate.start(times, values, weights) | new_feed(points)
        anomalies = self.anomalies(state, times, values)
        if self.mode_rungs:
            state |= start_modes(times, anomalies, history.grid.shape, self.mode_rungs)
        if self.stencil:
            state["neighbours"] = neighbours(history.grid, self.stencil.axes)
        read = slice(len(times) - unread)
        take_in(state, times[read], columns(history.values[read]), self.jump)
        if unread:
            # A mean that has seen the rows to come would look better than it is.
            state["moments"][:] = 0
            self._learn(state, history.cut(read), values[read])
        if self.extrapolator:
            state |= self.extrapolator.start(times[read], anomalies[read])
        state |= {"averages": Past.empty(points).channels, "now": times[:1].copy()}
        self._average(state, times[read], anomalies[read])
        return state

    def advance(self, state: State, block: Block) -> State:
        self.follow(state, block)
        return state

    def follow(self, state: State, block: Block) -> Array:
        """Bring the members up to date. Returns the values (time, points) without spikes."""
        values = take_in(state, block.times, columns(block.values), self.jump)
        anomalies = self.anomalies(state, block.times, values)
        if self.extrapolator:
            self.extrapolator.advance(state, block.times, anomalies)
        self._average(state, block.times, anomalies)
        self._learn(state, block, values)
        return values

    def anomalies(self, state: State, times: Array, values: Array) -> Array:
        anomalies = values - self.climate.cycle(state, times)
        anomalies /= self.scale
        return anomalies.clip(-1e12, 1e12, out=anomalies)

    def as_anomalies(self, block: Block) -> Block:
        """The block as the members would see it, had they started on it."""
        values = columns(block.values)
        anomalies = self.anomalies(self.climate.start(block.times, values), block.times, values)
        return replace(block, values=anomalies.reshape(block.values.shape))

    def forecasts(self, state: State, times: Array) -> Array:
        """(NAMES, time, points)."""
        past, leads = Past(state["averages"]), leads_since(state["seen"], times)
        level = self.climate.level(state) / self.scale
        members = np.empty((len(NAMES), len(times), len(level)))
        members[:] = level
        members[2] = past.last
        if self.extrapolator:
            members[3] = self.extrapolator.predict(state, times)[0]
        if self.stencil:
            stencil = self.stencil.predict(past, state["neighbours"])
            members[4] = past.mean + along_ladder(stencil, leads)
        if self.mode_rungs:
            members[5] = past.mean + along_ladder(predict_modes(state, past), leads)
        members *= self.scale
        members += self.climate.cycle(state, times)
        members[1] = state["last"]
        return members

    def _learn(self, state: State, block: Block, values: Array) -> None:
        weights = None if block.weights is None else columns(block.weights)
        self.climate.advance(state, values - self.climate.cycle(state, block.times), weights)

    def _average(self, state: State, times: Array, anomalies: Array) -> None:
        steps = times - np.concatenate([state["now"], times[:-1]])
        Past(state["averages"]).advance(steps, anomalies)
        state["now"] = times[-1:].copy()
