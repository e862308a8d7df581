"""A kernel that is diagonal in a basis, and the ULM's solution for it on gappy data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import Basis

NEGLIGIBLE = 0.02
"""Modes that would lower the squared error by this share are left out of the iteration."""
FIRST_MODES = 0.01
"""The share of the modes that stand above the noise in the first stage."""
STAGE_RATIO, MOST_STAGES = 8.0, 3


@dataclass(frozen=True)
class Kernel:
    basis: Basis
    signal: Array
    """The prior variance of each coefficient."""
    noise: float
    """The variance of an observation of weight 1."""

    def colour(self, white: Array) -> Array:
        """Turn white noise into a draw from the prior."""
        return self.basis.synthesise(np.sqrt(self.signal) * self.basis.analyse(white))

    def solve(self, values: Array, weights: Array, guess: Array, steps: int, gaps: bool) -> Array:
        """The posterior mean: it minimises Σ weights (values − x)² + noise Σ coefficient² / signal.

        The cleaner the data, the more slowly an iteration reaches into a gap. So clean data with
        `gaps` to fill is first solved as if it were noisy, and then as if less and less so.
        """
        trust = np.minimum(weights, 1)
        stages = self._stages
        if len(stages) > 2 and not gaps:  # Such clean data is nearly its own solution.
            stages = stages[-1:]
        for index, stage in enumerate(stages):
            # The first stages decide what fills the gaps, and the last only refine their edges.
            count = round(steps * (0.5 + 0.25 * len(stages)) * 0.7**index)
            guess = stage.iterate(values, weights, guess + trust * (values - guess), count)
        # The modes left out are under the noise, so one step finds them.
        rest = self.basis.analyse(trust * (values - guess))
        rest[stages[-1].corner] = 0
        return guess + self.basis.synthesise(rest * (self.signal / (self.signal + self.noise)))

    @cached_property
    def _stages(self) -> list["_Stage"]:
        rank = int((1 - FIRST_MODES) * self.signal.size)
        first = max(float(np.partition(self.signal, rank, axis=None)[rank]), self.noise)
        count = min(int(np.log(first / self.noise) / np.log(STAGE_RATIO)), MOST_STAGES)
        levels = np.geomspace(self.noise, first, count + 1)[::-1].tolist()
        return [_Stage(self.basis, self.signal, noise) for noise in levels]


class _Stage:
    """The problem at one noise level, in the modes that matter there."""

    def __init__(self, basis: Basis, signal: Array, noise: float) -> None:
        gain = signal / (signal + noise)
        self.basis, self.corner = basis.leading(signal * gain, NEGLIGIBLE * noise * gain.sum())
        self.penalty, self.noise = noise / signal[self.corner], noise

    def iterate(self, values: Array, weights: Array, filled: Array, steps: int) -> Array:
        """Conjugate gradients. The solution for complete data starts and preconditions them."""
        basis, penalty = self.basis, self.penalty
        preconditioner = 1 / (penalty + float(np.minimum(weights, 1).mean()) ** 0.5)
        solution = basis.analyse(filled) / (1 + penalty)
        residual = basis.analyse(weights * (values - basis.synthesise(solution)))
        residual -= penalty * solution
        direction = preconditioner * residual
        size = np.vdot(residual, direction)
        for _ in range(steps):
            if size <= 1e-8 * self.noise * values.size:
                break
            field = basis.synthesise(direction)
            field *= weights
            image = basis.analyse(field)
            image += penalty * direction
            length = size / np.vdot(direction, image)
            solution += length * direction
            residual -= length * image
            scaled = preconditioner * residual
            size, previous = np.vdot(residual, scaled), size
            direction *= size / previous
            direction += scaled
        return basis.synthesise(solution)
