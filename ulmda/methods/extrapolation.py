"""The forecast of `pointwise`: the ULM along time, continued by a polynomial or evaluated ahead."""

import math
from dataclasses import fields, replace

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record
from ulmda.forecasting.chebyshev import Choices, tune
from ulmda.forecasting.extrapolator import LONGEST_REACH, Extrapolator
from ulmda.forecasting.feed import largest_jump, new_feed, take_in, without_spikes
from ulmda.forecasting.leads import LADDER, columns, leads_since, persistence_errors
from ulmda.forecasting.rehearsal import rehearse
from ulmda.forecasting.spread import Skill
from ulmda.forecasting.waves import fit_climate
from ulmda.methods.base import Forecaster, Method, State, Tiling
from ulmda.methods.baselines import SAMPLE, tile_points
from ulmda.methods.pointwise import Pointwise


class Extrapolation(Forecaster):
    extrapolator: Extrapolator
    skill: Skill
    jump: float
    points: int
    horizon: int

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        return Tiling.columns(shape, self.points)

    def summary(self) -> dict[str, str | int | float]:
        best = self.extrapolator.filters[0]
        polynomial = {"nodes": best.nodes, "window": best.window} if best.nodes else {}
        return {
            "method": "pointwise",
            "noise_std": self.skill.noise_std,
            "kernel": best.kernel,
            "length": best.length,
            "C": best.C,
            "extrapolation": "chebyshev" if best.nodes else "direct",
            **polynomial,
        }

    def start(self, history: Block) -> State:
        # A map of the data's shape and type, for the forecasts to copy.
        state = {**new_feed(history.grid.size), "grid": np.zeros_like(history.values[0], order="C")}
        values = take_in(state, history.times, columns(history.values), self.jump)
        return state | self.extrapolator.start(history.times, values)

    def advance(self, state: State, block: Block) -> State:
        values = take_in(state, block.times, columns(block.values), self.jump)
        self.extrapolator.advance(state, block.times, values)
        return state

    def predict(self, state: State, times: Array) -> Estimate:
        mean, recent = self.extrapolator.predict(state, times)
        variances = self.skill.variance(leads_since(state["seen"], times))
        std = np.sqrt(variances) * np.sqrt(self.skill.activity(recent))
        shape, dtype = (len(times), *state["grid"].shape), state["grid"].dtype
        return Estimate(mean.astype(dtype).reshape(shape), std.astype(dtype).reshape(shape))

    def past_errors(self, state: State) -> dict[str, Array]:
        return self.skill.past_errors(self.horizon)

    def means(self, state: State, times: Array) -> Array:
        return self.extrapolator.predict(state, times)[0][None]


def fit_extrapolation(method: Pointwise, record: Record, horizon: int) -> Extrapolation:
    sample, jump = screened(record.sample(SAMPLE))
    noise_std = noise_level(sample) if method.noise_std is None else method.noise_std
    climate, changes = fit_climate(record), persistence_errors(sample, rungs=1)
    fitted = Extrapolation(
        extrapolator=tune_extrapolator(method, sample, noise_std),
        skill=Skill(changes, changes, changes, noise_std),
        jump=np.inf,
        points=tile_points(len(record.times)),
        horizon=horizon,
    )

    def measured(fitted: Extrapolation) -> Skill:
        squares = [rung.squares for rung in rehearse(fitted, fitted.means, sample, climate)]
        return Skill.of(np.array(squares), changes, climate.variance, noise_std)

    skill = measured(fitted)
    # A polynomial is held about half-way to the lead at which persistence would beat it.
    beaten = skill.forecast(LADDER) > skill.persistence(LADDER)
    crossing = LADDER[beaten.argmax()] if beaten.any() else LADDER[-1]
    reach = min(math.ceil(0.6 * crossing), len(record.times), LONGEST_REACH)
    scale = skill.one_step**0.5 or fitted.extrapolator.scale
    tuned = replace(fitted.extrapolator, reach=reach, scale=scale, noise=skill.noise_share)
    fitted = fitted.model_copy(update={"extrapolator": tuned})
    return fitted.model_copy(update={"skill": measured(fitted), "jump": jump})


def tune_extrapolator(method: Method, sample: list[Block], noise_std: float) -> Extrapolator:
    choices = Choices(**{key.name: getattr(method, key.name, None) for key in fields(Choices)})
    # Half of the squared change stands in for the one-step error until that is measured.
    scale = float(persistence_errors(sample, rungs=1)(1.0) / 2) ** 0.5 or 1.0
    share = min(noise_std / scale, 1.0) ** 2
    return Extrapolator(tune(sample, choices), choices.memory, scale, share)


def noise_level(sample: list[Block]) -> float:
    block = max(sample, key=lambda part: np.isfinite(part.values).sum())
    return float(np.nan_to_num(Pointwise().smoother(Record.of(block)).noise_std))


def screened(raw: list[Block]) -> tuple[list[Block], float]:
    """The sample without spikes, and the jump that marks one."""
    jump = largest_jump(raw)
    return [without_spikes(block, jump) for block in raw], jump
