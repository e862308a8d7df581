import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from ulmda.fields import Block, Grid, Record
from ulmda.methods.pointwise import Pointwise
from ulmda.methods.spacetime import COLUMN, WINDOW, Spacetime, patches

pytestmark = pytest.mark.filterwarnings("error")


def noise(shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape)


def waves(shape, widths, seed=0):
    field = gaussian_filter(noise(shape, seed), widths, mode="wrap")
    return field / field.std()


def block_of(values, times=None, weights=None, periodic=False, positions=None):
    grid = Grid(values.shape[1:], (periodic,) * (values.ndim - 1), positions)
    times = np.arange(len(values), dtype=float) if times is None else times
    return Block(times, values, grid, weights)


def smooth(block, method=Spacetime, **options):
    return method(**options).smoother(Record.of(block)).smooth(block)


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module")
def truth():
    return waves((40, 30, 32), (2, 3, 3))


def test_clouds_land_and_empty_steps(truth):
    values = truth + 0.3 * noise(truth.shape)
    gaps = waves(truth.shape, (1, 3, 3), seed=2) > 0.6
    gaps[20] = True
    values[gaps] = np.nan
    values[:, :6, :9] = np.nan
    sea = np.broadcast_to(np.isfinite(values).any(axis=0), truth.shape)
    estimate = smooth(block_of(values))
    errors = estimate.mean - truth
    assert np.array_equal(np.isfinite(estimate.mean), sea)
    assert np.array_equal(np.isfinite(estimate.std), sea)
    assert rms(errors[sea]) < 0.4 * rms((smooth(block_of(values), Pointwise).mean - truth)[sea])
    for part in (sea & gaps, sea & ~gaps):
        assert 0.92 < np.mean((np.abs(errors) < 1.96 * estimate.std)[part]) < 0.99


def test_noise_level_is_found_in_any_units(truth):
    values = truth + 0.3 * noise(truth.shape)
    for scale, offset in ((1, 0), (1e-20, 0), (1e3, 1e12)):
        summary = Spacetime().smoother(Record.of(block_of(values * scale + offset))).summary()
        assert summary["noise_std"] == pytest.approx(0.3 * scale, rel=0.04)
        assert 2 < summary["length"] < 4


def test_weights_are_honoured(truth):
    weights = np.where(noise(truth.shape, 3) > 0.5, 0.04, 4.0)
    values = truth + 0.3 * noise(truth.shape) / np.sqrt(weights)
    block = block_of(values, weights=weights)
    smoother = Spacetime().smoother(Record.of(block))
    assert smoother.noise_std == pytest.approx(0.3, rel=0.06)
    assert rms(smoother.smooth(block).mean - truth) < 0.4 * rms(
        smooth(block_of(values)).mean - truth
    )


@pytest.mark.parametrize("options", [{}, {"noise_std": 0}])
def test_clean_data_is_not_blurred(truth, options):
    values = truth.copy()
    values[10:14, 5:20, 5:20] = np.nan
    errors = smooth(block_of(values), **options).mean - truth
    assert np.abs(errors[np.isfinite(values)]).max() < 0.01
    assert rms(errors[np.isnan(values)]) < 0.15


def test_small_levels_do_not_drown_in_large_ones():
    units = np.geomspace(1, 1e-6, 4)[:, None, None]
    truth = waves((30, 4, 16, 16), (2, 0.7, 2, 2))
    values = (truth + 0.2 * noise(truth.shape)) * units
    values[noise(truth.shape, 2) > 0.5] = np.nan
    errors = smooth(block_of(values)).mean / units - truth
    assert max(rms(errors[:, level]) for level in range(4)) < 0.12


def test_constant_series_stay_constant(truth):
    values = truth + 0.3 * noise(truth.shape)
    values[:, 4:9] = 0.25
    values[7] = np.nan
    estimate = smooth(block_of(values))
    assert (estimate.mean[:, 4:9] == 0.25).all()
    assert rms((estimate.mean - truth)[:, 9:]) < 0.1


@pytest.mark.parametrize("size", [48, 300])
def test_a_gap_is_filled_across_the_periodic_seam(size):
    truth = waves((30, size), (1, 5))
    values = truth + 0.05 * noise(truth.shape)
    values[5:25, :6] = np.nan
    ring, strip = (smooth(block_of(values, periodic=p)).mean - truth for p in (True, False))
    assert rms(ring[5:25, :6]) < 0.4 * rms(strip[5:25, :6])


def test_stations_with_levels_at_uneven_times():
    rng = np.random.default_rng(0)
    times, places = np.cumsum(rng.uniform(0.2, 2.5, 40)), rng.uniform(0, 4, (150, 2))
    phase = 0.3 * times[:, None, None] + 0.3 * np.arange(3)[:, None] + places[:, 0]
    truth = np.sin(phase) * np.cos(places[:, 1])
    values = truth + 0.3 * noise(truth.shape)
    values[rng.random(values.shape) < 0.3] = np.nan
    assert rms(smooth(block_of(values, times, positions=places)).mean - truth) < 0.05


def test_a_cycle_carries_on_through_a_long_gap():
    times = np.arange(1500.0)
    truth = np.sin(2 * np.pi * times / 24)[:, None] * [1, 2, 3, 4]
    values = truth + 0.5 * noise(truth.shape)
    values[600:700] = np.nan
    assert rms((smooth(block_of(values)).mean - truth)[600:700]) < 0.25 * rms(truth)


def test_a_daily_cycle_with_its_own_map_fills_clouds():
    shape = (120, 24, 24)
    cycle = np.sin(np.arange(120) * np.pi / 4)[:, None, None] * waves(shape[1:], 1.5)
    truth = waves(shape, (5, 3, 3)) + 3 * cycle
    gaps = waves(shape, (3, 5, 5), seed=2) > 0.5
    values = np.where(gaps, np.nan, truth + 0.5 * noise(shape))
    assert rms((smooth(block_of(values)).mean - truth)[gaps]) < 0.35


def test_error_bars_grow_to_the_spread_in_a_long_gap():
    values = waves((1000, 12), (3, 1)) + 0.2 * noise((1000, 12))
    values[400:600] = np.nan
    estimate = smooth(block_of(values))
    assert rms(estimate.mean[450:550]) < 0.35
    assert 0.8 < estimate.std[450:550].mean() < 1.3


def test_quiet_regions_are_smoothed_harder():
    truth = waves((200, 24, 24), (1.5, 1.5, 1.5))
    truth[:100, :12] *= 0.05
    estimate = smooth(block_of(truth + 0.5 * noise(truth.shape)))
    errors = estimate.mean - truth
    assert rms(errors[:80, :8]) < 0.7 * rms(errors[120:, :8])
    assert estimate.std[:80, :8].mean() < 0.8 * estimate.std[120:, :8].mean()


def test_a_point_unobserved_in_one_stretch_is_still_estimated(truth):
    values = truth + 0.1 * noise(truth.shape)
    values[:25, 10, 10] = np.nan
    block = block_of(values)
    estimate = Spacetime().smoother(Record.of(block)).smooth(block.cut(slice(0, 20)))
    assert rms((estimate.mean - truth[:20])[:, 10, 10]) < 0.1


@given(
    steps=st.sampled_from([1, 2, 3, 12, 330]),
    space=st.sampled_from([(), (1,), (2,), (1, 5), (3, 1, 4)]),
    missing=st.sampled_from([0, 0.5, 0.97, 1]),
    kind=st.sampled_from(["noise", "constant", "ramp", "spike"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    uneven=st.booleans(),
    noise_std=st.sampled_from([None, None, 0.0, 1e6]),
)
def test_any_block_gives_finite_estimates(steps, space, missing, kind, dtype, uneven, noise_std):
    rng, shape = np.random.default_rng(0), (steps, *space)
    index = np.arange(math.prod(shape)).reshape(shape)
    choices = {"noise": noise(shape), "constant": 0 * index + 7, "ramp": index, "spike": index == 1}
    values = choices[kind].astype(dtype)
    values[rng.random(shape) < missing] = np.nan
    times = np.cumsum(rng.pareto(0.5, steps) + 0.01) if uneven else None
    estimate = smooth(block_of(values, times), noise_std=noise_std)
    observed = np.broadcast_to(np.isfinite(values).any(axis=0), shape)
    for array in estimate[:2]:
        assert array.dtype == dtype
        assert np.array_equal(np.isfinite(array), observed)
    if observed.any():
        low, high = np.nanmin(values), np.nanmax(values)
        assert np.abs(estimate.mean[observed] - (low + high) / 2).max() <= 1.5 * (high - low)


@pytest.mark.parametrize(
    "shape", [(10, 4000, 4000), (1000, 500, 500), (20_000, 30, 90, 90), (10**7, 1), (12, 90_000)]
)
def test_tiles_are_bounded(shape):
    block = block_of(noise((20, 3)))
    smoother = Spacetime().smoother(Record.of(block))
    core, halo = map(np.array, smoother.tiling(shape))
    sides = core + 2 * halo
    assert (2 * halo <= core).all()
    assert sides.prod() <= WINDOW
    assert shape[0] * sides[1:].prod() <= max(COLUMN, shape[0])


@pytest.mark.parametrize("shape", [(12, 321), (12, 5000), (5, 3, 2000), (600, 900)])
def test_a_sample_of_a_mesh_has_few_cells_in_each_patch(shape):
    record = Record.of(block_of(np.zeros(shape), positions=noise((shape[-1], 2))))
    assert {block.grid.shape[-1] for block in patches(record, 2**17, 128)} == {320}
