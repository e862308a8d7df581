"""The forecast of `pointwise`: the ULM along time, continued by a polynomial or evaluated ahead."""

from dataclasses import fields, replace

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record
from ulmda.forecasting.chebyshev import Choices, tune
from ulmda.forecasting.extrapolator import LONGEST_REACH, Extrapolator
from ulmda.forecasting.feed import largest_jump, new_feed, take_in, without_spikes
from ulmda.forecasting.leads import LADDER, columns, persistence_errors, variance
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
        state = {**new_feed(history.grid.size), "grid": np.zeros(history.grid.shape, np.int8)}
        values = take_in(state, history.times, columns(history.values), self.jump)
        return state | self.extrapolator.start(history.times, values)

    def advance(self, state: State, block: Block) -> State:
        values = take_in(state, block.times, columns(block.values), self.jump)
        self.extrapolator.advance(state, block.times, values)
        return state

    def predict(self, state: State, times: Array) -> Estimate:
        mean, recent = self.extrapolator.predict(state, times)
        variances = self.skill.variance(leads_since(state["seen"], times))
        std = np.sqrt(variances * self.skill.activity(recent))
        shape = (len(times), *state["grid"].shape)
        return Estimate(mean.reshape(shape), std.reshape(shape))

    def past_errors(self, state: State) -> dict[str, Array]:
        return self.skill.past_errors(self.horizon)

    def means(self, state: State, times: Array) -> Array:
        return self.extrapolator.predict(state, times)[0][None]


def leads_since(seen: Array, times: Array) -> Array:
    """Steps (time, points) since each point's last observation; one column if all agree."""
    return times[:, None] - (seen[:1] if (seen == seen[0]).all() else seen)


def fit_extrapolation(method: Pointwise, record: Record, horizon: int) -> Extrapolation:
    raw = record.sample(SAMPLE)
    jump = largest_jump(raw)
    sample = [without_spikes(block, jump) for block in raw]
    first = draft(method, sample)
    fitted = Extrapolation(
        extrapolator=first[0],
        skill=first[1],
        jump=np.inf,
        points=tile_points(len(record.times)),
        horizon=horizon,
    )
    climate, changes = fit_climate(record), first[1].persistence

    def measured(fitted: Extrapolation) -> Skill:
        squares = [rung.squares for rung in rehearse(fitted, fitted.means, sample, climate)]
        return Skill.of(np.array(squares), changes, climate.variance, fitted.skill.noise_std)

    skill = measured(fitted)
    # A polynomial is followed until it misses by more than two random values differ.
    lost = skill.forecast(LADDER) > np.maximum(skill.persistence(LADDER), 2 * variance(sample))
    reach = min(LADDER[max(lost.argmax() - 1, 0)] if lost.any() else LONGEST_REACH, LONGEST_REACH)
    scale = skill.one_step**0.5 or fitted.extrapolator.scale
    tuned = replace(fitted.extrapolator, reach=reach, scale=scale, noise=skill.noise_share)
    fitted = fitted.model_copy(update={"extrapolator": tuned})
    return fitted.model_copy(update={"skill": measured(fitted), "jump": jump})


def draft(method: Method, sample: list[Block]) -> tuple[Extrapolator, Skill]:
    """The tuned filters, and persistence's skill to stand in until theirs is measured."""
    choices = Choices(**{key.name: getattr(method, key.name, None) for key in fields(Choices)})
    changes = persistence_errors(sample)
    skill = Skill(changes, changes, changes, _noise_std(method, sample))
    scale = (skill.one_step / 2) ** 0.5 or 1.0
    noise = min(skill.noise / scale**2, 1.0)
    return Extrapolator(tune(sample, choices), choices.memory, scale, noise), skill


def _noise_std(method: Method, sample: list[Block]) -> float:
    if method.noise_std is not None:
        return method.noise_std
    block = max(sample, key=lambda part: np.isfinite(part.values).sum())
    return float(np.nan_to_num(Pointwise().smoother(Record.of(block)).noise_std))
