"""A kernel that is diagonal in a basis, and the ULM's solution for it on gappy data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import Basis

NEGLIGIBLE = 0.02
"""Modes whose signal is under this share of the noise change the error by less than 0.2%."""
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
        stages = self._stages if gaps else [self.noise]
        for index, noise in enumerate(stages):
            # The first stages decide what fills the gaps, and the last only refine their edges.
            share = (0.5 + 0.25 * len(stages)) * 0.7**index
            guess = self._iterate(noise, values, weights, guess, round(share * steps))
        return guess

    @cached_property
    def _stages(self) -> list[float]:
        rank = int((1 - FIRST_MODES) * self.signal.size)
        first = max(float(np.partition(self.signal, rank, axis=None)[rank]), self.noise)
        count = min(int(np.log(first / self.noise) / np.log(STAGE_RATIO)), MOST_STAGES)
        return np.geomspace(self.noise, first, count + 1)[::-1].tolist()

    def _iterate(
        self, noise: float, values: Array, weights: Array, guess: Array, steps: int
    ) -> Array:
        """Conjugate gradients. The solution for complete data starts and preconditions them."""
        basis, corner = self.basis.leading(self.signal > NEGLIGIBLE * noise)
        penalty = noise / self.signal[corner]
        trust = np.minimum(weights, 1)
        preconditioner = 1 / (penalty + float(trust.mean()) ** 0.5)
        solution = basis.analyse(guess + trust * (values - guess)) / (1 + penalty)
        residual = basis.analyse(weights * (values - basis.synthesise(solution)))
        residual -= penalty * solution
        direction = preconditioner * residual
        size = np.vdot(residual, direction)
        for _ in range(steps):
            if size <= 1e-7 * noise * values.size:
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
