from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def wave():
    """Makes a noisy sine on (time, *dims), and gives it with its truth."""

    def make(steps=120, noise=0.1, seed=0, time=None, attrs=None, **sizes):
        rng = np.random.default_rng(seed)
        shape = tuple(sizes.values())
        phase = 0.3 * sum(np.indices(shape), np.zeros(shape))
        truth = np.sin(np.add.outer(np.arange(steps) / 8, phase))
        coords = {"time": np.arange(steps) if time is None else time}
        values = truth + noise * rng.normal(size=truth.shape)
        obs = xr.DataArray(values, coords, ("time", *sizes), name="v", attrs=attrs)
        return obs, obs.copy(data=truth)

    return make


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command line in an empty folder. Gives its error line, or None, and its output."""
    from ulmda.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["ulmda", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or None, capsys.readouterr().out

    return run
