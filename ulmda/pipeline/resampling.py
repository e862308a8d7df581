"""Estimates at times that were not observed."""

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record, stride
from ulmda.methods.pointwise import Pointwise


def spread_over(axis: Array, times: Array, values: Array, blank: float) -> Array:
    """`values` at `times`, which are some of those of `axis`, and `blank` at the others."""
    if len(times) == len(axis):
        return values
    spread = np.full((len(axis), *values.shape[1:]), blank, values.dtype)
    spread[np.searchsorted(axis, times)] = values
    return spread


def whole_steps(times: Array, targets: Array) -> Array:
    """The observed times, and where those lie whole steps apart, the absent rows by a target."""
    if (times % 1).any():
        return times
    inside = targets[(times[0] < targets) & (targets < times[-1])]
    return np.unique(np.concatenate([times, np.floor(inside), np.ceil(inside)]))


def at_own_pace(block: Block) -> Block:
    """Without its empty rows, if it is observed only every few steps."""
    used = ~np.isnan(block.values).reshape(len(block.times), -1).all(axis=1)
    if used.all() or stride(block.times, np.expand_dims(used, 1)) == 1:
        return block
    weights = None if block.weights is None else block.weights[used]
    return Block(block.times[used], block.values[used], block.grid, weights)


def interpolate(estimate: Estimate, block: Block, axis: Array) -> Estimate:
    """An analysis of `block` at all times of `axis`: a ULM along time runs through its values."""
    if len(block.times) == len(axis):
        return estimate
    clean = Record.of(Block(block.times, estimate.mean, block.grid))
    mean = spread_over(axis, block.times, estimate.mean, np.nan)
    between = Pointwise(noise_std=0).smoother(clean).smooth(Block(axis, mean, block.grid))
    after = np.searchsorted(block.times, axis).clip(max=len(block.times) - 1)
    before = (np.searchsorted(block.times, axis, "right") - 1).clip(0)
    own = (estimate.std[before] + estimate.std[after]) / 2
    new = np.isnan(mean)
    return Estimate(
        np.where(new, between.mean, mean),
        np.where(new, np.hypot(own, between.std), own),
        notes=estimate.notes,
    )
