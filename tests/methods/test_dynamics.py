from dataclasses import replace
from functools import cache

import netCDF4
import numpy as np
import pytest
import xarray as xr

import ulmda
from ulmda.dynamics import learning
from ulmda.errors import InputError
from ulmda.fields import Block, Grid, Record
from ulmda.methods.dynamics import Dynamics, promising
from ulmda.methods.learned import DynamicsForecaster
from ulmda.methods.pointwise import Pointwise
from ulmda.methods.saved_model import load_model, save_model
from ulmda.models import Lorenz96

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TRUE_TERMS = {((-2,), (-1,)): -1, ((-1,), (1,)): 1, ((0,),): -1, (): 8}


def integrate(tendency, shape, steps=600, dt=0.05):
    state, states = np.random.default_rng(1).normal(2, 1, shape), []
    for _ in range(200 + steps):
        a = tendency(state)
        b = tendency(state + dt / 2 * a)
        c = tendency(state + dt / 2 * b)
        state = state + dt / 6 * (a + 2 * b + 2 * c + tendency(state + dt * c))
        states.append(state)
    return np.array(states[200:])


def advection(u):
    return (np.roll(u, -1, -1) - np.roll(u, 2, -1)) * np.roll(u, 1, -1) - u


@cache
def lorenz(size=24, steps=600):
    return integrate(lambda u: advection(u) + 8, size, steps)


def noisy(truth):
    return truth + np.random.default_rng(2).normal(size=truth.shape)


def block(values, times=None, weights=None):
    times = np.arange(len(values), dtype=float) if times is None else times
    return Block(times, values, Grid(values.shape[1:], (False,) * (values.ndim - 1)), weights)


def record(*arguments, **settings):
    return Record.of(block(*arguments, **settings), step=0.05)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def smoothed(values, **settings):
    fitted = Dynamics(**settings).smoother(record(values))
    return fitted, fitted.smooth(block(values))


@pytest.fixture(scope="module")
def smoother():
    return Dynamics().smoother(record(noisy(lorenz())))


@pytest.fixture(scope="module")
def forecaster():
    return Dynamics().forecaster(record(noisy(lorenz())[:450]), 10)


def test_finds_the_equation_and_that_the_grid_is_a_ring(smoother):
    found = smoother.tracker.model.physical_coefficients()
    assert {term: found.pop(term) for term in TRUE_TERMS} == pytest.approx(TRUE_TERMS, rel=0.05)
    assert all(abs(value) < 0.05 for value in found.values())
    assert smoother.summary()["edges"] == "periodic"
    assert smoother.summary()["noise_std"] == pytest.approx(1, abs=0.04)


def test_smooths_with_honest_error_bars(smoother):
    estimate = smoother.smooth(block(noisy(lorenz())))
    assert rms(estimate.mean - lorenz()) < 0.13
    assert 0.88 < np.mean(np.abs(estimate.mean - lorenz()) < 1.96 * estimate.std) < 0.99
    assert not estimate.notes


def test_other_units_with_gaps_skipped_times_and_a_single_level():
    truth, rng = lorenz()[:, None], np.random.default_rng(0)
    values = np.where(rng.random(truth.shape) < 0.3, np.nan, noisy(truth) * 250 + 1e5)
    times = np.flatnonzero(rng.random(len(truth)) > 0.1)
    data = block(values[times].astype(np.float32), times.astype(float))
    estimate = Dynamics().smoother(Record.of(data)).smooth(data)
    assert estimate.mean.dtype == np.float32
    assert rms((estimate.mean - 1e5) / 250 - truth[times]) < 0.22


def test_weights_discount_bad_observations():
    weights = np.where(np.random.default_rng(0).random(lorenz().shape) < 0.3, 0.01, 1.0)
    data = block(lorenz() + noisy(0 * lorenz()) / np.sqrt(weights), weights=weights)
    assert rms(Dynamics().smoother(Record.of(data)).smooth(data).mean - lorenz()) < 0.2


def test_noise_free_data():
    assert rms(smoothed(lorenz()[:300])[1].mean - lorenz()[:300]) < 0.01


def test_forcing_that_varies():
    forcing = 8 + np.random.default_rng(0).normal(0, 1.5, 24)
    model = smoothed(noisy(integrate(lambda u: advection(u) + forcing, 24)))[0].tracker.model
    assert rms(model.forcing * model.scale / model.dt - forcing) < 0.2
    assert str(model).endswith("+ f[i]")


def test_open_edges_land_and_a_dead_sensor():
    truth = lorenz(40)[:, :32]
    values = noisy(truth)
    values[:, [0, 1, 2, 20]] = np.nan
    fitted, estimate = smoothed(values, model_error=0.01)
    assert fitted.summary()["edges"] == "open"
    assert np.isnan(estimate.mean[:, :3]).all()
    assert rms((estimate.mean - truth)[:, 3:]) < 0.45


def test_a_large_grid_is_learned_on_a_part(monkeypatch):
    monkeypatch.setattr(learning, "PATCH", 48)
    truth = lorenz(100, 300)
    fitted, estimate = smoothed(noisy(truth), model_error=0.02)
    assert fitted.tracker.model.periodic == (True,)
    assert fitted.summary()["radius"]
    assert rms(estimate.mean - truth) < 0.2


def test_a_plane():
    truth = integrate(lambda u: advection(u) + 8 + 0.1 * (np.roll(u, 1, 0) - u), (8, 10), 150)
    fitted, estimate = smoothed(noisy(truth), reach=2, degree=2, model_error=0.05)
    assert "u[j,i-1] u[j,i+1]" in fitted.summary()["equation"]
    assert rms(estimate.mean - truth) < 0.35


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: record(noisy(np.zeros((200, 12)))), ""),
        (lambda: record(noisy(lorenz()[:300, np.random.default_rng(0).permutation(24)])), "better"),
        (lambda: record(np.full((200, 12), 3.0)), "do not change"),
        (lambda: record(np.full((200, 12), np.nan)), "do not change"),
        (lambda: record(noisy(np.arange(200.0)[:, None] + np.zeros(12))), "drifts"),
        (lambda: record(lorenz()[:, 0]), "one or two dimensions"),
        (lambda: record(lorenz()[:2]), "at least 100 times"),
        (lambda: record(lorenz()[:200], np.arange(200) * 1.5), "whole steps"),
    ],
)
def test_falls_back_to_pointwise_and_says_why(make, reason):
    data = make()
    assert not promising(data)
    whole, fitted = data.read(slice(None), data.everywhere), Dynamics().smoother(data)
    estimate = fitted.smooth(whole)
    np.testing.assert_array_equal(estimate.mean, Pointwise().smoother(data).smooth(whole).mean)
    assert fitted.summary()["method"] == "pointwise"
    assert reason in fitted.summary()["fallback"]
    assert "pointwise's" in estimate.notes[0]


def test_lorenz_is_promising():
    assert promising(record(noisy(lorenz())))


def test_a_change_of_equation_is_handed_to_pointwise(smoother, forecaster):
    truth = np.concatenate([lorenz()[:300], 2 * lorenz()[300:, ::-1]])
    data = block(noisy(truth))
    estimate, plain = smoother.smooth(data), smoother.pointwise.smooth(data)
    assert "lost track" in estimate.notes[0]
    assert rms((estimate.mean - truth)[:250]) < 0.15
    assert rms((estimate.mean - truth)[300:]) < 1.02 * rms((plain.mean - truth)[300:])
    state = forecaster.start(data.cut(slice(0, 300)))
    assert not forecaster.notes(state)
    state = forecaster.advance(state, data.cut(slice(300, 400)))
    assert "lost track" in forecaster.notes(state)[0]


def test_forecasts_do_not_depend_on_how_the_feed_is_cut_or_on_a_reload(forecaster):
    data, times = block(noisy(lorenz())), np.array([499.0, 500, 502.5, 509])
    reloaded = DynamicsForecaster.model_validate_json(forecaster.model_dump_json())
    whole = forecaster.advance(forecaster.start(data.cut(slice(450))), data.cut(slice(450, 500)))
    pieces = reloaded.start(data.cut(slice(450)))
    for first, stop in ((450, 451), (451, 480), (480, 500)):
        pieces = reloaded.advance(pieces, data.cut(slice(first, stop)))
    estimate = forecaster.predict(whole, times)
    np.testing.assert_array_equal(estimate.mean, reloaded.predict(pieces, times).mean)
    np.testing.assert_array_equal(estimate.std[3:], forecaster.predict(whole, times[3:]).std)
    assert rms(estimate.mean[1] - lorenz()[500]) < 0.4


def test_a_spike_does_not_reach_the_forecast(forecaster):
    values = noisy(lorenz())[:500]
    values[-1, 3] = 1e4
    data = block(values)
    state = forecaster.advance(forecaster.start(data.cut(slice(450))), data.cut(slice(450, 500)))
    assert rms(forecaster.predict(state, np.array([500.0])).mean - lorenz()[500]) < 0.4


def test_long_forecasts_settle_inside_the_range_visited(forecaster):
    values = noisy(lorenz())[:450]
    estimate = forecaster.predict(forecaster.start(block(values)), np.array([600.0, 1e9]))
    assert values.min() <= estimate.mean.min() < estimate.mean.max() <= values.max()
    assert rms(estimate.std) == pytest.approx(lorenz().std(), rel=0.15)


def test_a_saved_model_serves_a_filter(tmp_path):
    obs = xr.DataArray(noisy(lorenz()), {"time": 0.05 * np.arange(600)}, ("time", "x"), name="u")
    path = tmp_path / "model.nc"
    result = ulmda.assimilate(obs, method="dynamics", save_model=path)
    model = load_model(path)
    assert str(model) in result.u.attrs.values()
    assert rms(model.step(lorenz()) - Lorenz96(size=24, dt=0.05).step(lorenz())) < 0.02
    named = {"name": "learned", "path": str(path)}
    assert rms(ulmda.assimilate(obs, method="etkf", model=named).u - lorenz()) < 0.15


def test_model_files_are_checked(smoother, tmp_path):
    model, path, other = smoother.tracker.model, tmp_path / "model.nc", tmp_path / "data.nc"
    other.write_text("precious")
    with pytest.raises(InputError, match="is not a learned model"):
        save_model(model, other)
    with pytest.raises(InputError, match="cannot be read as a learned model"):
        load_model(other)
    save_model(model, path)
    np.testing.assert_array_equal(load_model(path).step(lorenz()), model.step(lorenz()))
    save_model(replace(model, terms=(((99,),), *model.terms[1:])), path)
    with pytest.raises(InputError, match="cannot be read as a learned model"):
        load_model(path)
    with netCDF4.Dataset(path, "a") as file:
        file.ulmda_model_version = 2
    with pytest.raises(InputError, match="newer ulmda"):
        load_model(path)
