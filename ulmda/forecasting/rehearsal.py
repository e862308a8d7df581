"""Past forecasts on a sample, made as they would have been at the time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ulmda.fields import Array, Block
from ulmda.forecasting import State
from ulmda.forecasting.climate import Climate
from ulmda.forecasting.leads import LADDER, columns, pairs

_FORECASTS = 2**14
_FEWEST_ORIGINS, _MOST_ORIGINS = 24, 240


class Player(Protocol):
    def start(self, history: Block) -> State: ...
    def advance(self, state: State, block: Block) -> State: ...


class Misses(NamedTuple):
    """Errors against observations at one lead."""

    errors: Array
    """Shape (forecasts, cases): climatology, persistence, then those rehearsed."""
    times: Array
    """The origin of each case."""

    @property
    def squares(self) -> Array:
        if not self.times.size:
            return np.full(len(self.errors), np.nan)
        return np.einsum("ij,ij->i", self.errors, self.errors) / self.times.size


def training_steps(times: Array, climate: Climate) -> int:
    """How many rows to learn from, before the rest is forecast: a whole cycle if possible."""
    cycle = int(np.searchsorted(times, times[0] + max(climate.periods, default=0)))
    return max(1, min(max(len(times) * 3 // 5, cycle), len(times) * 4 // 5))


def rehearse(
    player: Player,
    forecasts: Callable[[State, Array], Array],
    sample: Sequence[Block],
    climate: Climate,
    rungs: int = len(LADDER),
    most_origins: int = _MOST_ORIGINS,
) -> list[Misses]:
    """The misses at each lead of the ladder, of points that were observed at the origin.

    `forecasts(state, times)` gives an array (forecasts, time, points).
    """
    points = sum(block.grid.size for block in sample)
    origins = min(max(_FORECASTS // points, _FEWEST_ORIGINS), most_origins // len(sample))
    parts = [_play(player, forecasts, block, climate, rungs, origins) for block in sample]
    return [
        Misses(*(np.concatenate(field, axis=-1) for field in zip(*rung))) for rung in zip(*parts)
    ]


def _play(
    player: Player,
    forecasts: Callable[[State, Array], Array],
    block: Block,
    climate: Climate,
    rungs: int,
    count: int,
) -> list[Misses]:
    times, values = block.times, columns(block.values)
    done = training_steps(times, climate)
    # Random, since evenly spaced origins could all fall at one time of day.
    candidates = done - 1 + np.flatnonzero(np.isfinite(values[done - 1 : -1]).any(axis=1))
    origins = np.sort(np.random.default_rng(0).permutation(candidates)[:count])
    targets = _targets(times, done, rungs)[origins]
    state, normal = player.start(block.cut(slice(done))), climate.start(times[:done], values[:done])
    cycle = climate.cycle(normal, times)
    size = 2 + len(forecasts(state, times[done - 1 : done]))
    errors = np.full((rungs, size, len(origins), values.shape[1]), np.nan)
    for index, (origin, ahead) in enumerate(zip(origins, targets)):
        if origin >= done:
            news, done = slice(done, origin + 1), origin + 1
            state = player.advance(state, block.cut(news))
            climate.advance(normal, values[news] - cycle[news])
        known = np.flatnonzero(ahead)
        if known.size:
            rows, order = np.unique(ahead[known], return_inverse=True)
            errors[known, 0, index] = cycle[ahead[known]] + climate.level(normal)
            errors[known, 1, index] = values[origin]
            errors[known, 2:, index] = forecasts(state, times[rows])[:, order].swapaxes(0, 1)
    errors -= values[targets.T][:, None]
    when = times[origins].repeat(values.shape[1])
    flat = errors.reshape(rungs, size, len(when))
    cases = np.isfinite(flat.sum(axis=1))
    return [Misses(rung.compress(kept, axis=1), when[kept]) for rung, kept in zip(flat, cases)]


def _targets(times: Array, done: int, rungs: int) -> Array:
    """The row (time, rungs) that verifies each forecast, or 0. Too long a lead has too few."""
    rows = np.zeros((len(times), rungs), int)
    for rung, lead in enumerate(LADDER[:rungs]):
        if rung == 0 or 2 * lead <= times[-1] - times[done - 1] + 1:
            origins, targets = pairs(times, lead)
            rows[origins, rung] = targets
    return rows
