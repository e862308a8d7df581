"""A learned transition together with the ensemble filter that follows observations with it."""

from dataclasses import dataclass

import numpy as np

from ulmda.dynamics.transition import Numbers, Transition
from ulmda.ensemble.cycle import Filter, State
from ulmda.ensemble.localisation import localise
from ulmda.ensemble.start import scatter
from ulmda.fields import Array, Block

LONGEST_GAP = 1000
"""Steps. The ensemble is taken to have settled on the model's climate by then."""
OPENING = 16
"""The times in which a point's first observation is sought, to place the first ensemble."""


@dataclass(frozen=True, eq=False)
class Tracker:
    model: Transition
    noise_std: float
    model_error: float
    """The typical std added at each step."""
    pattern: Numbers
    """How the model error varies from point to point."""
    rim_error: Numbers
    """Further std at each point, where the stencil reaches into the unknown."""
    land: Numbers
    """Points that are neither modelled nor observed."""
    time_scale: float
    """The steps in which a typical tendency adds up to the field's standard deviation."""
    members: int
    radius: float | None
    inflation: float | None
    seed: int
    spread: float = 0.0
    """The typical std of a one-step forecast, once known."""

    @property
    def error(self) -> Array:
        """The std added to each point at each step, flat."""
        return (np.hypot(self.model_error * self.pattern, self.rim_error) * ~self.land).ravel()

    @property
    def inner(self) -> Array:
        return self.model.inner(self.land)

    def filter(self) -> Filter:
        model = self.model
        near = localise(model.shape, model.periodic, self.radius) if self.radius else None
        return Filter(
            model.step_rows,
            "denkf",
            self.noise_std,
            inflation=self.inflation,
            model_error=self.error,
            localisation=near,
            seed=self.seed,
        )

    def observations(self, block: Block) -> tuple[Array, Array]:
        """Values and weights, each (time, points)."""
        shape = (len(block.times), self.land.size)
        values = np.where(self.land.ravel(), np.nan, block.values.reshape(shape).astype(float))
        if block.weights is None:
            return values, np.broadcast_to(1.0, shape)
        return values, block.weights.reshape(shape)

    def start(self, cycle: Filter, block: Block) -> State:
        """The filter's state at the block's first time, before it takes in that time."""
        model, values = self.model, self.observations(block.cut(slice(0, OPENING)))[0]
        first = np.isfinite(values).argmax(axis=0)
        guess = values[first, np.arange(len(first))]
        age = np.where(np.isfinite(guess), block.times[first] - block.times[0], np.inf)
        drift = model.scale * np.minimum(age / self.time_scale, 1)
        spread = np.hypot(1.5 * self.noise_std, drift) * ~self.land.ravel()
        rng = np.random.default_rng(self.seed)
        noise = scatter(np.zeros_like(guess), 0.0, 1.0, self.members, rng)
        state = cycle.start(np.nan_to_num(guess, nan=model.level) + spread * noise)
        # The filter's own first inflation suits a fast system, and takes long to come down.
        state["control"][0] = 0.04 / self.time_scale
        return state


def whole_steps(intervals: Array) -> Array:
    return np.minimum(np.rint(intervals), LONGEST_GAP).astype(int)


def evenly_spaced(block: Block) -> tuple[Block, Array]:
    """The block with an empty time for each skipped step, and where its own times lie in that."""
    rows = np.cumsum(whole_steps(np.diff(block.times, prepend=block.times[0])))

    def spread_out(array: Array, filler: float) -> Array:
        full = np.full((rows[-1] + 1, *array.shape[1:]), filler)
        full[rows] = array
        return full

    weights = None if block.weights is None else spread_out(block.weights, 1.0)
    return Block(
        np.arange(rows[-1] + 1.0), spread_out(block.values, np.nan), block.grid, weights
    ), rows
