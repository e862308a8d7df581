import numpy as np

from ulmda.smoothing.pointwise import smooth
from ulmda.smoothing.pointwise.tuning import tune

TIMES = np.arange(1200.0)
PERIODS = np.geomspace(15, 400, 12)
TRUTH = np.sin(2 * np.pi * TIMES[:, None] / PERIODS)
LEVELS = np.tile([0.02, 0.1, 0.4], 4)
VALUES = TRUTH + LEVELS * np.random.default_rng(0).normal(size=TRUTH.shape)


def test_each_series_finds_its_own_noise_and_length():
    mean, std = smooth(tune([(TIMES, VALUES, None)]), TIMES, VALUES, None)[:2]
    errors = (mean - TRUTH).std(axis=0)
    assert (errors < 0.75 * LEVELS).all()
    np.testing.assert_allclose(std.mean(axis=0), errors, rtol=0.5)
