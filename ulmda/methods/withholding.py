"""Judging a method without a truth: hide observations, and see how well it predicts them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ulmda.fields import Array, Block
from ulmda.methods.base import Smoother

SHARE = 0.1
STRETCHES = 16


def withhold(seen: Array, rng: np.random.Generator) -> Array:
    """Which observations (time, *space) to hide: about a tenth, shaped like the real gaps.

    The gaps of other times are laid over some stretches of the record. Where gaps are rare,
    scattered values make up the number. No point loses all of its observations.
    """
    steps = len(seen)
    wanted = SHARE * np.count_nonzero(seen)
    shift = rng.integers(steps // 4, 3 * steps // 4 + 1)
    covered = seen & ~np.roll(seen, shift, axis=0)
    hidden = np.zeros_like(seen)
    stretches = np.array_split(np.arange(steps), min(steps, STRETCHES))
    for index in rng.permutation(len(stretches)):
        hidden[stretches[index]] = covered[stretches[index]]
        if np.count_nonzero(hidden) >= wanted:
            break
    else:
        chance = (wanted - np.count_nonzero(hidden)) / max(np.count_nonzero(seen), 1)
        hidden |= seen & (rng.random(seen.shape, np.float32) < chance)
    return hidden & (seen & ~hidden).any(axis=0)


@dataclass(frozen=True)
class Trial:
    """Blocks with some observations hidden, and the values that were hidden."""

    blocks: list[Block]
    hidden: list[Array]
    values: Array

    @classmethod
    def of(cls, sample: Iterable[Block], seed: int = 0) -> Self:
        rng = np.random.default_rng(seed)
        blocks, masks, values = [], [], []
        for block in sample:
            hidden = withhold(np.isfinite(block.values), rng)
            blocks.append(replace(block, values=np.where(hidden, np.nan, block.values)))
            masks.append(hidden)
            values.append(block.values[hidden])
        return cls(blocks, masks, np.concatenate(values, dtype=np.float64))

    def errors(self, smoother: Smoother) -> Array:
        """Estimate minus observation for each hidden value. They include the noise."""
        pairs = zip(self.blocks, self.hidden)
        estimates = [smoother.smooth(block).mean[hidden] for block, hidden in pairs]
        return np.concatenate(estimates) - self.values

    def rmsd(self, smoother: Smoother) -> float:
        return root_mean_square(self.errors(smoother))


def root_mean_square(errors: Array) -> float:
    """NaN if nothing was hidden, and infinite if an estimate is missing."""
    if not errors.size:
        return np.nan
    return float(np.sqrt(np.mean(np.square(errors)))) if np.isfinite(errors).all() else np.inf
