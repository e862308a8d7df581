import numpy as np
import pytest
import xarray as xr

from ulmda.fields import Block, Grid
from ulmda.smoothing.outliers import Screen

TIMES = np.arange(1000.0)
WAVE = np.sin(TIMES / 15)


def noise(shape=1000, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def block_of(values, weights=None, times=TIMES):
    return Block(times, values, Grid(values.shape[1:], (False,) * (values.ndim - 1)), weights)


def flagged(block):
    screened, count = Screen.fit([block]).apply(block)
    if not count:
        assert screened is block
        return []
    lowered = screened.weights < 1e-6 * (1 if block.weights is None else block.weights)
    assert lowered.sum() == count
    return np.flatnonzero(lowered).tolist()


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(noise((1000, 500)), id="Gaussian noise"),
        pytest.param(WAVE, id="clean wave"),
        pytest.param(50.0 * (TIMES > 400) + noise(), id="step"),
        pytest.param(50 * np.tanh(TIMES - 400) + 0.01 * noise(), id="front"),
        pytest.param(TIMES % 50, id="sawtooth"),
        pytest.param(WAVE + 20 * np.exp(-((TIMES - 500) ** 2) / 8), id="narrow peak"),
        pytest.param(noise() * np.where(abs(TIMES - 500) < 20, 30, 1), id="burst"),
        pytest.param(np.round(20 + 0.018 * noise(), 1), id="flickering last digit"),
        pytest.param(np.exp(noise((1000, 20))), id="heavy tail"),
        pytest.param(np.full(1000, 3.0), id="constant"),
        pytest.param(np.full(1000, np.nan), id="empty"),
    ],
)
def test_nothing_is_flagged_in(values):
    assert flagged(block_of(values)) == []


def test_spikes_are_found_alone_in_runs_beside_gaps_and_at_the_ends():
    values = WAVE + 0.1 * noise()
    spikes = {0: 9, 100: -5, 200: 6, 201: 8, 300: 7, 302: 7, 400: 9, 401: 1e30, 402: 9, 999: -9}
    values[list(spikes)] = list(spikes.values())
    values[97:100] = np.nan
    assert flagged(block_of(values)) == list(spikes)
    block, _ = Screen().apply(block_of(values))
    assert np.nanmax(block.weights * values**2) < 3


def test_each_series_is_judged_on_its_own_scale():
    values = noise((1000, 2, 2)) * [[1e-3, 1], [1, 1e3]]
    values[10, 0, 0] = 0.05
    assert flagged(block_of(values)) == [40]


def test_existing_weights_are_respected_and_kept():
    values, weights = noise(), np.full(1000, 4.0)
    values[[100, 200]], weights[200] = 20, 0.01
    block = block_of(values, weights)
    assert flagged(block) == [100]
    np.testing.assert_array_equal(Screen().apply(block)[0].weights[101:], weights[101:])
    assert weights[100] == 4


def test_a_lone_value_in_a_long_gap_is_believed():
    values = noise()
    values[400:600] = np.nan
    values[500] = 20
    assert flagged(block_of(values)) == []


def test_bursts_of_the_ocean_model_are_not_outliers(shared_data):
    case = xr.load_dataset(shared_data / "cases" / "qg_complete.nc")
    assert flagged(block_of(case.obs.values)) == []
