"""A model's numbers with their uncertainty, from which terms that do not matter can be dropped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulmda.dynamics.terms import Term
from ulmda.dynamics.transition import Transition
from ulmda.fields import Array


def numbers(model: Transition, local: bool = False) -> Array:
    """The coefficients, then zeros for a shift of `outside` and of the forcing.

    The forcing has one shift for all points, or with `local` one for each.
    """
    return np.append(model.coefficients, np.zeros(1 + (model.forcing.size if local else 1)))


def with_numbers(model: Transition, values: Array) -> Transition:
    """The model that `values` describe, without the terms whose coefficient is zero."""
    count = len(model.terms)
    kept, shifts = np.flatnonzero(values[:count]), values[count + 1 :]
    return replace(
        model,
        terms=tuple(model.terms[k] for k in kept),
        coefficients=values[kept],
        outside=float(model.outside + values[count] * model.scale),
        forcing=model.forcing + (shifts * model.gain.ravel()).reshape(model.shape),
    )


@dataclass(frozen=True)
class Belief:
    """A Gaussian over the `numbers` of a model."""

    model: Transition
    mean: Array
    covariance: Array

    def pruned(
        self, significance: float = 0.0, most: int | None = None, spared: Sequence[Term] = ()
    ) -> Transition:
        """Set the least certain coefficient to zero, adjust the other numbers, and repeat.

        Besides the `spared`, at most `most` remain, each `significance` deviations from zero.
        """
        mean, covariance = self.mean.copy(), self.covariance.copy()
        kept, dropped = [k for k, term in enumerate(self.model.terms) if term not in spared], []
        while len(kept) > 1:
            scores = mean[kept] ** 2 / covariance.diagonal()[kept].clip(1e-100)
            if scores.min() >= significance**2 and len(kept) <= (most or len(kept)):
                break
            weakest = kept.pop(int(scores.argmin()))
            pull = covariance[weakest] / max(covariance[weakest, weakest], 1e-100)
            mean -= pull * mean[weakest]
            covariance -= np.outer(pull, covariance[weakest])
            dropped.append(weakest)
        mean[dropped] = 0.0
        return with_numbers(self.model, mean)
