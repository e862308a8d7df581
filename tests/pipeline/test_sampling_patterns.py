"""Regular and heavy gaps, which invite aliases."""

import numpy as np
import pytest
import xarray as xr

import ulmda

T, Y, X = np.indices((300, 10, 12))
TRUTH = np.sin(T / 25 + X / 6) * np.cos(Y / 7 + T / 60) + 0.5 * np.sin(T / 17 - Y / 5)
NOISY = TRUTH + 0.2 * np.random.default_rng(0).normal(size=TRUTH.shape)
PATTERNS = {
    "every second step": T % 2 == 0,
    "every sixth step": T % 6 == 0,
    "in turns": (T + X) % 4 == 0,
    "a fifth at random": np.random.default_rng(1).random(T.shape) < 0.2,
}


def observed(pattern):
    return xr.DataArray(np.where(PATTERNS[pattern], NOISY, np.nan), dims=("time", "y", "x"))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_analysis_halves_the_noise_in_gaps_and_on_observations(pattern):
    errors, seen = ulmda.assimilate(observed(pattern)).obs.values - TRUTH, PATTERNS[pattern]
    assert errors[seen].std() < 0.1 and errors[~seen].std() < 0.1


@pytest.mark.parametrize("pattern", ["every second step", "every sixth step", "in turns"])
def test_forecasts_hold_at_steps_that_are_never_observed(pattern):
    errors = ulmda.forecast(observed(pattern)[:289], 3).obs.values - TRUTH[289:292]
    assert np.sqrt(np.mean(errors**2, axis=(1, 2))).max() < 0.25


@pytest.mark.parametrize(("stations", "silent"), [(1, 1), (8, 4)])
def test_a_trend_carries_on_through_a_gap_at_the_end(stations, silent):
    rng = np.random.default_rng(3)
    truth = np.outer(np.arange(512) / 10, rng.uniform(0.5, 1.5, stations))
    values = truth[:500] + rng.normal(0, 0.2, (500, stations))
    values[-10:, :silent] = np.nan
    ahead = ulmda.forecast(xr.DataArray(values, dims=("time", "station")), 12).obs
    assert np.sqrt(np.mean((ahead.values - truth[500:]) ** 2)) < 0.7  # Persistence errs by 1.2.
