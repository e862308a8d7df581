import numpy as np
import pytest

from ulmda.fields import Block, Grid
from ulmda.methods.withholding import Trial, clearly_smaller, root_mean_square, withhold


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_complete_data_loses_a_scattered_tenth(rng):
    hidden = withhold(np.ones((200, 50), bool), rng)
    assert hidden.mean() == pytest.approx(0.1, abs=0.01)
    assert (hidden[:, 1:] & hidden[:, :-1]).mean() < 0.02


def test_hidden_values_have_the_shape_of_the_gaps(rng):
    seen = np.ones((200, 60), bool)
    for step, start in enumerate(rng.integers(40, size=200)):
        seen[step, start : start + 20] = False
    hidden = withhold(seen, rng)
    assert not (hidden & ~seen).any()
    assert 0.1 <= hidden.sum() / seen.sum() < 0.14
    assert (hidden[:, 1:] & hidden[:, :-1]).sum() > 0.85 * hidden.sum()


def test_no_point_loses_its_last_observation(rng):
    seen = rng.random((6, 500)) < 0.2
    hidden = withhold(seen, rng)
    assert hidden.any()
    assert np.array_equal((seen & ~hidden).any(axis=0), seen.any(axis=0))


def test_errors_count_by_their_weight(rng):
    values, weights = rng.standard_normal((100, 5)), rng.uniform(0.1, 4, (100, 5))
    trial = Trial.of([Block(np.arange(100.0), values, Grid((5,), (False,)), weights)])
    (hidden,) = trial.hidden
    assert np.array_equal(np.isnan(trial.blocks[0].values), hidden)
    expected = np.sqrt(np.average(values[hidden] ** 2, weights=weights[hidden]))
    assert root_mean_square(trial.errors_of([0 * values])) == pytest.approx(expected)
    assert root_mean_square(trial.errors_of([np.nan * values])) == np.inf


def test_a_lead_within_chance_is_not_clear(rng):
    errors, others = rng.standard_normal((2, 200))
    errors *= 0.97 * root_mean_square(others) / root_mean_square(errors)
    assert not clearly_smaller(errors, others)
    assert clearly_smaller(0.97 * others, others)
    assert clearly_smaller(errors, np.nan * others)
    assert not clearly_smaller(0 * errors, 0 * others)
