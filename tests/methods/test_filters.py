from functools import cache

import numpy as np
import pytest
import xarray as xr

import ulmda
from ulmda.errors import DivergedError, InputError
from ulmda.experiment.twin import simulate
from ulmda.fields import Block, Grid, Record
from ulmda.methods import make_method
from ulmda.models import Lorenz96

MODEL = Lorenz96(dt=0.05)
NAMES = ["enkf", "etkf", "denkf", "letkf"]


class Linear:
    """Shifts along the last axis and multiplies by `growth`. It has no `initial`."""

    dt = 0.05

    def __init__(self, shape=(40,), growth=1.0):
        self.shape, self.growth = tuple(shape), growth
        self.dims, self.periodic = tuple("xyz"[: len(shape)]), True

    def step(self, states):
        return self.growth * (np.roll(states, 1, axis=-1) if self.shape else states)


@cache
def twin(steps=1500):
    rng = np.random.default_rng(7)
    states = [MODEL.initial(rng)]
    for _ in range(500 + steps):
        states.append(MODEL.step(states[-1]))
    truth = np.array(states[-steps:])
    return truth, truth + rng.standard_normal(truth.shape)


def block_of(values, times=None):
    times = np.arange(len(values), dtype=float) if times is None else times
    return Block(times, values, Grid(values.shape[1:], (True,) * (values.ndim - 1)))


def run(name, values, times=None, step=0.05, **options):
    block = block_of(values, times)
    method = make_method(name, {"model": MODEL, "noise_std": 1.0, "lag": 0, **options})
    smoother = method.smoother(Record.of(block, step=step))
    return smoother.smooth(block), smoother.summary()


def rmsd(estimate, truth):
    return np.sqrt(np.mean((estimate.mean - truth)[500:] ** 2))


def assert_calibrated(estimate, truth):
    assert np.sqrt(np.mean(estimate.std[500:] ** 2)) == pytest.approx(rmsd(estimate, truth), 0.2)


@pytest.mark.parametrize(
    ("name", "published", "limit"),
    [
        ("enkf", {"members": 40, "inflation": 1.06}, 0.235),
        ("etkf", {"members": 40, "inflation": 1.02, "rotate": True}, 0.195),
        ("denkf", {"members": 40, "inflation": 1.01}, 0.195),
        ("letkf", {"members": 7, "inflation": 1.04, "radius": 7.28, "rotate": True}, 0.25),
    ],
)
def test_published_errors_are_reached_with_and_without_settings(name, published, limit):
    truth, obs = twin()
    for options in (published, {"members": published["members"], "noise_std": None}):
        estimate, summary = run(name, obs, **options)
        assert rmsd(estimate, truth) < limit
        assert summary["noise_std"] == pytest.approx(1, 0.03)
        assert not estimate.notes
        assert_calibrated(estimate, truth)


@pytest.mark.parametrize(("name", "members"), [("etkf", 24), ("letkf", 10)])
def test_default_smoother_gains_on_the_filter_and_its_members_have_its_moments(name, members):
    truth, obs = twin()
    estimate, _ = run(name, obs, members=members, lag=None, keep_members=True)
    assert rmsd(estimate, truth) < 0.6 * rmsd(run(name, obs, members=members)[0], truth)
    assert_calibrated(estimate, truth)
    np.testing.assert_allclose(estimate.members.mean(axis=1), estimate.mean, atol=1e-10)
    np.testing.assert_allclose(estimate.members.std(axis=1, ddof=1), estimate.std)


def test_unobserved_variables_are_estimated():
    truth, obs = twin()
    estimate, _ = run("etkf", np.where(np.arange(40) % 2, np.nan, obs))
    assert rmsd(estimate, truth) < 0.33


def test_inflation_and_radius_adapt_to_a_wrong_model():
    truth, obs = twin()
    wrong = {"model": Lorenz96(dt=0.05, forcing=7), "members": 12}
    estimate, summary = run("letkf", obs, **wrong)
    assert rmsd(estimate, truth) < 0.43
    assert summary["radius"] < 10
    assert "diverged" in run("letkf", obs, inflation=1.0, radius=12.0, **wrong)[0].notes[0]


def test_divergence_is_reported_and_not_taken_for_noise():
    estimate, summary = run("enkf", twin()[1][:400], members=20, inflation=1.0, noise_std=None)
    assert "diverged" in estimate.notes[0]
    assert summary["noise_std"] == pytest.approx(1, 0.05)


def test_blow_up_is_an_error():
    with pytest.raises(DivergedError, match="blew up"):
        run("etkf", twin()[1][:50], model=Linear(growth=1e200))


@pytest.mark.parametrize("name", NAMES)
def test_forecaster_ignores_cuts_saving_and_predictions(name):
    block = block_of(twin()[1][:40])
    options = {"model": MODEL, "members": 8, "model_error": 0.05, "rotate": True, "lag": 0}
    method, record = make_method(name, options), Record.of(block, step=0.05)
    forecaster = method.forecaster(record, 5)
    whole = forecaster.predict(forecaster.start(block), np.array([39.0, 41.0, 44.0]))
    state = forecaster.start(block.cut(slice(1)))
    for part in (slice(1, 2), slice(2, 25), slice(25, 40)):
        forecaster = type(forecaster).model_validate_json(forecaster.model_dump_json())
        forecaster.predict(state, np.array([30.0]))
        state = forecaster.advance({k: v.copy() for k, v in state.items()}, block.cut(part))
    np.testing.assert_array_equal(forecaster.predict(state, np.array([44.0])).std[0], whole.std[2])
    np.testing.assert_array_equal(method.smoother(record).smooth(block).mean[-1], whole.mean[0])


def test_absent_times_are_like_empty_ones():
    obs, kept = twin()[1][:60], np.arange(60) % 7 != 3
    emptied, _ = run("enkf", np.where(kept[:, None], obs, np.nan))
    dropped, _ = run("enkf", obs[kept], np.flatnonzero(kept).astype(float))
    np.testing.assert_allclose(dropped.mean, emptied.mean[kept], atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_results_follow_the_units_and_offset(name):
    obs, options = twin()[1][:40], {"model": Linear(), "noise_std": None, "lag": None}
    plain, _ = run(name, obs, model_error=1.0, **options)
    scaled, _ = run(name, 1e-3 + 1e-9 * obs, model_error=1e-9, **options)
    np.testing.assert_allclose((scaled.mean - 1e-3) * 1e9, plain.mean, atol=1e-4)
    np.testing.assert_allclose(scaled.std * 1e9, plain.std, atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(), (1,), (2, 1, 3)])
@pytest.mark.parametrize(("times", "level"), [(1, 3.0), (2, 0.0), (40, 280.0)])
def test_constant_noise_free_records_of_any_shape(name, shape, times, level):
    values = np.full((times, *shape), level, np.float32)
    values[1::3] = np.nan
    estimate, _ = run(name, values, model=Linear(shape), noise_std=None, lag=None)
    np.testing.assert_allclose(estimate.mean, level, atol=1e-3)
    assert (estimate.std < 1e-3).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 0.125}, "2.5 model steps"),
        ({"step": 0.0001}, "whole number"),
        ({"step": 1e9}, "units of the time axis"),
        ({"step": None}, "steps_per_observation"),
        ({"model": Lorenz96(size=36)}, r"\(36,\)"),
        ({"members": 10**11}, "GB"),
        ({"members": 10**7, "rotate": True}, "GB"),
        ({"members": 1}, "members"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        run("etkf", twin()[1][:20], **options)


def test_a_dated_record_through_the_public_interface():
    truth, obs = (part[::2] for part in twin())
    days = np.datetime64("2000-01-01") + np.arange(len(obs))
    obs = xr.DataArray(obs, {"time": days}, ("time", "x"), name="u")
    options = {"method": "letkf", "model": MODEL, "members": 10, "steps_per_observation": 2}
    result = ulmda.assimilate(obs, keep_members=True, lag=0, **options)
    assert result.u_members.size == 10 * obs.size
    assert np.std((result.u - truth)[300:]) < 0.35
    errors = ulmda.hindcast(obs, leads=[0, 3], start=600, **options).u - obs.copy(data=truth)
    assert errors.sel(lead=0).std() < 0.35 < errors.sel(lead=3).std() < 1


def test_a_local_filter_beats_its_observations_from_the_first_steps():
    twin = simulate("lorenz96", {"model.size": 200, "steps.train": 10, "steps.test": 30})
    result = ulmda.assimilate(twin.obs, "letkf", model=Lorenz96(size=200), radius=24, lag=0)
    assert (result.obs - twin.truth)[3:].std("x").max() < 0.8
