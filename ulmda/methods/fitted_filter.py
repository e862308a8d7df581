"""An ensemble filter with every setting known, as a smoother and as a forecaster."""

import math

import numpy as np

from ulmda.ensemble import smoother, start
from ulmda.ensemble.analysis import Scheme
from ulmda.ensemble.cycle import Filter, divergence
from ulmda.ensemble.localisation import localise
from ulmda.errors import InputError
from ulmda.fields import Array, Block, Estimate
from ulmda.methods.base import Fitted, Forecaster, Smoother, State
from ulmda.models import ModelSetting, initial_state

LONGEST_GAP = 10**6


def model_steps(intervals: Array, per_step: float) -> Array:
    """The model steps in intervals between times, at `per_step` to a typical step."""
    exact = intervals * per_step
    steps = np.rint(exact)
    # The slack is for times that were stored in single precision.
    wrong = (np.abs(exact - steps) > 0.05) | ((steps == 0) & (intervals > 0))
    if wrong.any():
        raise InputError(
            f"two times lie {exact[wrong][0]:.4g} model steps apart, but a filter needs a whole "
            "number: change the model's dt, or set steps_per_observation"
        )
    if (steps > LONGEST_GAP).any():
        raise InputError(
            f"two times lie {steps.max():.3g} model steps apart, and the limit is {LONGEST_GAP:,}: "
            "check that dt is in the units of the time axis, or set steps_per_observation"
        )
    return steps.astype(np.int64)


class FittedFilter(Fitted):
    method: str
    scheme: Scheme
    model: ModelSetting
    members: int
    noise_std: float
    inflation: float | None
    model_error: float
    rotate: bool
    radius: float | None
    seed: int
    steps_per_observation: float
    early_points: tuple[int, ...]
    early_values: tuple[float, ...]
    """A few of the first observations, which say how wide the first ensemble must be."""

    def summary(self) -> dict[str, str | int | float]:
        keys = ["method", "members", "noise_std", "inflation", "model_error", "radius", "lag"]
        found = {key: getattr(self, key, None) for key in [*keys, "steps_per_observation"]}
        found["inflation"] = self.inflation or "adaptive"
        return {key: value for key, value in found.items() if value is not None}

    def cycle(self) -> Filter:
        shape, periodic = self.model.shape, self.model.periodic
        return Filter(
            self._step,
            self.scheme,
            self.noise_std,
            self.inflation,
            self.model_error,
            self.rotate,
            None if self.radius is None else localise(shape, periodic, self.radius),
            self.seed,
            warm_up=self.members <= math.prod(shape) and self.inflation != 1,
        )

    def begin(self, values: Array) -> tuple[Filter, State]:
        """The cycle, and its state before the first time, whose observations are `values`."""
        cycle = self.cycle()
        return cycle, cycle.start(self._first_ensemble(values))

    def _first_ensemble(self, values: Array) -> Array:
        """The model's own draws, a free run, or noise round `values`: the first that is apt."""
        rng = np.random.default_rng([self.seed, 1])  # Not the stream of a twin with this seed.
        points, early = np.array(self.early_points), np.array(self.early_values)
        if hasattr(self.model, "initial"):
            draws = np.array([initial_state(self.model, rng).ravel() for _ in range(self.members)])
            if start.covers(draws, points, early, self.noise_std):
                return draws
            run = start.free_run(self._step, draws[0], self.members)
            if start.covers(run, points, early, self.noise_std):
                return run
        spread = max(float(early.std()), 3 * self.noise_std)
        return start.scatter(values.ravel(), float(early.mean()), spread, self.members, rng)

    def _step(self, rows: Array) -> Array:
        return self.model.step(rows.reshape(len(rows), *self.model.shape)).reshape(rows.shape)

    def _flat(self, block: Block, since: float) -> tuple[Array, Array, Array | None]:
        """The model steps before each time, and the values and weights as (time, points)."""
        times, shape = block.times, (len(block.times), block.grid.size)
        steps = model_steps(times - np.append(since, times[:-1]), self.steps_per_observation)
        weights = None if block.weights is None else block.weights.reshape(shape)
        return steps, block.values.reshape(shape), weights


class FilterSmoother(FittedFilter, Smoother):
    lag: int
    keep_members: bool

    @property
    def kept_members(self) -> int:
        return self.members if self.keep_members else 0

    @np.errstate(all="ignore")  # A blow-up is reported once, as an error.
    def smooth(self, block: Block) -> Estimate:
        (cycle, state), shape = self.begin(block.values[0]), block.values.shape
        (mean, std, members, _), state = smoother.smooth(
            cycle, state, *self._flat(block, block.times[0]), self.lag, self.keep_members
        )
        if members is not None:
            members = members.reshape(shape[0], self.members, *shape[1:])
        return Estimate(mean.reshape(shape), std.reshape(shape), members, divergence(state))


class FilterForecaster(FittedFilter, Forecaster):
    @np.errstate(all="ignore")
    def start(self, history: Block) -> State:
        state = self.begin(history.values[0])[1]
        return self.advance({**state, "time": np.array(history.times[0])}, history)

    @np.errstate(all="ignore")
    def advance(self, state: State, block: Block) -> State:
        cycle = self.cycle()
        steps, values, weights = self._flat(block, float(state["time"]))
        for row, time in enumerate(block.times):
            state = cycle.forecast(state, int(steps[row]))
            cycle.analyse(state, values[row], None if weights is None else weights[row])
            state["time"] = np.array(time)
        return state

    @np.errstate(all="ignore")
    def predict(self, state: State, times: Array) -> Estimate:
        cycle, done = self.cycle(), 0
        mean, std = np.empty((2, len(times), state["mean"].size))
        for row, due in enumerate(model_steps(times - state["time"], self.steps_per_observation)):
            if due > done:
                state, done = cycle.forecast(state, int(due - done)), due
            mean[row], std[row] = state["mean"], state["std"]
        shape = (len(times), *self.model.shape)
        return Estimate(mean.reshape(shape), std.reshape(shape))

    def notes(self, state: State) -> tuple[str, ...]:
        return divergence(state)
