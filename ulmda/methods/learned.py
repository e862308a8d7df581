"""What `dynamics` becomes once fitted. Where the learned model fails, `pointwise` stands in."""

import math

import numpy as np

from ulmda.dynamics.smoothing import smooth
from ulmda.dynamics.tracker import LONGEST_GAP, Tracker, whole_steps
from ulmda.fields import Array, Block, Estimate
from ulmda.forecasting.feed import new_feed, take_in
from ulmda.methods.base import Fitted, Forecaster, Smoother, State, Tiling
from ulmda.methods.extrapolation import Extrapolation
from ulmda.methods.pointwise import PointwiseSmoother

Summary = dict[str, str | int | float]
TERMS_SHOWN = 8
TILE_VALUES = 2**23
DISAGREEMENT = 2.0
"""The squared distance between the smoothers, in pointwise's variance, that hints at a failure."""
LOST, MEMORY = 1.2, 1000
"""A failure: this multiple of pointwise's squared one-step error, over about so many values."""
CAUTION = 0.93
"""Errors over spread in twin experiments, under localisation or with a near-exact model."""
_POINTWISE = "pointwise."


class Learned(Fitted):
    tracker: Tracker | None = None
    reason: str = ""
    """Why there is no tracker."""

    def _summary(self, pointwise: Summary) -> Summary:
        if (tracker := self.tracker) is None:
            return pointwise | {"fallback": self.reason}
        model = tracker.model
        return {
            "method": "dynamics",
            "equation": model.equation(TERMS_SHOWN),
            "edges": ", ".join(model.edges),
            "reach": model.reach,
            "degree": max(map(len, model.terms)),
            "substeps": model.substeps,
            "noise_std": tracker.noise_std,
            "model_error": tracker.model_error,
            "members": tracker.members,
            **({"radius": tracker.radius} if tracker.radius else {}),
        }

    def _fallback_note(self) -> str:
        return f"the result is pointwise's, not a learned model's: {self.reason}"


class DynamicsSmoother(Learned, Smoother):
    pointwise: PointwiseSmoother
    lag: int = 0

    @property
    def takes_any_times(self) -> bool:
        return self.tracker is None

    def summary(self) -> Summary:
        return self._summary(self.pointwise.summary()) | ({"lag": self.lag} if self.tracker else {})

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        if self.tracker is None:
            return self.pointwise.tiling(shape)
        halo = self.lag + math.ceil(20 * self.tracker.time_scale)
        core = max(TILE_VALUES // math.prod(shape[1:]), 2 * halo)
        if core >= shape[0]:
            return Tiling.whole(shape)
        return Tiling((core, *shape[1:]), (halo, *[0] * len(shape[1:])))

    def smooth(self, block: Block) -> Estimate:
        plain = self.pointwise.smooth(block)
        if self.tracker is None:
            return plain._replace(notes=(self._fallback_note(),))
        learned = smooth(self.tracker, block, self.lag, plain.mean[0])
        lost = _lost_times(block, learned, plain, self.tracker)
        land, rim = (
            a.reshape(block.grid.shape) for a in (self.tracker.land, self.tracker.rim_error)
        )
        unused = lost.reshape(-1, *[1] * land.ndim) | land | ((rim > 0) & (plain.std < learned.std))
        mean, std = (np.where(unused, a, b).astype(a.dtype) for a, b in zip(plain[:2], learned[:2]))
        note = f"the learned model lost track at {lost.sum()} times: their estimate is pointwise's"
        return Estimate(mean, std, notes=(note,) if lost.any() else ())


def _lost_times(block: Block, learned: Estimate, plain: Estimate, tracker: Tracker) -> Array:
    """The times round which the two smoothers disagree, and the observations blame the model."""
    width, inner = math.ceil(tracker.time_scale) + 2, tracker.inner.ravel()

    def running(squares: Array) -> Array:
        each = np.nansum(squares.reshape(len(squares), -1)[:, inner], axis=1, dtype=float)
        return np.convolve(np.pad(each, width, "reflect"), np.ones(2 * width + 1), "valid")

    weights = 1.0 if block.weights is None else block.weights
    # Stein's estimate of the squared error: the misfit, less the noise, plus what was fitted of it.
    error = (block.values - learned.mean) ** 2 - tracker.noise_std**2 / weights + 2 * learned.std**2
    expected = np.square(plain.std, dtype=float)
    apart = running((learned.mean - plain.mean) ** 2) > DISAGREEMENT * running(expected)
    return apart & (running(error - expected) > 0)


class DynamicsForecaster(Learned, Forecaster):
    pointwise: Extrapolation
    shape: tuple[int, ...] = ()
    usual_error: float = math.inf
    """The mean squared one-step error of `pointwise` against observations."""

    def summary(self) -> Summary:
        return self._summary(self.pointwise.summary())

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        return Tiling.whole(shape) if self.tracker else self.pointwise.tiling(shape)

    def start(self, history: Block) -> State:
        plain = _prefixed(self.pointwise.start(history))
        if self.tracker is None:
            return plain
        # A filter forgets: older times would cost as much as new ones, and change nothing.
        recent = history.cut(slice(-math.ceil(200 + 30 * self.tracker.time_scale), None))
        state = self.tracker.start(self.tracker.filter(), recent) | {
            "time": np.array(recent.times[0]),
            "range": np.array(self.tracker.model.visited),
            "error": np.array(0.0),
            "lost": np.array(0),
        }
        state = self._filtered(self.tracker, state | new_feed(history.grid.size), recent)
        return state | {"lost": np.array(0)} | plain

    def advance(self, state: State, block: Block) -> State:
        plain = _prefixed(self.pointwise.advance(_plain(state), block))
        if self.tracker is None:
            return plain
        return self._filtered(self.tracker, state, block) | plain

    def predict(self, state: State, times: Array) -> Estimate:
        if self.tracker is None:
            return self.pointwise.predict(_plain(state), times)
        land, lost = self.tracker.land.ravel(), self._is_lost(state)
        mean, std = _forecast(self.tracker, state, times)
        if lost or land.any():
            for ours, theirs in zip((mean, std), self.pointwise.predict(_plain(state), times)[:2]):
                ours[:, land | lost] = theirs.reshape(ours.shape)[:, land | lost]
        shape = (len(times), *self.shape)
        return Estimate(mean.clip(*state["range"]).reshape(shape), std.reshape(shape))

    def past_errors(self, state: State) -> dict[str, Array]:
        return {} if self.tracker else self.pointwise.past_errors(_plain(state))

    def notes(self, state: State) -> tuple[str, ...]:
        if self.tracker is None:
            return (self._fallback_note(),)
        if state["lost"] or self._is_lost(state):
            return ("the learned model lost track: forecasts from those times are pointwise's",)
        return ()

    def _filtered(self, tracker: Tracker, state: State, block: Block) -> State:
        """Take in the block, and keep the range and the running error of its observations."""
        cycle, (values, weights) = tracker.filter(), tracker.observations(block)
        values = take_in(state, block.times, values, self.pointwise.jump)
        steps = whole_steps(np.diff(block.times, prepend=state["time"]))
        for time, step, row, weight in zip(block.times, steps.tolist(), values, weights):
            state = cycle.forecast(state, step) | {"time": np.array(time)}
            if (seen := np.isfinite(row)).any():
                low, high = state["range"]
                state["range"] = np.array([min(low, row[seen].min()), max(high, row[seen].max())])
                self._judge(state, (weight * (row - state["mean"]) ** 2)[seen])
            cycle.analyse(state, row, weight)
        return state

    def _judge(self, state: State, squares: Array) -> None:
        # Capped, so that the first times after a gap are no failure.
        change = min(squares.mean(), 3 * LOST * self.usual_error) - state["error"]
        state["error"] = np.array(state["error"] + min(len(squares) / MEMORY, 0.1) * change)
        state["lost"] = np.array(state["lost"] + self._is_lost(state))

    def _is_lost(self, state: State) -> bool:
        return bool(state["error"] > LOST * self.usual_error)


def _forecast(tracker: Tracker, state: State, times: Array) -> tuple[Array, Array]:
    """The mean and the std, each (time, points), interpolated between whole steps."""
    cycle, leads = tracker.filter(), np.minimum(times - state["time"], LONGEST_GAP).round(6)
    below, above = np.floor(leads).astype(int), np.ceil(leads).astype(int)
    needed, done, found = np.union1d(below, above), 0, []
    for lead in needed.tolist():
        if lead > done:
            state, done = cycle.forecast(state, lead - done), lead
        found.append((state["mean"], state["std"]))
    early, late = (np.array(found)[np.searchsorted(needed, side)] for side in (below, above))
    mean, std = (early + (leads - below)[:, None, None] * (late - early)).swapaxes(0, 1)
    cautious = tracker.radius or tracker.model_error < tracker.spread / 25
    return mean, std * (CAUTION if cautious else 1.0)


def _prefixed(plain: State) -> State:
    return {_POINTWISE + key: value for key, value in plain.items()}


def _plain(state: State) -> State:
    return {key.removeprefix(_POINTWISE): state[key] for key in state if key.startswith(_POINTWISE)}
