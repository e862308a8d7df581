import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

import ulmda
from ulmda.fields import Block, Grid, Record
from ulmda.learning.kernels import Gaussian, Matern
from ulmda.learning.solver import solve
from ulmda.methods.pointwise import Pointwise, PointwiseSmoother

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TIMES = np.arange(1000.0)
WAVE = np.sin(TIMES / 10)
WAVES = np.sin(TIMES[:, None] / 10 + np.arange(12))


def noise(shape=1000, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def block_of(values, times=None, weights=None):
    times = np.arange(len(values), dtype=float) if times is None else times
    return Block(times, values, Grid(values.shape[1:], (False,) * (values.ndim - 1)), weights)


def analyse(values, times=None, weights=None, **options):
    block = block_of(values, times, weights)
    smoother = Pointwise(**options).smoother(Record.of(block))
    mean, std, *_ = smoother.smooth(block)
    return mean, std, smoother


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize(
    ("name", "kernel"), [("gaussian", Gaussian(8)), ("matern", Matern(8, nu=1.5))]
)
def test_it_is_the_dense_ulm_with_a_centre_at_every_step(name, kernel):
    rng = np.random.default_rng(0)
    times = TIMES[:300] + rng.uniform(0, 0.5, 300)
    values, weights = 3 + np.sin(times / 10) + 0.3 * noise(300), rng.uniform(0.5, 2, 300)
    values[rng.random(300) < 0.3] = values[140:160] = np.nan
    seen, columns = np.isfinite(values), kernel(times, np.arange(-60, 360))
    dense = solve(columns[seen], values[seen], 0.5, weights[seen])
    noise_std = float(np.sqrt(dense.noise_var))
    mean, std, _ = analyse(
        values, times, weights, kernel=name, length=8, C=0.5, noise_std=noise_std
    )
    np.testing.assert_allclose(mean, dense.predict(columns), atol=0.01)
    np.testing.assert_allclose(std, dense.std(columns), rtol=0.01)


@pytest.mark.parametrize("options", [{}, {"kernel": "gaussian"}, {"length": 20}, {"C": 1}])
def test_what_is_not_given_is_tuned(options):
    mean, std, smoother = analyse(WAVES + 0.2 * noise(WAVES.shape), **options)
    assert smoother.noise_std == pytest.approx(0.2, rel=0.03)
    assert rms(mean - WAVES) < 0.06
    assert 0.93 < np.mean(abs(mean - WAVES) < 1.96 * std) < 0.99
    assert options.items() <= smoother.summary().items()
    assert PointwiseSmoother.model_validate_json(smoother.model_dump_json()) == smoother


def test_the_recorded_settings_give_the_same_analysis():
    values = WAVE + 0.2 * noise()
    mean, _, smoother = analyse(values, kernel="matern")
    found = {key: smoother.summary()[key] for key in ("length", "C", "noise_std")}
    np.testing.assert_allclose(analyse(values, **found)[0], mean, atol=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (-1e30, 0), (1, 1e8)])
def test_units_and_offsets_do_not_matter(scale, offset):
    values = WAVES + 0.2 * noise(WAVES.shape)
    mean, std, _ = analyse(values)
    other_mean, other_std, _ = analyse(values * scale + offset, TIMES + offset)
    np.testing.assert_allclose((other_mean - offset) / scale, mean, atol=1e-6)
    np.testing.assert_allclose(other_std / abs(scale), std, atol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(WAVE, id="wave"),
        pytest.param(np.sin(TIMES), id="fast wave"),
        pytest.param(WAVE + np.sin(TIMES * np.pi / 2), id="cycle of four steps"),
        pytest.param((300 + WAVE).astype("f4"), id="float32"),
        pytest.param(TIMES / 100, id="ramp"),
        pytest.param(np.sign(np.sin(TIMES / 30)), id="square wave"),
        pytest.param(np.cumsum(noise()), id="random walk"),
        pytest.param(lfilter([1], [1, -0.8], noise()), id="red noise"),
    ],
)
def test_a_clean_series_is_not_blurred(values):
    mean, std, _ = analyse(values)
    assert mean.dtype == std.dtype == values.dtype
    np.testing.assert_allclose(mean, values, rtol=0, atol=1e-4 * values.std())


def test_a_fast_cycle_is_not_taken_for_noise():
    truth = 3 * WAVES + np.sin(TIMES * np.pi / 2)[:, None]
    mean, _, smoother = analyse(truth + 0.1 * noise(truth.shape))
    assert rms(mean - truth) < 0.11
    assert smoother.noise_std < 0.2


def test_short_gaps_in_a_rough_series_are_filled_as_well_as_by_a_line():
    truth = 20 * np.sin(TIMES / 60) + np.cumsum(noise())
    gaps = TIMES % 20 >= 17
    mean, *_ = analyse(np.where(gaps, np.nan, truth))
    line = np.interp(TIMES, TIMES[~gaps], truth[~gaps])
    assert rms(mean - truth) < 1.05 * rms(line - truth)


def test_in_a_long_gap_the_band_grows_to_the_spread():
    values = 100 + WAVE + 0.1 * noise()
    values[300:700] = np.nan
    mean, std, _ = analyse(values)
    assert mean[500] == pytest.approx(100, abs=0.05)
    assert std[500] == pytest.approx(WAVE.std(), rel=0.05)
    assert std[100] < 0.05


@pytest.mark.parametrize("level", [TIMES / 50, 10.0 * (TIMES > 300)], ids=["trend", "step"])
def test_in_a_long_gap_the_estimate_relaxes_to_the_local_mean(level):
    values = level + WAVE + 0.1 * noise()
    values[650:850] = np.nan
    assert analyse(values)[0][750] == pytest.approx(level[750], abs=1)


@pytest.mark.parametrize("options", [{}, {"noise_std": 0.5}, {"length": 3, "C": 2}])
@pytest.mark.parametrize("steps", [1, 2, 3, 40])
def test_degenerate_series(steps, options):
    values = noise((steps, 1, 5))
    values[:, 0, 0], values[:, 0, 1] = np.nan, 7.1
    values[1:, 0, 2] = values[2:, 0, 3] = np.nan
    mean, std, _ = analyse(values, **options)
    assert np.isnan([mean[..., 0], std[..., 0]]).all()
    assert np.isfinite([mean[..., 1:], std[..., 1:]]).all()
    assert (mean[..., 1] == 7.1).all()
    assert (mean[..., 2] == values[0, 0, 2]).all()


def test_nothing_observed():
    assert np.isnan(analyse(np.full((20, 3), np.nan))[0]).all()


def test_weights_are_inverse_variances():
    errors = 0.2 * np.exp(noise(seed=1))
    values = WAVE + errors * noise()
    mean, _, smoother = analyse(values, weights=errors**-2)
    assert smoother.noise_std == pytest.approx(1, rel=0.1)
    assert rms(mean - WAVE) < 0.4 * rms(analyse(values)[0] - WAVE)


def test_series_of_very_different_sizes():
    sizes = np.geomspace(1e-4, 1e4, 12)
    mean, *_ = analyse((WAVES + 0.2 * noise(WAVES.shape)) * sizes)
    assert (mean / sizes - WAVES).std(axis=0).max() < 0.07


@pytest.mark.parametrize("usual", [0.0, 0.2])
def test_series_that_the_sample_missed_are_tuned_apart(usual):
    values = WAVES + usual * noise(WAVES.shape)
    smoother = analyse(values)[2]
    truth = np.column_stack([WAVE, WAVE, np.sin(TIMES / 1.5)])
    values[:, :3] = truth + [0, 0.6, 0.05] * noise(truth.shape, 1)
    errors = (smoother.smooth(block_of(values)).mean[:, :3] - truth).std(axis=0)
    assert (errors < [1e-4, 0.2, 0.06]).all()


def test_a_long_series_is_smoothed_in_windows_without_seams():
    steps = np.arange(140_000)
    truth = np.sin(steps / 10)
    obs = xr.DataArray(truth + 0.2 * noise(len(steps)), coords={"time": steps}, name="x")
    whole, _, smoother = analyse(obs.values)
    tiling = smoother.tiling(obs.shape)
    assert 0 < 2 * tiling.halo[0] <= tiling.core[0] < len(steps)
    np.testing.assert_allclose(ulmda.assimilate(obs, method="pointwise").x, whole, atol=0.005)


@pytest.mark.parametrize(
    ("name", "limit"), [("l96_complete", 0.257), ("l96_random30", 0.307), ("qg_complete", 0.37)]
)
def test_accuracy_and_coverage(shared_data, name, limit):
    case = xr.load_dataset(shared_data / "cases" / f"{name}.nc")
    mean, std, _ = analyse(case.obs.values)
    assert rms(mean - case.truth.values) <= limit
    assert 0.93 <= np.mean(abs(mean - case.truth.values) <= 1.96 * std) <= 0.97


def test_lorenz96_with_a_long_gap_and_with_spikes(shared_data):
    case = xr.load_dataset(shared_data / "cases" / "l96_complete.nc")
    truth, values = case.truth.values, case.obs.values.copy()
    values[900:1100] = np.nan
    mean, std, _ = analyse(values)
    assert np.mean((abs(mean - truth) <= 1.96 * std)[900:1100]) >= 0.9
    spiked = case.obs.where(np.random.default_rng(0).random(truth.shape) >= 0.01, 20)
    assert rms(ulmda.assimilate(spiked, method="pointwise").obs.values - truth) <= 0.28
