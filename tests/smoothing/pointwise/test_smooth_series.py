import numpy as np

from ulmda.smoothing.pointwise import smooth_series

TIMES = np.arange(1200.0)
PERIODS = np.geomspace(15, 400, 12)
TRUTH = np.sin(2 * np.pi * TIMES[:, None] / PERIODS)
LEVELS = np.tile([0.02, 0.1, 0.4], 4)
VALUES = TRUTH + LEVELS * np.random.default_rng(0).normal(size=TRUTH.shape)


def test_each_series_finds_its_own_noise_and_length():
    result = smooth_series(TIMES, VALUES)
    np.testing.assert_allclose(result.noise_std, LEVELS, rtol=0.15)
    assert (np.diff(result.length[::3]) > 0).all()
    assert ((result.mean - TRUTH).std(axis=0) < 0.75 * LEVELS).all()


def test_known_levels_are_kept_and_zero_means_exact():
    levels = np.append(LEVELS[:-1], 0)
    result = smooth_series(TIMES, VALUES, noise_std=levels)
    np.testing.assert_allclose(result.noise_std, levels, atol=1e-12)
    np.testing.assert_allclose(result.mean[:, -1], VALUES[:, -1], atol=1e-4)
    assert ((result.mean - TRUTH).std(axis=0) < 0.75 * LEVELS)[:-1].all()
