import numpy as np
import pytest

from ulmda.ensemble.cycle import Filter, Streams
from ulmda.ensemble.localisation import localise
from ulmda.ensemble.smoother import smooth

SIZE, TIMES = 4, 30
TRANSITION = 0.95 * np.linalg.qr(np.random.default_rng(0).standard_normal((SIZE, SIZE)))[0]


def step(rows):
    return rows @ TRANSITION.T


def observations():
    """They differ in number and error from time to time, and one time has none."""
    rng = np.random.default_rng(1)
    values = rng.standard_normal((TIMES, SIZE))
    values[rng.random(values.shape) < 0.3] = values[7] = np.nan
    return values, rng.uniform(0.5, 2, values.shape)


def kalman(members, values, weights, noise_std, model_error, lag):
    """The exact fixed-lag smoother, by conditioning the joint Gaussian of all times."""
    powers = [np.linalg.matrix_power(TRANSITION, k) for k in range(TIMES + 1)]
    blocks = [[powers[t - s] * (s <= t) for s in range(TIMES + 1)] for t in range(1, TIMES + 1)]
    carry, sources = np.block(blocks), model_error**2 * np.eye((TIMES + 1) * SIZE)
    sources[:SIZE, :SIZE] = np.cov(members.T)
    mean, covariance = carry[:, :SIZE] @ members.mean(axis=0), carry @ sources @ carry.T
    found = np.empty((2, TIMES, SIZE))
    for time in range(TIMES):
        seen = np.flatnonzero(np.isfinite(values[: time + lag + 1]))
        total = covariance[np.ix_(seen, seen)] + np.diag(noise_std**2 / weights.flat[seen])
        gain = np.linalg.solve(total, covariance[seen]).T
        variance = np.diag(covariance - gain @ covariance[seen])
        moments = np.array([mean + gain @ (values.flat[seen] - mean[seen]), np.sqrt(variance)])
        found[:, time] = moments.reshape(2, TIMES, SIZE)[:, time]
    return found


def departure_from_kalman(cycle, count, lag):
    members = np.random.default_rng(2).standard_normal((count, SIZE))
    values, weights = observations()
    estimate, _ = smooth(cycle, cycle.start(members), np.ones(TIMES, int), values, weights, lag)
    mean, std = kalman(members, values, weights, cycle.noise_std, cycle.model_error, lag)
    return np.sqrt(np.mean(((estimate.mean - mean) / std) ** 2 + (estimate.std / std - 1) ** 2))


@pytest.mark.parametrize("lag", [0, 3, 50])
@pytest.mark.parametrize("rotate", [False, True])
def test_square_root_filter_is_exact_without_model_error(lag, rotate):
    assert departure_from_kalman(Filter(step, "etkf", 0.7, 1.0, rotate=rotate), 6, lag) < 1e-9


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize(
    ("scheme", "radius", "noise_std"),
    # Halving the gain is exact only to first order, so that filter gets weak observations.
    [("enkf", None, 0.7), ("etkf", None, 0.7), ("denkf", None, 3.0), ("etkf", 1e4, 0.7)],
)
def test_filters_converge_to_the_kalman_filter(scheme, radius, noise_std, lag):
    localisation = radius and localise((SIZE,), (False,), radius)
    cycle = Filter(step, scheme, noise_std, 1.0, 0.3, localisation=localisation)
    few, many = (departure_from_kalman(cycle, count, lag) for count in (40, 4000))
    assert many < min(0.05, few / 4)


def test_inflation_multiplies_the_anomalies():
    members = np.random.default_rng(0).standard_normal((8, SIZE))
    found = []
    for inflation in (1.0, 1.25):
        cycle = Filter(step, "etkf", 1.0, inflation)
        state = cycle.forecast(cycle.start(members))
        cycle.analyse(state, np.ones(SIZE))
        found.append(state["members"])
    mean = found[0].mean(axis=0)
    np.testing.assert_allclose(found[1], mean + 1.25 * (found[0] - mean))


@pytest.mark.parametrize("inflation", [1.2, None])
@pytest.mark.parametrize("radius", [None, 1.0])
def test_inflation_does_not_run_away_where_nothing_is_observed(inflation, radius):
    rng = np.random.default_rng(0)
    localisation = radius and localise((12,), (False,), radius)
    cycle = Filter(np.copy, "etkf", 1.0, inflation, localisation=localisation)
    values = np.full((300, 12), np.nan)
    values[:, 0] = rng.standard_normal(300).cumsum()
    first = cycle.start(rng.standard_normal((10, 12)))
    estimate, _ = smooth(cycle, first, np.ones(300, int), values)
    assert (estimate.std[:, 1:] <= first["std"][1:] * (1 + 1e-9)).all()


def test_streams_are_repeatable_and_unrelated():
    streams = Streams(0)
    keys = [(purpose, count) for purpose in range(3) for count in range(1000)]
    draws = np.array([streams.at(*key).standard_normal(4) for key in keys])
    np.testing.assert_array_equal(Streams(0).at(0, 5).standard_normal(4), draws[5])
    assert Streams(1).at(0, 5).standard_normal() != draws[5, 0]
    for shift in (1, 1000):
        pairs = np.hstack([draws, np.roll(draws, shift, axis=0)])
        np.testing.assert_allclose(np.cov(pairs.T), np.eye(8), atol=0.08)
