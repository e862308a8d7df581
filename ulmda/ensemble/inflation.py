"""Inflation that tunes itself, and a guard that keeps any inflation from running away.

The innovations of a well-tuned filter are white. One that trusts its forecasts too much goes on
correcting them in the same direction, so its innovations agree with its `drift`: the recent
corrections, carried forward by the model. Inflation rises while they agree and falls while they
oppose. Unlike a match of variances, this does not hinge on an exact noise level.
"""

import math

import numpy as np

from ulmda.compiling import compiled
from ulmda.fields import Array

PACE = 0.03
"""The relative change in (inflation - 1) that an agreement of typical size makes."""
CAUTION = 0.05
"""A lean upwards, since too little inflation costs far more than too much."""
RESTRAINT = 7.0
"""A lean downwards while the spread is wider than the errors, which it then feeds."""
MOST = 2.0
MEMORY = 50
WARM_UP = 400
"""Analyses over which a first ensemble locks on to the observations."""


def warm_up(analyses: int) -> float:
    """The least inflation while an ensemble too small to span the state finds where errors grow."""
    return 1 + 4 / (analyses + 10) * max(0.0, 1 - analyses / WARM_UP)


def first_control() -> Array:
    """The inflation less one, the mean squared agreement, and the mean share of spread lost."""
    return np.array([0.05, 0.0, 0.0])


def adapt(control: Array, track: Array, agreement: float, lost: float, least: float) -> float:
    """Update `control` from one analysis and the filter's `track` so far, and return the inflation.

    It gives back at least the share `least` of the spread that analyses usually remove.
    """
    (excess, power, usual), (analyses, misfit, _) = control.tolist(), track.tolist()
    rate = 1 / min(analyses + 1, MEMORY)
    power += rate * (agreement * agreement - power)
    usual += rate * (min(lost, 0.2) - usual)
    if 0 < power < math.inf:
        lean = CAUTION - RESTRAINT * usual * max(1 - misfit, 0)
        excess *= math.exp(PACE * (agreement / math.sqrt(power) + lean))
    excess = min(max(excess, least * usual, 1e-4), MOST - 1)
    control[:] = excess, power, usual
    return 1 + excess


@compiled
def follow_drift(
    drift: Array, prior: Array, posterior: Array, points: Array, pulls: Array
) -> tuple[float, float]:
    """Add an analysis to the drift. Returns the agreement, and the share of spread lost.

    `prior` and `posterior` are (mean, std). `pulls` are the innovations over their variance.
    """
    agreement = kept = 0.0
    for j in range(len(drift)):
        if not math.isfinite(drift[j]):  # Its row alone blew up.
            drift[j] = 0.0
    for i, j in enumerate(points):
        agreement += pulls[i] * drift[j]
        kept += posterior[1, j] / prior[1, j] if prior[1, j] > 0 else 1.0
    for j in range(len(drift)):
        fading = (posterior[1, j] / prior[1, j]) ** 2 if prior[1, j] > 0 else 0.0
        moved = fading * drift[j] + posterior[0, j] - prior[0, j]
        # Held within the ensemble, the drift stays a state that the model can step.
        drift[j] = min(max(moved, -3 * posterior[1, j]), 3 * posterior[1, j])
    return agreement, 1 - kept / len(points)


@compiled
def inflate(
    members: Array, mean: Array, std: Array, inflation: float, ceiling: Array, points: Array
) -> Array:
    """Multiply the anomalies and `std` in place, and return the factor used at each point.

    Away from the observed `points`, it never takes the spread above `ceiling`.
    """
    factors = np.empty(len(std))
    for j in range(len(std)):
        factors[j] = min(inflation, ceiling[j] / std[j] if ceiling[j] > std[j] else 1.0)
    for j in points:
        factors[j] = inflation
    for j in range(len(std)):
        std[j] *= factors[j]
    for m in range(len(members)):
        for j in range(len(std)):
            members[m, j] += (factors[j] - 1) * (members[m, j] - mean[j])
    return factors
