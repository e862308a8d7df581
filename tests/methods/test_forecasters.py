"""The baselines, the extrapolation and the blend, through the Forecaster interface."""

import copy
from itertools import pairwise

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import ulmda
from ulmda.fields import Block, Grid, Record
from ulmda.methods import make_method

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
METHODS = ["persistence", "climatology", "pointwise", "auto"]


def block_of(values, times=None, weights=None):
    values = np.asarray(values)
    times = np.arange(float(len(values))) if times is None else np.asarray(times, float)
    return Block(times, values, Grid(values.shape[1:], (False,) * (values.ndim - 1)), weights)


def fitted(method, block, horizon=3, cycles=(), **options):
    forecaster = make_method(method, options).forecaster(Record.of(block, cycles), horizon)
    return type(forecaster).model_validate_json(forecaster.model_dump_json())


def forecast(method, block, leads, **options):
    forecaster = fitted(method, block, **options)
    return forecaster.predict(forecaster.start(block), block.times[-1] + np.array(leads, float))


def red(shape, memory=0.9, seed=0):
    return lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=shape), axis=0)


def scores(method, obs, truth, leads, start):
    """RMSD and the share inside the 95% band, at each lead."""
    obs, truth = (xr.DataArray(a, dims=("time", "x")[: a.ndim], name="v") for a in (obs, truth))
    result = ulmda.hindcast(obs, leads, start, method)
    error = result.v - truth
    inside = (abs(error) <= 1.96 * result.v_std).where(error.notnull())
    return np.sqrt((error**2).mean(obs.dims)).values, inside.mean(obs.dims).values


AWKWARD = {
    "one time": block_of(np.ones((1, 2))),
    "three times": block_of([1.0, 3.0, 2.0]),
    "constant": block_of(np.full((140, 1, 2), 5, "f4")),
    "a line": block_of(np.arange(140.0)),
    "empty": block_of(np.full((20, 3), np.nan)),
    "land": block_of(red((140, 3, 2)) * [1, np.nan]),
    "seen once each": block_of(np.where(np.eye(5), np.arange(5.0), np.nan)),
    "every third": block_of(np.where(np.arange(150) % 3, np.nan, red(150))),
    "a huge gap": block_of(red(140), np.r_[:100, 10**9 : 10**9 + 40]),
    "bunched": block_of(red((140, 2)), np.cumsum(np.random.default_rng(0).exponential(size=140))),
    "huge": block_of((1e30 * red((140, 2))).astype("f4")),
    "tiny": block_of((1e-30 * red((140, 2))).astype("f4")),
    "weighted": block_of(red((140, 2)), weights=np.exp(red((140, 2), 0))),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_records_give_bounded_forecasts(method, name):
    block = AWKWARD[name]
    mean, std = forecast(method, block, [0, 0.5, 1, 7, 10**6], cycles=(12.0,))[:2]
    observed = np.isfinite(block.values).any(axis=0)
    assert (np.isfinite(mean) == observed).all() and (np.isfinite(std) == observed).all()
    if observed.any():
        low, high = float(np.nanmin(block.values)), float(np.nanmax(block.values))
        assert np.nanmax(abs(mean - (low + high) / 2)) <= 2 * (high - low) + 1e-12


@pytest.fixture(scope="module", params=METHODS)
def feed(request):
    """A gappy, uneven record with a spike, and a forecaster fitted to its first 220 times."""
    rng = np.random.default_rng(1)
    times = np.cumsum(rng.choice([0.4, 1, 1, 1, 2], 260))
    values = red((260, 3, 3)) + 3 * np.sin(times / 2)[:, None, None] + rng.normal(size=(260, 3, 3))
    values[rng.random(values.shape) < 0.2] = np.nan
    values[240, 1, 1] = 500
    block = block_of(values, times)
    forecaster = fitted(request.param, block.cut(slice(220)))
    return request.param, block, forecaster, forecaster.start(block.cut(slice(220)))


@settings(max_examples=5)
@given(cuts=st.sets(st.integers(221, 259), min_size=1, max_size=6))
def test_how_a_feed_is_cut_does_not_matter(feed, cuts):
    _, block, forecaster, started = feed
    whole = forecaster.advance(copy.deepcopy(started), block.cut(slice(220, None)))
    state, edges = copy.deepcopy(started), [220, *sorted(cuts), 260]
    for first, stop in pairwise(edges):
        forecaster.predict(state, block.times[first:])
        state = forecaster.advance(copy.deepcopy(state), block.cut(slice(first, stop)))
    times = block.times[-1] + np.array([0, 1, 9.5])
    np.testing.assert_allclose(*(forecaster.predict(s, times)[:2] for s in (state, whole)), 1e-9)
    assert {k: v.shape for k, v in state.items()} == {k: v.shape for k, v in started.items()}


def test_no_forecast_depends_on_the_horizon_or_the_other_leads(feed):
    method, block, forecaster, state = feed
    times = block.times[219] + np.array([0, 2, 40, 900])
    other = fitted(method, block.cut(slice(220)), horizon=900)
    restarted = other.start(block.cut(slice(220)))
    alone = np.concatenate([other.predict(restarted, time[None])[:2] for time in times], axis=1)
    np.testing.assert_allclose(alone, forecaster.predict(state, times)[:2], 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_units_and_offset_do_not_matter(method):
    values = red((200, 4)) + red((200, 4), 0, 1)
    plain, other = (forecast(method, block_of(v), [0, 1, 5]) for v in (values, 1e3 * values + 1e7))
    np.testing.assert_allclose((other.mean - 1e7) / 1e3, plain.mean, atol=0.01)
    np.testing.assert_allclose(other.std / 1e3, plain.std, 0.01)


def test_the_baselines_are_the_last_value_and_the_mean():
    block = block_of([[np.nan, 1], [2, 6], [4, np.nan], [np.nan, 2]])
    assert forecast("persistence", block, [3]).mean.tolist() == [[4, 2]]
    np.testing.assert_allclose(forecast("climatology", block, [3]).mean, [[3, 3]])
    smoother = make_method("persistence", {}).smoother(Record.of(block))
    assert smoother.smooth(block).mean.T.tolist() == [[2, 2, 4, 4], [1, 6, 6, 2]]


def test_the_climatology_has_the_seasons():
    season = np.cos(2 * np.pi * np.arange(132) / 12)
    block = block_of(season[:120] + 0.2 * red(120, 0))
    mean = forecast("climatology", block, np.arange(1, 13), cycles=(12.0,)).mean
    np.testing.assert_allclose(mean, season[120:], atol=0.1)


def test_given_settings_are_used():
    block = block_of(red(200))
    chosen = {"kernel": "matern", "length": 5.0, "C": 2.0, "nodes": 3, "window": 9}
    assert fitted("pointwise", block, **chosen).summary().items() >= chosen.items()
    assert fitted("pointwise", block, extrapolation="direct").summary()["extrapolation"] == "direct"
    with pytest.raises(ulmda.InputError, match="at most 32"):
        fitted("pointwise", block, nodes=200)


@pytest.mark.parametrize("method", ["pointwise", "auto"])
def test_a_spike_is_ignored_and_a_lasting_jump_followed(method):
    history = block_of(red(300, 0.98) + red(300, 0, 1))
    forecaster, level = fitted(method, history), history.values[-1]

    def after(values):
        news = block_of(values, 300 + np.arange(len(values)))
        state = forecaster.advance(forecaster.start(history), news)
        return forecaster.predict(state, news.times[-1:] + 1).mean[0]

    assert abs(after([level, level + 200]) - level) < 3
    assert abs(after(np.full(12, level + 200)) - level - 200) < 20


@pytest.mark.parametrize("method", ["pointwise", "auto"])
def test_a_gap_at_the_end_lengthens_the_lead(method):
    values = red((400, 8), 0.95)
    values[-20:, 0] = np.nan
    std = forecast(method, block_of(values), [1]).std[0]
    assert std[0] > 1.5 * std[1:].max()


def test_the_blend_nears_the_optimum_and_settles_on_the_climatology():
    truth, leads = red((900, 12)), np.array([1, 5, 60])
    obs = truth + 0.5 * red(truth.shape, 0, 1)
    rmsd, inside = scores("auto", obs, truth, leads.tolist(), 600)
    # The Kalman filter of this process has a steady variance of 0.206.
    optimum = np.sqrt((1 - 0.81**leads) / 0.19 + 0.206 * 0.81**leads)
    assert (rmsd < 1.07 * optimum).all() and (inside > 0.9).all() and (inside < 0.99).all()
    far = forecast("auto", block_of(obs), [10**4]).mean[0]
    np.testing.assert_allclose(far, obs.mean(axis=0), atol=1e-6)


def test_the_blend_uses_what_comes_from_upwind():
    source = red(460, 0.3)
    truth = np.stack([source[60 - place : 460 - place] for place in range(60)], axis=1)
    rmsd = scores("auto", truth + 0.1 * red(truth.shape, 0, 1), truth, [1], 380)[0]
    assert rmsd[0] < 0.25


def test_tides_carry_on():
    times = np.arange(1500.0)
    tide = np.cos(2 * np.pi * times / 12.4206) + 0.4 * np.cos(2 * np.pi * times / 23.934)
    block = block_of(tide[:1000] + 0.1 * red(1000, 0))
    mean = forecast("auto", block, np.arange(1, 501), cycles=(24.0,)).mean
    assert np.sqrt(np.mean((mean - tide[1000:]) ** 2)) < 0.05


def test_the_blend_gives_way_when_the_data_changes_its_ways():
    values = np.r_[red(400, 0), red(400, 1, 1)]
    ours, last = (scores(name, values, values, [1, 5], 400) for name in ("auto", "persistence"))
    assert (ours[0] < 1.1 * last[0]).all()


def test_a_short_calm_record_does_not_blind_the_blend_to_a_storm():
    hours = np.arange(66)[:, None]
    storm = 12 * np.exp(-(((hours - 60) / 14) ** 2)) * np.linspace(0.5, 1.5, 20)
    values = 0.3 * red((66, 20), 0.3) + storm * (hours > 33)
    leads = [1, 5, 10]
    ours, last = (scores(name, values, values, leads, 33)[0] for name in ("auto", "persistence"))
    assert (ours < 1.05 * last).all()


def test_the_watch_leaves_a_far_better_blend_alone():
    line = np.arange(212.0)
    mean = forecast("auto", block_of(line[:200] + 0.05 * red(200, 0)), np.arange(1, 13)).mean
    np.testing.assert_allclose(mean, line[200:], atol=0.3)


def test_error_bars_follow_a_change_at_longer_leads():
    values = np.r_[red((400, 8), 0.5), red((400, 8), 0.99, 1)]
    assert scores("auto", values, values, [8], 400)[1][0] > 0.85


def test_error_bars_open_when_a_constant_series_starts_to_vary():
    values = np.r_[np.zeros(50), red(300, 0)]
    assert scores("auto", values, values, [1], 50)[1][0] > 0.85


def test_past_errors_rank_the_forecasts():
    block = block_of(red((300, 6)) + red((300, 6), 0, 1))
    forecaster = fitted("auto", block, horizon=200)
    errors = forecaster.past_errors(forecaster.start(block))
    assert errors["forecast"][0] < errors["persistence"][0] < errors["climatology"][0]
    assert errors["forecast"].shape == (200,) and np.isnan(errors["forecast"][-1])


@pytest.mark.parametrize(
    ("case", "start", "method", "limits"),
    [
        ("tas_complete", 1095, "auto", [2.90, 4.68, 4.78]),
        ("l96_complete", 1000, "auto", [0.10, 0.11, 0.125]),
        ("l96_random30", 1000, "auto", [0.13, 0.14, 0.16]),
        ("l96_complete", 1000, "pointwise", [0.60, 1.03, 1.8]),
    ],
)
def test_accuracy_on_the_cases(shared_data, case, start, method, limits):
    data = xr.load_dataset(shared_data / "cases" / f"{case}.nc")
    result, dims = ulmda.hindcast(data.obs, [1, 5, 10], start, method), data.obs.dims
    error = result.obs - data.truth
    assert (np.sqrt((error**2).mean(dims)) <= limits).all()
    inside = (abs(error) <= 1.96 * result.obs_std).where(error.notnull()).mean(dims)
    assert ((inside >= 0.9) & (inside <= 0.98)).all()
