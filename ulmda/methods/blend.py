"""The forecast of `auto` and `spacetime`: several forecasts, weighed at each lead by past errors."""

from dataclasses import replace

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record, compact_shape
from ulmda.forecasting import modes
from ulmda.forecasting.leads import LADDER, columns, leads_since, persistence_errors
from ulmda.forecasting.panel import NAMES, Panel
from ulmda.forecasting.rehearsal import rehearse, training_steps
from ulmda.forecasting.spread import Skill, noise_ceiling
from ulmda.forecasting.stacking import Weights
from ulmda.forecasting.stencil import HALO, Stencil, stencil_axes
from ulmda.forecasting.waves import fit_climate
from ulmda.methods.auto import Auto
from ulmda.methods.base import Forecaster, Method, State, Tiling
from ulmda.methods.baselines import tile_points
from ulmda.methods.dynamics import Dynamics, promising
from ulmda.methods.extrapolation import noise_level, screened, tune_extrapolator

_ERROR_MEMORY = 24


class Blend(Forecaster):
    name: str
    panel: Panel
    weights: Weights
    skill: Skill
    spread: float
    """The climatological variance of a typical point."""
    points: int
    horizon: int

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        core = compact_shape(shape[1:], self.points)
        axes = self.panel.stencil.axes if self.panel.stencil else ()
        cut = [axis in axes and side < shape[axis + 1] for axis, side in enumerate(core)]
        halo = (min(HALO, side // 2) * is_cut for side, is_cut in zip(core, cut))
        return Tiling((shape[0], *core), (0, *halo))

    def summary(self) -> dict[str, str | int | float]:
        shares = zip(NAMES, self.weights.rows[0])
        found = {
            "weights": ", ".join(f"{name} {share:.2f}" for name, share in shares if share),
            "periods": ", ".join(f"{period:.5g}" for period in self.panel.climate.periods),
        }
        text = {key: value for key, value in found.items() if value}
        return {"method": self.name, "noise_std": self.skill.noise_std, **text}

    def start(self, history: Block) -> State:
        # The last rows go in one by one, to learn the size of each point's errors.
        unread = min(_ERROR_MEMORY, len(history.times) // 2)
        state = self.panel.start(history, unread)
        state["recent"] = np.nan_to_num(self._wildness(state), nan=1).reshape(history.grid.shape)
        state["filtered"] = np.array([state["last"], np.full_like(state["last"], self.skill.noise)])
        for row in range(len(history.times) - unread, len(history.times)):
            self._step(state, history.cut(slice(row, row + 1)))
        return state

    def advance(self, state: State, block: Block) -> State:
        for row in range(len(block.times)):
            news = block.cut(slice(row, row + 1))
            self.panel.learn(state, news, self._step(state, news))
        return state

    def predict(self, state: State, times: Array) -> Estimate:
        mean, variance = self._forecast(state, times)
        shape = (len(times), *state["recent"].shape)
        return Estimate(mean.reshape(shape), np.sqrt(variance).reshape(shape))

    def past_errors(self, state: State) -> dict[str, Array]:
        return self.skill.past_errors(self.horizon)

    def _forecast(self, state: State, times: Array) -> tuple[Array, Array]:
        """The mean and variance, each (time, points)."""
        leads = leads_since(state["seen"], times)
        mean = (self.weights(leads) * self.panel.forecasts(state, times)).sum(axis=0)
        # Errors are at first like a point's latest ones, and in the end like its climate.
        lost = self.skill.share_lost(leads)
        activity = self.skill.activity(state["recent"].ravel())
        variance = self.skill.variance(leads) * (
            activity + lost * (self._wildness(state) - activity)
        )
        if (leads < 1).any():
            nearness = (1 - leads).clip(0, 1)
            mean += nearness * (state["filtered"][0] - mean)
            variance += nearness * (state["filtered"][1] - variance)
        return mean, variance

    def _wildness(self, state: State) -> Array:
        spread = self.panel.climate.spread(state)
        return spread / self.spread if self.spread else spread + 1

    def _step(self, state: State, news: Block) -> Array:
        """Take in one row: note the error of its forecast, and filter."""
        (mean,), (variance,) = self._forecast(state, news.times)
        usual = self.skill.forecast(news.times - state["seen"])
        values = self.panel.follow(state, news)
        miss, noise = values[0] - mean, self.skill.noise
        if self.skill.one_step:
            ratio = np.square(miss) / np.maximum(usual, self.skill.one_step)
            change = (ratio - state["recent"].ravel()) / _ERROR_MEMORY
            state["recent"] += np.where(np.isnan(change), 0, change).reshape(state["recent"].shape)
        if news.weights is not None:
            noise = noise / news.weights.ravel()
        trust = noise / (noise + variance + 1e-300)
        first = np.isnan(mean)
        filtered = np.where(first, 0, trust * miss), np.where(first, noise, trust * variance)
        np.copyto(
            state["filtered"], (values[0] - filtered[0], filtered[1]), where=np.isfinite(values)
        )
        return values


def fit_blend(method: Method, record: Record, horizon: int) -> Forecaster:
    """For `auto`, with the learned transition where a cheap test says that it may help."""
    blend = _fit(method, record, horizon)
    if not (isinstance(method, Auto) and promising(record)):
        return blend
    # Only now are the filters worth loading.
    from ulmda.methods.learned_blend import join

    return join(blend, Dynamics(**method.shared_with(Dynamics)).forecaster(record, horizon), record)


def _fit(method: Method, record: Record, horizon: int) -> Blend:
    climate = fit_climate(record, search=True)
    steps = int(max(768, 3 * max(climate.periods, default=0)))
    sample, jump = screened(record.sample(2**18, steps=steps))
    axes, noise_std = stencil_axes(record.grid), noise_level(method, sample)
    if method.noise_std is None:
        noise_std = min(noise_std, noise_ceiling(sample, axes))
    panel = Panel(climate, climate.variance**0.5 or 1.0)

    anomalies, spreads = zip(*(_anomalies(panel, block) for block in sample))
    early = [block.cut(slice(training_steps(block.times, climate))) for block in sample]
    panel = replace(
        panel,
        extrapolator=tune_extrapolator(method, list(anomalies), noise_std / panel.scale),
        stencil=Stencil.fit([_anomalies(panel, block)[0] for block in early], axes),
        mode_rungs=modes.RUNGS * (len(early[0].times) >= modes.FEWEST_STEPS),
    )
    rungs = rehearse(panel, lambda *args: panel.forecasts(*args)[2:], sample, climate)
    weights, squares = Weights.fit(rungs, _allowed(panel))
    skill = Skill.of(squares, persistence_errors(sample, rungs=1), climate.variance, noise_std)
    needed = dict(zip(NAMES, map(weights.reach, range(len(NAMES)))))
    panel = replace(
        panel,
        jump=jump,
        extrapolator=panel.extrapolator if needed["extrapolation"] else None,
        stencil=Stencil.fit(anomalies, axes) if needed["stencil"] else None,
        mode_rungs=needed["modes"],
    )
    known = np.concatenate(spreads)
    spread = float(known.mean()) if known.size else 0.0
    skill = skill.with_margins(sample[0].times[-1] - early[0].times[-1], spread)
    return Blend(
        name=type(method).__name__.lower(),
        panel=panel,
        weights=weights,
        skill=replace(skill, forecast=weights.continued(skill.forecast, skill.climatology)),
        spread=spread,
        points=tile_points(len(record.times)),
        horizon=horizon,
    )


def _anomalies(panel: Panel, block: Block) -> tuple[Block, Array]:
    """The block as the panel's members see it, and the variances of its observed points."""
    state = panel.climate.start(block.times, columns(block.values))
    values = panel.anomalies(state, block.times, columns(block.values))
    spread = panel.climate.spread(state)
    return replace(block, values=values.reshape(block.values.shape)), spread[np.isfinite(spread)]


def _allowed(panel: Panel) -> Array:
    """Which members (rungs, NAMES) may take weight."""
    leads, periods = np.array(LADDER), panel.climate.periods
    allowed = {
        "climatology": True,
        # Its errors swing with the cycle, which the ladder is too coarse to follow for long.
        "persistence": leads <= max(min(periods, default=np.inf) / 4, 6),
        "anomaly": bool(periods),
        "extrapolation": leads <= 32,
        "stencil": bool(panel.stencil),
        "modes": np.arange(len(leads)) < panel.mode_rungs,
    }
    return np.column_stack([np.broadcast_to(allowed[name], len(leads)) for name in NAMES])
