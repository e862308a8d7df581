"""Each numerical part against its definition."""

import numpy as np
import pytest
from scipy.interpolate import BarycentricInterpolator
from scipy.optimize import nnls
from scipy.signal import lfilter, medfilt

from ulmda.fields import Block, Grid, Record
from ulmda.forecasting.averages import Past
from ulmda.forecasting.chebyshev import Filter
from ulmda.forecasting.climate import Climate
from ulmda.forecasting.extrapolator import Extrapolator
from ulmda.forecasting.feed import _median_of_five
from ulmda.forecasting.leads import fill_gaps
from ulmda.forecasting.rehearsal import Misses
from ulmda.forecasting.stacking import best_mixture, weigh
from ulmda.forecasting.stencil import neighbours
from ulmda.forecasting.waves import fit_climate
from ulmda.learning.kernels import Gaussian, Matern
from ulmda.learning.solver import solve


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("nodes", [0, 2, 4])
@pytest.mark.parametrize("length", [3.0, 12.0])
@pytest.mark.parametrize(("name", "kind"), [("gaussian", Gaussian), ("matern", Matern)])
def test_taps_are_the_dense_ulm_and_its_lagrange_polynomial(rng, name, kind, length, nodes):
    times, leads = np.arange(-47.0, 1), np.array([1.0, 2.5, 5.0])
    values = 7 + np.sin(times / 9) + 0.1 * rng.normal(size=48)
    kernel, centres = kind(length), np.arange(-47 - 3 * length, 3 * length + 1)
    ulm = solve(kernel(times, centres), values, C=2.0)
    if nodes:
        places = 8 * (np.cos((2 * np.arange(1, nodes + 1) - 1) * np.pi / (2 * nodes)) - 1) / 2
        expected = BarycentricInterpolator(places, ulm.predict(kernel(places, centres)))(leads)
    else:
        expected = ulm.predict(kernel(leads, centres))
    taps = Filter(name, length, 2.0, nodes, 8.0).taps(48, leads)
    np.testing.assert_allclose(taps @ values, expected, atol=2e-3)


def test_the_compiled_loop_applies_the_taps(rng):
    only = Filter("gaussian", 6.0, 3.0, 2, 4.0)
    values, extrapolator = 1e6 + rng.normal(size=(300, 3)), Extrapolator((only,), 48, 1.0)
    values[-2:, 2] = np.nan
    state = extrapolator.start(np.arange(300.0), values)
    mean = extrapolator.predict(state, np.array([300.0, 303.5]))[0]
    leads = np.array([1.0, 4.5])
    np.testing.assert_allclose(mean[:, :2], only.taps(48, leads) @ values[-48:, :2], 0, 1e-5)
    np.testing.assert_allclose(mean[:, 2], only.taps(48, leads + 2) @ values[-50:-2, 2], 0, 1e-5)


def test_averages_are_exponential_and_end_in_the_mean(rng):
    values = rng.normal(size=(400, 1))
    past, keep = Past.trace(np.arange(400.0), values), np.exp(-1 / 4)
    expected = lfilter([1 - keep], [1, -keep], values[:, 0])
    np.testing.assert_allclose(past.channels[100:, 0, 3], expected[100:], atol=1e-5)
    np.testing.assert_allclose(past.last, values, atol=1e-6)
    np.testing.assert_allclose(past.mean[-1], values.mean(), atol=1e-5)


def test_the_cycle_is_weighted_least_squares_on_what_was_seen(rng):
    times, values = np.cumsum(rng.random(5000)), rng.normal(size=(5000, 2))
    values[rng.random(values.shape) < 0.3] = np.nan
    weights, climate = rng.uniform(0.5, 2, values.shape), Climate((11.0,), (1e-9,), 1.0)
    cycle = climate.cycle(climate.start(times, values, weights), times)
    design = np.c_[times**0, np.cos(2 * np.pi * times / 11), np.sin(2 * np.pi * times / 11)]
    seen = np.isfinite(values[:, 1])
    root = np.sqrt(weights[seen, 1])
    fit = np.linalg.lstsq(design[seen] * root[:, None], values[seen, 1] * root)[0]
    np.testing.assert_allclose(cycle[:, 1], design @ fit, atol=1e-8)


def periods_in(values, cycles=()):
    block = Block(np.arange(float(len(values))), values, Grid((), ()))
    return sorted(fit_climate(Record.of(block, cycles), search=True).periods)


def test_tides_are_found_beside_the_daily_cycle(rng):
    periods = np.array([12.0, 12.4206, 23.934, 25.819])
    values = np.cos(2 * np.pi * np.arange(1500)[:, None] / periods + 1) @ [0.4, 1, 0.3, 0.2]
    values += 0.05 * rng.normal(size=1500)
    values[rng.random(1500) < 0.3] = np.nan
    np.testing.assert_allclose(periods_in(values, (24.0,)), periods, atol=0.01)


@pytest.mark.parametrize("memory", [0, 0.9, 1])
def test_noise_of_any_colour_holds_no_waves(rng, memory):
    for _ in range(5):
        assert periods_in(lfilter([1], [1, -memory], rng.normal(size=1000))) == []


def test_the_best_mixture_is_non_negative_least_squares(rng):
    errors = rng.normal(size=(5, 5)) @ rng.normal(size=(5, 40)) + 2 * rng.normal(size=40)
    expected = nnls(np.r_[errors.T, np.full((1, 5), 1e6)], np.r_[np.zeros(40), 1e6])[0]
    np.testing.assert_allclose(best_mixture(errors @ errors.T), expected, atol=1e-5)


def test_weight_follows_the_evidence(rng):
    errors = rng.normal(size=(4, 400)) * np.array([[1], [2], [2], [0.05]])
    allowed = np.array([True, True, False, True])
    assert weigh(Misses(errors, np.arange(400.0)), 1, allowed).tolist() == [0, 0, 0, 1]
    # The same errors from a single origin prove much less.
    assert weigh(Misses(errors, np.zeros(400)), 1, allowed)[0] > 0.2


def test_neighbours_wrap_only_where_the_grid_does():
    table = neighbours(Grid((3, 4), (False, True)), (0, 1))
    assert set(table[:, 0]) == {0, 1, 3, 4, 5, 7}
    stations = Grid((3,), (False,), np.array([[0.0], [9.0], [1.0]]))
    assert neighbours(stations, (0,))[1].tolist() == [2, 2, 0]


def test_gap_filling_and_the_running_median(rng):
    times, values = np.cumsum(rng.random(50)), rng.normal(size=50)
    np.testing.assert_array_equal(_median_of_five(values), medfilt(values, 5)[2:-2])
    seen = rng.random(50) < 0.4
    filled = fill_gaps(times, np.where(seen, values, np.nan)[:, None])
    np.testing.assert_allclose(filled[:, 0], np.interp(times, times[seen], values[seen]))
