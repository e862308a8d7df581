"""A running check of the blend against the baselines, for when the data changes its ways.

The blend's weights are fixed by the past. At a few leads and points its forecasts are kept until
they can be scored, and it gives way to a baseline as far as that has clearly been doing better.
Its error bars follow the same scores.
"""

import numpy as np

from ulmda.fields import Array
from ulmda.forecasting import State

WATCHED = np.array([1.0, 3.0, 8.0, 24.0])
_FIRST_SLOTS = np.cumsum(WATCHED) - WATCHED
_KEEP = 1 - 1 / (32 + 16 * WATCHED)
_POINTS = 64


def new_watch(observed: Array) -> State:
    candidates = np.flatnonzero(observed | ~observed.any())
    points = np.sort(np.random.default_rng(0).permutation(candidates)[:_POINTS])
    slots = int(WATCHED.sum())
    return {
        "watched": points,
        "due": np.full(slots, np.inf),
        # Climatology, the last anomaly and the blend: forecasts, and products of their errors.
        "pending": np.zeros((slots, 3, len(points))),
        "products": np.zeros((len(WATCHED), 3, 3)),
        "scored": np.zeros(len(WATCHED)),
        "yields": np.zeros((2, len(WATCHED))),
        # The squared errors that were promised, and by how much those that came exceeded them.
        "promised": np.zeros((slots, len(points))),
        "surprises": np.zeros((2, len(WATCHED))),
        "widening": np.ones(len(WATCHED)),
    }


def file_forecasts(state: State, due: Array, forecasts: Array, squares: Array) -> None:
    """Keep forecasts (3, WATCHED, watched points), and the blend's expected squared errors."""
    slots = _slots(due)
    state["due"][slots], state["promised"][slots] = due, squares
    state["pending"][slots] = forecasts.swapaxes(0, 1)


def score_forecasts(state: State, time: float, values: Array, live: bool) -> None:
    """Score those that are due. Unless `live`, the fit has seen these values, which flatters it."""
    slots = _slots(time)
    errors = state["pending"][slots] - values[state["watched"]]
    known = np.isfinite(errors[:, 2]) & (abs(state["due"][slots] - time) <= 0.5)[:, None]
    errors = np.where(known[:, None], errors, 0)
    scored = known.any(axis=1)
    keep = np.where(scored, _KEEP, 1)
    state["products"] = products = keep[:, None, None] * state["products"]
    products += errors @ errors.swapaxes(1, 2)
    state["scored"] = keep * state["scored"] + scored
    state["yields"] = _yields(products, state["scored"])
    if live:
        ratios = np.square(errors[:, 2]).sum(axis=1) / (
            np.where(known, state["promised"][slots], 0).sum(axis=1) + 1e-300
        )
        state["surprises"] = keep * state["surprises"] + [ratios.clip(0, 25), scored]
        state["widening"] = _widening(state["surprises"] / WATCHED, known.shape[1])


def _widening(surprises: Array, points: int) -> Array:
    """The mean ratio at each lead, drawn towards that of the lead before while scores are few."""
    factors, prior = [1.0], 1 + 8 / points
    for total, count in surprises.T.tolist():
        factors.append((total + prior * factors[-1]) / (count + prior))
    # A calm spell must not close the bars before the next storm.
    return np.maximum(factors[1:], 0.25)


def _yields(products: Array, scored: Array) -> Array:
    """The least-squares step towards the more useful baseline, less a standard error."""
    own, shared = products[:, 2, 2], products[:, 2, :2].T
    distance = np.maximum(own - 2 * shared + products[:, (0, 1), (0, 1)].T, 1e-9 * own) + 1e-300
    independent = 1 + 2 * scored / WATCHED
    steps = (own - shared) / distance
    left = np.maximum(own - steps * (own - shared), 0)
    steps = (steps - np.sqrt(left / distance / independent)).clip(0, 1)
    gains = steps * (2 * (own - shared) - steps * distance)
    return steps * (np.arange(2)[:, None] == gains.argmax(axis=0))


def give_way(state: State, leads: Array, baselines: Array, blend: Array) -> Array:
    """The blend (time, points), moved towards climatology or persistence."""
    if not state["yields"].any():
        return blend
    calm, still = (np.interp(leads, WATCHED, shares) for shares in state["yields"])
    # Like any correlation, that of the last value fades with the lead, but only step by step.
    still *= np.minimum(still, 0.98) ** np.fmax(leads / WATCHED[-1] - 1, 0)
    still = np.maximum(still, min(state["yields"][1, 0], 0.999) ** np.fmax(leads, 1))
    return blend + calm * (1 - still) * (baselines[0] - blend) + still * (baselines[1] - blend)


def _slots(times: Array | float) -> Array:
    """Each lead has a ring of as many slots as it has steps."""
    return (_FIRST_SLOTS + np.floor(np.add(times, 0.5)) % WATCHED).astype(int)
