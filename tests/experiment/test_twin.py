import numpy as np
import pytest
import xarray as xr
from compliance_checker.runner import CheckSuite, ComplianceChecker

from ulmda.datasets.writing import write
from ulmda.errors import DivergedError
from ulmda.experiment.network import network
from ulmda.experiment.twin import simulate
from ulmda.models import Lorenz96

SHORT = {"steps": {"spin_up": 100, "train": 400, "test": 100}}


def test_observations_are_the_truth_thinned_with_noise():
    plan = {"noise_std": 0.5, "every": 2, "missing": 0.3, "points": {"every": 2}}
    twin = simulate("lorenz96", SHORT | {"observations": plan})
    np.testing.assert_allclose(np.diff(twin.time), 0.02)
    np.testing.assert_array_equal(Lorenz96().step(Lorenz96().step(twin.truth[:-1])), twin.truth[1:])
    assert twin.obs[:, 1::2].isnull().all()
    assert twin.obs[:, ::2].isnull().mean() == pytest.approx(0.3, abs=0.02)
    assert (twin.obs - twin.truth).std() == pytest.approx(0.5, rel=0.03)


def test_the_seed_alone_decides_the_truth():
    twin = simulate("lorenz96", SHORT)
    xr.testing.assert_identical(twin, simulate("lorenz96", SHORT))
    assert simulate("lorenz96", SHORT | {"observations.missing": 0.5}).truth.equals(twin.truth)
    assert not simulate("lorenz96", SHORT | {"seed": 1}).truth.equals(twin.truth)


def test_only_slow_variables_are_seen():
    twin = simulate("model-error", SHORT)
    assert twin.truth.shape == (500, 36) and twin.truth.std() > 3
    assert twin.x.attrs["periodic"] == "true"


@pytest.mark.parametrize(
    ("points", "flat"), [([0, 7], [0, 7]), ([[1, 2]], [6]), ({"every": 2}, [0, 2, 8, 10])]
)
def test_networks(points, flat):
    assert np.flatnonzero(network(points, (3, 4), 0)).tolist() == flat


def test_random_networks_take_a_count_or_a_share():
    assert network(5, (3, 4), 0).sum() == 5
    assert network(0.25, (3, 4), 0).sum() == 3


def test_a_truth_that_blows_up_is_reported():
    with pytest.raises(DivergedError, match="blew up"):
        simulate("sakov2008", SHORT | {"model.forcing": 1000})


def test_the_file_has_no_cf_error_and_opens_with_model_time(tmp_path):
    write(simulate("lorenz96", SHORT), tmp_path / "twin.nc")
    assert xr.load_dataset(tmp_path / "twin.nc").time[1] == 0.01
    CheckSuite.load_all_available_checkers()
    report = str(tmp_path / "report.txt")
    passed, crashed = ComplianceChecker.run_checker(
        str(tmp_path / "twin.nc"), ["cf:1.8"], 0, "lenient", output_filename=report
    )
    assert passed and not crashed
