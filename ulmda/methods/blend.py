"""The forecast of `auto` and `spacetime`: several forecasts, weighed by their past errors."""

from dataclasses import replace

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record, compact_shape
from ulmda.forecasting import modes, watch
from ulmda.forecasting.climate import Climate
from ulmda.forecasting.leads import LADDER, leads_since, persistence_errors, rungs_within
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
_WATCHED_MEMBERS = [NAMES.index("climatology"), NAMES.index("anomaly"), -1]
"""The blend takes the last member's place."""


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
        # The last rows go in one by one, to learn each point's errors and to begin the watch.
        rows = len(history.times)
        unread = min(_ERROR_MEMORY, rows * 3 // 4)
        state = self.panel.start(history, unread)
        state |= watch.new_watch(np.isfinite(history.values).any(axis=0).ravel(), rows - unread)
        state["recent"] = np.nan_to_num(self._wildness(state), nan=1).reshape(history.grid.shape)
        state["filtered"] = np.array([state["last"], np.full_like(state["last"], self.skill.noise)])
        for row in range(rows - unread, rows):
            self._step(state, history.cut(slice(row, row + 1)), live=False)
        return state

    def advance(self, state: State, block: Block) -> State:
        for row in range(len(block.times)):
            self._step(state, block.cut(slice(row, row + 1)), live=True)
        return state

    def predict(self, state: State, times: Array) -> Estimate:
        mean, variance = self._forecast(state, times)[:2]
        shape = (len(times), *state["recent"].shape)
        return Estimate(mean.reshape(shape), np.sqrt(variance).reshape(shape))

    def past_errors(self, state: State) -> dict[str, Array]:
        return self.skill.past_errors(self.horizon)

    def _forecast(self, state: State, times: Array) -> tuple[Array, Array, Array]:
        """The mean and variance (time, points), and the forecasts that the watch would keep."""
        asked, points = len(times), state["watched"]
        times = np.concatenate([times, state["now"] + watch.WATCHED])
        leads, members = leads_since(state["seen"], times), self.panel.forecasts(state, times)
        members[-1] = (self.weights(leads) * members).sum(axis=0)
        kept = members[:, asked:, points][_WATCHED_MEMBERS]
        shares = watch.shares(state, kept, self.skill.rehearsed)
        mean = watch.give_way(shares, leads, *(members[row] for row in _WATCHED_MEMBERS))
        variance = self._variance(state, leads)
        promised = variance[asked:, points] + self.skill.noise
        kept = np.concatenate([kept, [mean[asked:, points], promised]])

        mean, leads = mean[:asked], leads[:asked]
        variance = variance[:asked] * np.interp(leads, watch.WATCHED, state["widening"])
        if (leads < 1).any():
            nearness = (1 - leads).clip(0, 1)
            mean = mean + nearness * (state["filtered"][0] - mean)
            variance += nearness * (state["filtered"][1] - variance)
        return mean, variance, kept

    def _variance(self, state: State, leads: Array) -> Array:
        # Errors are at first like a point's latest ones, and in the end like its climate.
        activity = self.skill.activity(state["recent"].ravel())
        activity = activity + self.skill.share_lost(leads) * (self._wildness(state) - activity)
        variance = self.skill.variance(leads) * activity
        if not self.skill.one_step:
            # The history was constant, so only what has come since says how much it can vary.
            variance += self.panel.climate.spread(state)
        return variance

    def _wildness(self, state: State) -> Array:
        spread = self.panel.climate.spread(state)
        return spread / self.spread if self.spread else spread + 1

    def _step(self, state: State, news: Block, live: bool) -> None:
        """Take in one row: note the error of its forecast, and filter."""
        (mean,), (variance,), kept = self._forecast(state, news.times)
        (lead,) = leads_since(state["seen"], news.times)
        watch.file_forecasts(state, state["now"] + watch.WATCHED, kept)

        (values,) = self.panel.follow(state, news)
        watch.score_forecasts(state, news.times[0], values, live)
        miss, recent = values - mean, state["recent"].reshape(-1)
        if self.skill.one_step:
            usual = np.maximum(self.skill.forecast(lead), self.skill.one_step)
            recent += np.where(np.isnan(miss), 0, miss**2 / usual - recent) / _ERROR_MEMORY
        noise = self.skill.noise / (1.0 if news.weights is None else news.weights.ravel())
        trust, first = noise / (noise + variance + 1e-300), np.isnan(mean)
        filtered = (
            values - np.where(first, 0, trust * miss),
            np.where(first, noise, trust * variance),
        )
        np.copyto(state["filtered"], filtered, where=np.isfinite(values))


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
    bare, axes = Panel(climate, climate.variance**0.5 or 1.0), stencil_axes(record.grid)
    noise_std = method.noise_std
    if noise_std is None:
        along_time = bare.scale * noise_level([bare.as_anomalies(block) for block in sample])
        noise_std = min(along_time, noise_ceiling(sample, axes))

    def trained(blocks: list[Block], rungs: dict[str, int]) -> Panel:
        """With the members that are wanted for some rungs of the ladder."""
        anomalies = [bare.as_anomalies(block) for block in blocks]
        panel = replace(bare, mode_rungs=rungs["modes"])
        if rungs["stencil"]:
            panel = replace(panel, stencil=Stencil.fit(anomalies, axes, rungs["stencil"] + 1))
        if rungs["extrapolation"]:
            tuned = tune_extrapolator(method, anomalies, noise_std / bare.scale)
            # The polynomial stops where the evidence for it does.
            reach = LADDER[rungs["extrapolation"] - 1]
            panel = replace(panel, extrapolator=replace(tuned, reach=reach))
        return panel

    early = [block.cut(slice(training_steps(block.times, climate))) for block in sample]
    offered = _offered(climate, len(early[0].times), record.grid.size)
    panel = trained(early, offered)
    misses = rehearse(panel, lambda *args: panel.forecasts(*args)[2:], sample, climate)
    weights, squares = Weights.fit(misses, [offered[name] for name in NAMES])
    needed = {name: weights.reach(member) for member, name in enumerate(NAMES)}

    spread = climate.typical_spread(sample)
    skill = Skill.of(squares, persistence_errors(sample, rungs=1), climate.variance, noise_std)
    skill = skill.with_margins(sample[0].times[-1] - early[0].times[-1], spread)
    return Blend(
        name=type(method).__name__.lower(),
        panel=replace(trained(sample, needed), jump=jump),
        weights=weights,
        skill=replace(skill, forecast=weights.continued(skill)),
        spread=spread,
        points=tile_points(len(record.times)),
        horizon=horizon,
    )


def _offered(climate: Climate, steps: int, points: int) -> dict[str, int]:
    """For how many rungs of the ladder each member may take weight."""
    # Persistence's errors swing with a cycle, which the ladder is too coarse to follow for long.
    steady = max(min(climate.periods, default=np.inf) / 4, 6)
    return {
        "climatology": len(LADDER),
        "persistence": rungs_within(steady),
        "anomaly": len(LADDER) * bool(climate.periods),
        "extrapolation": rungs_within(32),
        "stencil": len(LADDER),
        "modes": modes.RUNGS * (steps >= modes.FEWEST_STEPS and points <= modes.MOST_POINTS),
    }
