"""Judging a method without a truth: hide observations, and see how well it predicts them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ulmda.fields import Array, Block
from ulmda.methods.base import Smoother

SHARE = 0.1
STRETCHES = 16
MOST_COVERED = 0.85
FEWEST_WITHHELD = 20


def withhold(seen: Array, rng: np.random.Generator, scattered: bool = False) -> Array:
    """Which observations (time, *space) to hide: about a tenth, shaped like the real gaps.

    The gaps of other times are laid over some stretches of the record. Where gaps are rare,
    scattered values make up the number. No point loses all of its observations.
    """
    steps = len(seen)
    wanted = SHARE * np.count_nonzero(seen)
    shift = rng.integers(steps // 4, 3 * steps // 4 + 1)
    covered = seen & ~np.roll(seen, shift, axis=0)
    # Emptying whole stretches would make gaps far longer than the real ones.
    if scattered or np.count_nonzero(covered) > MOST_COVERED * np.count_nonzero(seen):
        covered[:] = False
    hidden = np.zeros_like(seen)
    stretches = np.array_split(np.arange(steps), min(steps, STRETCHES))
    for index in rng.permutation(len(stretches)):
        hidden[stretches[index]] = covered[stretches[index]]
        if np.count_nonzero(hidden) >= wanted:
            break
    else:
        chance = (wanted - np.count_nonzero(hidden)) / max(int(seen.sum()), 1)
        hidden |= seen & (rng.random(seen.shape, np.float32) < chance)
    return hidden & (seen & ~hidden).any(axis=0)


@dataclass(frozen=True)
class Trial:
    """Blocks with some observations hidden, and the values that were hidden."""

    blocks: list[Block]
    hidden: list[Array]
    values: Array
    emphasis: Array
    """The root of each hidden value's weight, relative to the mean weight."""

    @classmethod
    def of(cls, sample: Iterable[Block], seed: int = 0, scattered: bool = False) -> Self:
        rng = np.random.default_rng(seed)
        blocks, masks, values, weights = [], [], [], []
        for block in sample:
            hidden = withhold(np.isfinite(block.values), rng, scattered)
            blocks.append(replace(block, values=np.where(hidden, np.nan, block.values)))
            masks.append(hidden)
            values.append(block.values[hidden])
            weights.append(
                np.ones(hidden.sum()) if block.weights is None else block.weights[hidden]
            )
        weight = np.concatenate(weights, dtype=float)
        emphasis = np.sqrt(weight * len(weight) / weight.sum())
        return cls(blocks, masks, np.concatenate(values, dtype=float), emphasis)

    def errors_of(self, estimates: Iterable[Array]) -> Array:
        """Weighted estimate minus observation for each hidden value. They include the noise."""
        predicted = np.concatenate([mean[hidden] for mean, hidden in zip(estimates, self.hidden)])
        return (predicted - self.values) * self.emphasis

    def errors(self, smoother: Smoother) -> Array:
        return self.errors_of(smoother.smooth(block).mean for block in self.blocks)

    def rmsd(self, smoother: Smoother) -> float:
        return root_mean_square(self.errors(smoother))


def root_mean_square(errors: Array) -> float:
    """NaN if nothing was hidden, and infinite if an estimate is missing."""
    if not errors.size:
        return np.nan
    return float(np.sqrt(np.mean(np.square(errors)))) if np.isfinite(errors).all() else np.inf


def clearly_smaller(errors: Array, others: Array) -> bool:
    """Whether the errors are smaller by a tenth, or by two standard errors of the difference."""
    ours, theirs = root_mean_square(errors), root_mean_square(others)
    if not 0.9 * theirs <= ours < theirs:
        return ours < theirs
    gains = (others / theirs) ** 2 - (errors / theirs) ** 2
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)))
