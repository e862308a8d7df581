"""The filter and smoother against dense algebra on the priors' definitions."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import gamma, kv

from ulmda.smoothing.pointwise.forms import form
from ulmda.smoothing.pointwise.model import Prior
from ulmda.smoothing.pointwise.search import line_search
from ulmda.smoothing.pointwise.series import Series

SMOOTHNESS = {"matern-1/2": 0.5, "matern-1": 1.0, "matern-3/2": 1.5}


def matern(x, nu):
    x = np.maximum(x, 1e-12)
    return x**nu * kv(nu, x) / (gamma(nu) * 2 ** (nu - 1))


def observations(kind, rng, steps=260, series=11):
    times = np.arange(steps) + (rng.uniform(0, 0.9, steps) if kind == "uneven" else 0.0)
    values = 5 + np.sin(times[:, None] / 6 + np.arange(series))
    values += rng.normal(0, 0.3, values.shape)
    if kind == "random gaps":
        values[rng.random(values.shape) < 0.3] = np.nan
    if kind == "one gap":
        values[120:135, 2] = np.nan
    if kind == "absent rows":
        times[130:] += 1e9
    return times, values, rng.lognormal(size=values.shape) if kind == "weights" else None


@pytest.mark.parametrize(
    "kind", ["complete", "one gap", "random gaps", "uneven", "absent rows", "weights"]
)
@pytest.mark.parametrize(
    ("name", "companion"),
    [("matern-3/2", None), ("matern-1", "smooth"), ("matern-1/2", "exponential")],
)
def test_posterior_and_likelihood_are_exact(kind, name, companion):
    times, values, weights = observations(kind, np.random.default_rng(0))
    series, nu = Series.of(times, values, weights), SMOOTHNESS[name]
    prior = Prior(name, C=2.0, companion=companion)
    lengths, share, noise = np.linspace(2, 6, 16), 0.25 * bool(companion), 0.09
    point = np.log(np.broadcast_arrays(lengths, 9, share / (1 - share) + 1e-300, noise, 1))
    cost = prior.cost(series, point)
    mean, std, _ = prior.posterior(series, point)

    lags = abs(times[:, None] - times)
    for j in (2, 10):
        shape = (1 - share) * matern(np.sqrt(2 * nu) * lags / lengths[j], 2 * nu + 0.5)
        shape += share * np.exp(-lags / 9) * (1 + (companion == "smooth") * lags / 9)
        covariance = noise * 2.0 * form(name).energy * lengths[j] * shape
        seen = np.isfinite(values[:, j])
        errors = noise / (np.ones(seen.sum()) if weights is None else weights[seen, j])
        total = covariance[seen][:, seen] + np.diag(errors)
        gain = np.linalg.solve(total, covariance[seen])
        y = values[seen, j] - series.centre[j]
        variance = covariance.diagonal() - (gain * covariance[seen]).sum(axis=0)
        np.testing.assert_allclose(mean[:, j], series.centre[j] + y @ gain, atol=1e-5)
        np.testing.assert_allclose(std[:, j], np.sqrt(variance), rtol=1e-4)
        exact = np.linalg.slogdet(total)[1] + y @ np.linalg.solve(total, y)
        assert cost[j] == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(("name", "nu"), SMOOTHNESS.items())
def test_energy_is_the_integral_of_the_squared_kernel(name, nu):
    half, _ = quad(lambda x: matern(np.sqrt(2 * nu) * x, nu) ** 2, 0, 40)
    assert form(name).energy == pytest.approx(2 * half)


def test_moments_ignore_gaps_offsets_and_distrusted_values():
    rng = np.random.default_rng(1)
    values = 1e9 + rng.normal(0, 2, (4000, 3))
    values[rng.random(values.shape) < 0.2] = np.nan
    spiked, weights = values.copy(), np.ones(values.shape)
    spiked[50, 0], weights[50, 0] = 2e9, 1e-30
    series = Series.of(np.arange(4000.0), spiked, weights)
    np.testing.assert_allclose(series.centre[:3], np.nanmean(values, axis=0), rtol=0, atol=0.01)
    np.testing.assert_allclose(series.spread[:3], np.nanvar(values, axis=0), rtol=0.01)
    np.testing.assert_allclose(series.roughness[:3], 4, rtol=0.1)


def test_line_search_finds_each_wanted_minimum():
    targets, wanted = np.array([-7.0, 0.1, 3.0, 5.0]), np.array([True, True, True, False])
    found = line_search(lambda x, _: 10 * (x - targets) ** 2, wanted, 0.3)
    np.testing.assert_allclose(found, targets * wanted, atol=1e-9)
