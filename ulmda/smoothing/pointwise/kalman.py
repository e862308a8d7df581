"""The ULM's likelihood and posterior by a Kalman filter and a Bryson-Frazier smoother.

Each lane has its own settings and gaps. The filter carries what the observations have explained
of the prior covariance, so it needs no process noise. Where steps and gaps repeat, the covariances
settle and only the means are carried on, which is what makes complete records fast.
"""

from typing import Any

import numpy as np
from numba import njit

from ulmda.compiling import compiling
from ulmda.fields import Array
from ulmda.smoothing.pointwise.forms import (
    CHAIN,
    WITH_COMPANION,
    readout,
    transition,
    transition_entries,
)
from ulmda.smoothing.pointwise.lanes import WIDTH, aligned, lanes, load, store, traced

# The rows of a prior. The signal is (value − CENTRE) / SCALE and has variance 1.
LENGTH, COMPANION_LENGTH, SHARE, NOISE, CENTRE, SCALE = range(6)
NOISE_FLOOR = 1e-10
"""The least noise variance, relative to the signal's: below it rounding would show."""

_SPAN = 8  # Steps between checks on whether a covariance has settled.
_SETTLED_FOR_TUNING, _SETTLED = 1e-3, 1e-6
Numbers = tuple[float, ...]


def _symmetric(upper: Array) -> Array:
    size = int((2 * len(upper)) ** 0.5)
    matrix = np.empty((size, size), object)
    matrix[np.triu_indices(size)] = matrix.T[np.triu_indices(size)] = upper
    return matrix


def _upper(matrix: Array) -> Array:
    return matrix[np.triu_indices(len(matrix))]


@traced
def _zeros(moments: Array) -> Any:
    """A number, a state and a symmetric matrix."""
    states = len(moments)
    return 0, np.zeros(states), _upper(np.zeros((states, states)))


@traced
def _entries(moments: Array, poles: Array, step: Any, prior: Array) -> Any:
    return transition_entries(
        len(moments), poles, *(step * (1 / prior[row]) for row in (LENGTH, COMPANION_LENGTH))
    )


@traced
def _observation(value: Any, variance: Any, prior: Array) -> Any:
    """The scaled value and its noise variance, which is infinite in a gap."""
    seen = value.compare("==", value)
    scaled = (value - prior[CENTRE]) * (1 / prior[SCALE])
    noise = (variance * prior[NOISE]).at_least(NOISE_FLOOR)
    return seen.choose(scaled, 0), seen.choose(noise, np.inf)


@traced
def _differs(first: Any, second: Any) -> Any:
    return first.compare("!=", second).any()


@traced
def _moved(now: Any, before: Any, tolerance: Any) -> Any:
    return (abs(now - before) > tolerance * now + 1e-14).any()


@traced
def _filter_covariance(
    explained: Array, entries: Array, noise: Any, moments: Array, prior: Array
) -> Any:
    """The new explained covariance, and the gain.

    The gain lists the forecast state's covariance with the signal, the signal's variance, the
    innovation's precision, and the share of that variance which the observation leaves.
    """
    A, z = transition(entries), readout(len(entries))
    explained = _symmetric(_upper(A @ _symmetric(explained) @ A.T))
    if len(moments) == WITH_COMPANION:
        moments = np.append(moments[:CHAIN] * (1 - prior[SHARE]), moments[CHAIN:] * prior[SHARE])
    link = moments - explained @ z
    variance = (z @ link).at_least(0)
    precision = 1 / (variance + noise)
    left = (noise < np.inf).choose(noise * precision, 1)
    return _upper(explained + np.outer(link * precision, link)), [*link, variance, precision, left]


@traced
def _filter_mean(state: Array, entries: Array, gain: Array, value: Any, misfit: Any) -> Any:
    *link, variance, precision, _ = gain
    state = transition(entries) @ state
    forecast = readout(len(state)) @ state
    innovation = value - forecast
    pull = innovation * precision
    state = state + np.array(link) * pull
    return state, forecast + variance * pull, pull, misfit + innovation * pull


@traced
def _multiply(product: Any, gain: Array) -> Any:
    """Gather the precisions, and say when their product nears the limits of a float."""
    product = product * (gain[-2] > 0).choose(gain[-2], 1)
    return product, ((product < 1e-200).choose(np.inf, product) > 1e200).any()


@traced
def _take_log(total: Any, product: Any) -> Any:
    return total - product.apply("log"), 1


@traced
def _smooth_covariance(information: Array, entries: Array, gain: Array, prior: Array) -> Any:
    """The information from this step on, its trace, and the posterior's standard deviation."""
    A, z, link = transition(entries), readout(len(entries)), gain[:-3]
    variance, precision, left = gain[-3:]
    later = _symmetric(_upper(A.T @ _symmetric(information) @ A))
    reach = later @ link
    known = link @ reach
    cross = np.outer(z, z * (0.5 * precision * (1 + precision * known)) - reach * precision)
    information = later + cross + cross.T
    posterior = (left * (variance - left * known)).at_least(0.01 * NOISE_FLOOR)
    return _upper(information), information.trace(), posterior.apply("sqrt") * prior[SCALE]


@traced
def _smooth_mean(
    adjoint: Array, entries: Array, gain: Array, filtered: Any, pull: Any, prior: Array
) -> Any:
    precision, left = gain[-2:]
    adjoint = transition(entries).T @ adjoint
    later = gain[:-3] @ adjoint
    adjoint = adjoint + readout(len(adjoint)) * (pull - precision * later)
    return adjoint, (filtered + left * later) * prior[SCALE] + prior[CENTRE]


@njit(nogil=True)
def _filter(
    steps: Array,
    values: Array,
    variances: Array,
    column: int,
    prior: Any,
    moments: Numbers,
    poles: Numbers,
    gains: Any,
    trail: Array,
    sources: Array,
) -> Any:
    """The log determinant and the misfit of one panel. It leaves a record if there is room."""
    keep = len(sources) > 0
    tolerance = _SETTLED if keep else _SETTLED_FOR_TUNING
    zero, state, explained = _zeros(moments)
    entries = _entries(moments, poles, 0.0, prior)
    _, gain = _filter_covariance(explained, entries, zero, moments, prior)
    product = one = lanes(1.0)
    misfit = determinant = noise = earlier = zero
    step, repeats, settled, source = 0.0, 0, False, -1
    for t in range(len(steps)):
        variance = load(variances, (t, column), zero) if len(variances) else one
        value, new_noise = _observation(load(values, (t, column), zero), variance, prior)
        if steps[t] != step:
            step, repeats, settled = steps[t], 0, False
            entries = _entries(moments, poles, step, prior)
        if _differs(new_noise, noise):
            noise, repeats, settled = new_noise, 0, False
        if not settled:
            explained, gain = _filter_covariance(explained, entries, noise, moments, prior)
            if repeats % _SPAN == 0:
                settled = repeats > 0 and not _moved(gain[-3], earlier, tolerance)
                earlier = gain[-3]
            repeats += 1
            if keep:
                source += 1
                store(gains, (source, 0), gain)
        state, filtered, pull, misfit = _filter_mean(state, entries, gain, value, misfit)
        if keep:
            sources[t] = source
            store(trail, (t, 0), (filtered, pull))
        else:
            product, extreme = _multiply(product, gain)
            if extreme:
                determinant, product = _take_log(determinant, product)
    return _take_log(determinant, product)[0], misfit


@njit(nogil=True)
def _smooth(
    steps: Array,
    prior: Any,
    moments: Numbers,
    poles: Numbers,
    gains: Array,
    trail: Array,
    sources: Array,
    doubles: tuple[Array, Array],
    singles: tuple[Array, Array],
    column: int,
) -> None:
    zero, adjoint, information = _zeros(moments)
    entries = _entries(moments, poles, 0.0, prior)
    _, gain = _filter_covariance(information, entries, zero, moments, prior)
    spread = earlier = zero
    step, repeats, settled, source = 0.0, 0, False, -1
    for t in range(len(steps) - 1, -1, -1):
        if t + 1 < len(steps) and steps[t + 1] != step:
            step, repeats, settled = steps[t + 1], 0, False
            entries = _entries(moments, poles, step, prior)
        if sources[t] != source:
            source, repeats, settled = sources[t], 0, False
            gain = load(gains, (source, 0), gain)
        if not settled:
            information, trace, spread = _smooth_covariance(information, entries, gain, prior)
            if repeats % _SPAN == 0:
                settled = repeats > 0 and not _moved(trace, earlier, _SETTLED)
                earlier = trace
            repeats += 1
        filtered, pull = load(trail, (t, 0), (zero, zero))
        adjoint, estimate = _smooth_mean(adjoint, entries, gain, filtered, pull, prior)
        if len(doubles[0]):
            store(doubles[0], (t, column), estimate)
            store(doubles[1], (t, column), spread)
        else:
            store(singles[0], (t, column), estimate)
            store(singles[1], (t, column), spread)


@compiling()
def sweep(
    steps: Array,
    values: Array,
    variances: Array,
    priors: Array,
    moments: Numbers,
    poles: Numbers,
    wanted: Array,
    doubles: tuple[Array, Array],
    singles: tuple[Array, Array],
    scores: Array,
) -> None:
    """Filter the wanted panels of WIDTH columns, and smooth them too if there is room for it.

    The mean and std go to `doubles` or to `singles`, whichever has rows: one compiled function
    thus serves both types. `variances` multiply the noise, and have no rows if they are all 1.
    `scores` receives the log determinant, unless smoothing, and the misfit.
    """
    rows = max(len(doubles[0]), len(singles[0]))
    gains = aligned(rows, (len(moments) + 3) * WIDTH)
    trail = aligned(rows, 2 * WIDTH)
    sources = np.empty(rows, np.int64)
    zero = lanes(0.0)
    for panel in range(len(wanted)):
        if not wanted[panel]:
            continue
        at = panel * WIDTH
        prior = (
            load(priors, (LENGTH, at), zero),
            load(priors, (COMPANION_LENGTH, at), zero),
            load(priors, (SHARE, at), zero),
            load(priors, (NOISE, at), zero),
            load(priors, (CENTRE, at), zero),
            load(priors, (SCALE, at), zero),
        )
        determinant, misfit = _filter(
            steps, values, variances, at, prior, moments, poles, gains, trail, sources
        )
        store(scores, (0, at), determinant)
        store(scores, (1, at), misfit)
        _smooth(steps[:rows], prior, moments, poles, gains, trail, sources, doubles, singles, at)
