"""Files in each released format must keep opening. Never regenerate them: add new ones beside."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import ulmda
from ulmda.methods.saved_model import load_model
from ulmda.models import Lorenz96

HERE = Path(__file__).parent


def waves(start, stop):
    """What the stored feeds were fitted on, with noise of 0.1, for times 0 to 299."""
    time = np.arange(start, stop)
    values = np.sin(np.add.outer(time / 8, [0, 1]))
    return xr.DataArray(values, {"time": time}, ("time", "x"), name="v")


@pytest.mark.parametrize("method", ["auto", "pointwise"])
def test_a_state_of_format_1_carries_on(method):
    result = ulmda.Online.load(HERE / f"state-1-{method}.nc").update(waves(300, 310))
    xr.testing.assert_allclose(result.v, waves(310, 312), atol=0.15)


def test_a_model_of_format_1_steps_like_the_system_it_learned():
    state = np.random.default_rng(0).normal(2, 3, 40)
    learned = load_model(HERE / "model-1.nc").step(state)
    np.testing.assert_allclose(learned, Lorenz96(dt=0.05).step(state), atol=0.1)
