"""The last stage of the blend: a running check against the baselines.

The blend's weights are fixed by the past, which may be short, or unlike what comes next. So at a
few leads and points its forecasts are kept until they can be scored. The latest scores give two
least-squares shares a lead: how much of the last anomaly lasts, which makes a fallback between
climatology and persistence; and how far the blend is trusted over that fallback.

Scores at a lead arrive that many steps late. Meanwhile a lead takes after the one before it, and
a blend that strays from the fallback much further than it used to is doubted at once.
"""

import numpy as np

from ulmda.fields import Array
from ulmda.forecasting import State

WATCHED = np.array([1.0, 3.0, 6.0, 12.0, 24.0])
_FIRST_SLOTS = np.cumsum(WATCHED) - WATCHED
_STRIDES = WATCHED / np.r_[1, WATCHED[:-1]]
_TO_ANOMALY, _BLEND = np.array([1.0, -1, 0]), np.array([0.0, 0, 1])
_POINTS = 64
_MEMORY_SHARE, _LONGEST_MEMORY = 1 / 20, 64
"""Scores are kept for this share of the record so far: a short record has seen few regimes."""
_SURPRISE_KEEP = 1 - 1 / (32 + 16 * WATCHED)
_TINY = 1e-300


def new_watch(observed: Array, rows: int) -> State:
    """For a record of which `rows` have been read."""
    candidates = np.flatnonzero(observed | ~observed.any())
    points = np.sort(np.random.default_rng(0).permutation(candidates)[:_POINTS])
    slots = int(WATCHED.sum())
    return {
        "watched": points,
        "rows": np.array([float(rows)]),
        "due": np.full(slots, np.inf),
        # Climatology, the last anomaly, the blend, the result, and its promised squared error.
        "pending": np.zeros((slots, 5, len(points))),
        # Discounted sums: of products of the first three's errors, of their cases, of their rows.
        "products": np.zeros((len(WATCHED), 3, 3)),
        "cases": np.zeros(len(WATCHED)),
        "scored": np.zeros(len(WATCHED)),
        # By how much the squared errors exceeded those promised, and in how many rows.
        "surprises": np.zeros((2, len(WATCHED))),
        "widening": np.ones(len(WATCHED)),
    }


def file_forecasts(state: State, due: Array, forecasts: Array) -> None:
    """Keep forecasts (5, WATCHED, watched points) until they are due."""
    slots = _slots(due)
    state["due"][slots], state["pending"][slots] = due, forecasts.swapaxes(0, 1)


def score_forecasts(state: State, time: float, values: Array, live: bool) -> None:
    """Score those that are due. Unless `live`, the fit has seen these values, which flatters it."""
    slots = _slots(time)
    errors = state["pending"][slots, :4] - values[state["watched"]]
    known = np.isfinite(errors[:, 3]) & (abs(state["due"][slots] - time) <= 0.5)[:, None]
    errors = np.where(known[:, None], errors, 0)
    scored = known.any(axis=1)
    state["rows"] += 1
    keep = np.where(scored, 1 - 1 / (1 + _memory(state)), 1)
    state["products"] *= keep[:, None, None]
    state["products"] += errors[:, :3] @ errors[:, :3].swapaxes(1, 2)
    state["cases"] = keep * state["cases"] + known.sum(axis=1)
    state["scored"] = keep * state["scored"] + scored
    if live:
        promised = np.where(known, state["pending"][slots, 4], 0).sum(axis=1)
        ratios = np.square(errors[:, 3]).sum(axis=1) / (promised + _TINY)
        state["surprises"] *= np.where(scored, _SURPRISE_KEEP, 1)
        state["surprises"] += [ratios.clip(0, 25), scored]
        state["widening"] = _widening(state["surprises"] / WATCHED, known.shape[1])


def _memory(state: State) -> float:
    return min(1 + _MEMORY_SHARE * float(state["rows"][0]), _LONGEST_MEMORY)


def _widening(surprises: Array, points: int) -> Array:
    """The mean ratio at each lead, drawn towards that of the lead before while scores are few."""
    factors, prior = [1.0], 1 + 8 / points
    for total, count in surprises.T.tolist():
        factors.append((total + prior * factors[-1]) / (count + prior))
    # A calm spell must not close the bars before the next storm.
    return np.maximum(factors[1:], 0.25)


def shares(state: State, forecasts: Array, rehearsed: Array) -> Array:
    """The anomaly's share of the fallback, and the blend's of the result: (2, WATCHED).

    `forecasts` (3, WATCHED, watched points) are those from now. `rehearsed` (WATCHED, 2) holds
    the mean squared errors that the fit found for the blend and for the better baseline.
    """
    points = forecasts.shape[2]
    offsets = (forecasts - forecasts[0]).swapaxes(0, 1)
    # In a gap the true leads are longer, so a forecast may stray further with good reason.
    offsets[np.isnan(offsets) | (state["seen"][state["watched"]] < state["now"] - 0.5)] = 0
    today = offsets @ offsets.swapaxes(1, 2) / points
    products = state["products"] / np.maximum(state["cases"], 1)[:, None, None]
    # Forecasts at a lead overlap, so that many rows make one independent score.
    counts = state["scored"] / WATCHED
    patience = _memory(state) / points
    found, lasting, trust = np.empty((2, len(WATCHED))), 1.0, 1.0
    for rung, (count, errors, (said, baseline)) in enumerate(zip(counts, products, rehearsed)):
        # Until scores say otherwise an anomaly fades at the same rate, above all a record one.
        gain, size = errors[0] @ _TO_ANOMALY, _TO_ANOMALY @ errors @ _TO_ANOMALY
        weight = 0.5 * size + 2 * today[rung, 1, 1] * (rung > 0)
        lasting = _share(count * gain, count * size, lasting ** _STRIDES[rung], weight)

        fallback = np.array([1 - lasting, lasting, 0])
        step = fallback - _BLEND
        gain, size = fallback @ errors @ step, step @ errors @ step
        # A good blend differs from the fallback by what it gains on it. The rest is untried.
        untried = max(step @ today[rung] @ step - 2 * max(baseline - said, 0), 0)
        # The scores of a few series are noisy. So a long fit holds, but only while it errs no
        # more than it said, or than either baseline.
        erred, least = (errors[2, 2], min(said, *errors.diagonal())) if count else (said, said)
        weight = min(said, erred) * (0.4 + 0.3 * patience * (least / (erred + _TINY)) ** 4)
        trust = _share(count * gain, count * size + 0.3 * untried, trust, weight)
        found[:, rung] = lasting, trust
    return found


def _share(gain: float, size: float, prior: float, weight: float) -> float:
    """The regression coefficient gain / size, drawn towards `prior` and kept from 0 to 1."""
    total = size + weight
    return min(max(gain + weight * prior, 0), total) / total if total > 0 else prior


def give_way(
    shares: Array, leads: Array, climatology: Array, anomaly: Array, blend: Array
) -> Array:
    """The blend (time, points), moved towards the fallback."""
    lasting, trust = (np.interp(leads, WATCHED, share) for share in shares)
    lasting *= np.minimum(lasting, 0.98) ** np.fmax(leads / WATCHED[-1] - 1, 0)
    return blend + (1 - trust) * (climatology + lasting * (anomaly - climatology) - blend)


def _slots(times: Array | float) -> Array:
    """Each lead has a ring of as many slots as it has steps."""
    return (_FIRST_SLOTS + np.floor(np.add(times, 0.5)) % WATCHED).astype(int)
