"""The blend, joined by the learned transition for as far ahead as that did better."""

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record
from ulmda.forecasting.leads import columns, rungs_within
from ulmda.forecasting.rehearsal import rehearse
from ulmda.forecasting.spread import Skill
from ulmda.forecasting.stacking import Weights
from ulmda.methods.base import Forecaster, State
from ulmda.methods.blend import Blend
from ulmda.methods.learned import DynamicsForecaster

_LEARNED = "dynamics."
_ORIGINS = 64
_WORK = 2**19
"""Points times model steps that the rehearsal may spend."""
_MEMBER = 3  # after climatology, persistence and the blend


class LearnedBlend(Forecaster):
    blend: Blend
    dynamics: DynamicsForecaster
    weights: Weights
    skill: Skill

    def summary(self) -> dict[str, str | int | float]:
        share = self.weights.rows[0][_MEMBER]
        parts = f"dynamics {share:.2f}, the rest by {self.blend.summary()['weights']}"
        weights = "dynamics 1.00" if share == 1 else parts
        return self.dynamics.summary() | {"method": self.blend.name, "weights": weights}

    def start(self, history: Block) -> State:
        return _joined(self.blend.start(history), self.dynamics.start(history))

    def advance(self, state: State, block: Block) -> State:
        plain, learned = _parted(state)
        return _joined(self.blend.advance(plain, block), self.dynamics.advance(learned, block))

    def predict(self, state: State, times: Array) -> Estimate:
        plain, learned = _parted(state)
        mean, std = self.blend.predict(plain, times)[:2]
        shares = self.weights(times - plain["now"])[_MEMBER]
        if (used := shares > 0).any():
            share = shares[used].reshape(-1, *[1] * (mean.ndim - 1))
            theirs = self.dynamics.predict(learned, times[used])
            mean[used] += share * (theirs.mean - mean[used])
            # The most that the mixture can err, which it does if both err together.
            std[used] += share * (theirs.std - std[used])
        return Estimate(mean, std)

    def past_errors(self, state: State) -> dict[str, Array]:
        return self.skill.past_errors(self.blend.horizon)

    def notes(self, state: State) -> tuple[str, ...]:
        return self.dynamics.notes(_parted(state)[1])

    def both(self, state: State, times: Array) -> Array:
        parts = zip((self.blend, self.dynamics), _parted(state))
        return np.array([columns(member.predict(own, times).mean) for member, own in parts])


def _joined(plain: State, learned: State) -> State:
    return plain | {_LEARNED + key: value for key, value in learned.items()}


def _parted(state: State) -> tuple[State, State]:
    plain = {key: value for key, value in state.items() if not key.startswith(_LEARNED)}
    return plain, {key.removeprefix(_LEARNED): state[key] for key in state if key not in plain}


def join(blend: Blend, dynamics: Forecaster, record: Record) -> Forecaster:
    """Rehearse both on the whole grid. The blend alone, if the transition earns no weight."""
    if not (isinstance(dynamics, DynamicsForecaster) and dynamics.tracker):
        return blend
    pair = LearnedBlend(blend=blend, dynamics=dynamics, weights=blend.weights, skill=blend.skill)
    size = record.grid.size
    steps = min(max(2**19 // size, 100), 1024)
    recent = record.read(slice(max(len(record.times) - steps, 0), None), record.everywhere)
    origins = min(max(2**13 // size, 16), _ORIGINS)
    rungs = max(rungs_within(_WORK / (origins * size)), 2)
    misses = rehearse(pair, pair.both, [recent], blend.panel.climate, rungs, origins)
    weights, squares = Weights.fit(misses, [0, 0, rungs, rungs])
    if not weights.reach(_MEMBER):
        return blend
    measured = Skill.of(squares, blend.skill.persistence, blend.spread, blend.skill.noise_std)
    return pair.model_copy(update={"weights": weights, "skill": measured})
