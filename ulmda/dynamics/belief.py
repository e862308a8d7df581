"""Coefficients with their uncertainty, from which terms that do not matter can be dropped."""

from dataclasses import dataclass, replace

import numpy as np

from ulmda.dynamics.transition import Transition
from ulmda.fields import Array


@dataclass(frozen=True)
class Belief:
    """A Gaussian over a model's coefficients and, last, a shift of all its forcing."""

    mean: Array
    covariance: Array

    def pruned(self, significance: float = 0.0, most: int | None = None) -> "Belief":
        """Set the least certain coefficient to zero, adjust the others to that, and repeat.

        At most `most` remain, each `significance` standard deviations from zero.
        """
        mean, covariance = self.mean.copy(), self.covariance.copy()
        kept, dropped = list(range(len(mean) - 1)), []
        while len(kept) > 1:
            scores = mean[kept] ** 2 / covariance.diagonal()[kept].clip(1e-100)
            if scores.min() > significance**2 and len(kept) <= (most or len(kept)):
                break
            weakest = kept.pop(int(scores.argmin()))
            pull = covariance[weakest] / max(covariance[weakest, weakest], 1e-100)
            mean -= pull * mean[weakest]
            covariance -= np.outer(pull, covariance[weakest])
            dropped.append(weakest)
        mean[dropped] = 0.0
        return Belief(mean, covariance)

    def applied(self, model: Transition) -> Transition:
        """`model` with these coefficients, and without the terms whose coefficient is zero."""
        kept = np.flatnonzero(self.mean[:-1])
        return replace(
            model,
            terms=tuple(model.terms[k] for k in kept),
            coefficients=self.mean[kept],
            forcing=model.forcing + self.mean[-1] * model.gain,
        )
