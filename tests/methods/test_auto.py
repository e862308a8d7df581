import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import ulmda
from ulmda.methods import spacetime


def twin(shape, widths):
    rng = np.random.default_rng(0)
    truth = gaussian_filter(rng.standard_normal(shape), widths, mode="wrap")
    truth = xr.DataArray(truth / truth.std(), dims=("time", "y", "x")[: len(shape)], name="v")
    return truth, truth + 0.4 * rng.standard_normal(shape)


def rmsd(estimate, truth):
    return float(np.sqrt(((estimate - truth) ** 2).mean()))


def test_a_coherent_field_goes_to_spacetime_and_the_result_says_why():
    truth, obs = twin((40, 24, 24), (2, 3, 3))
    result = ulmda.assimilate(obs)
    found = result.v.attrs
    assert found["ulmda_method"] == "spacetime"
    assert 0.38 < found["ulmda_withheld_rmsd_spacetime"] < found["ulmda_withheld_rmsd_pointwise"]
    assert rmsd(result.v, truth) < 0.1
    np.testing.assert_array_equal(ulmda.assimilate(obs).v, result.v)


@pytest.mark.parametrize("shape", [(60, 20), (300, 8), (400, 6, 6)])
def test_unrelated_series_do_no_worse_than_pointwise(shape):
    truth, obs = twin(shape, (6, 0, 0)[: len(shape)])
    auto, pointwise = (ulmda.assimilate(obs, method=name).v for name in ("auto", "pointwise"))
    assert rmsd(auto, truth) <= 1.02 * rmsd(pointwise, truth)


def test_a_single_series_tries_pointwise_alone():
    found = ulmda.assimilate(twin((300,), 6)[1]).v.attrs
    assert [key for key in found if "withheld" in key] == ["ulmda_withheld_rmsd_pointwise"]


def test_a_setting_of_pointwise_chooses_it():
    found = ulmda.assimilate(twin((40, 24, 24), (2, 3, 3))[1], length=5).v.attrs
    assert found["ulmda_method"] == "pointwise"
    assert found["ulmda_length"] == pytest.approx(5)


def test_tiles_leave_no_seams(monkeypatch):
    truth, obs = twin((40, 90, 90), (2, 3, 3))
    obs = obs.where(twin((40, 90, 90), (1, 2, 2))[0].values[::-1] < 0.6)
    whole = ulmda.assimilate(obs, method="spacetime").v
    monkeypatch.setattr(spacetime, "WINDOW", 40 * 60 * 60)
    tiled = ulmda.assimilate(obs, method="spacetime").v
    assert not np.array_equal(tiled, whole)
    assert rmsd(tiled, truth) < 1.1 * rmsd(whole, truth)
    jumps = ((tiled - truth).diff("x") ** 2).mean(("time", "y"))[10:-10] ** 0.5
    assert jumps.max() < 1.25 * jumps.median()


@pytest.mark.parametrize(
    ("name", "target"), [("pstorm_cloud", 180), ("ostia_random30", 0.119), ("tas_complete", 1.35)]
)
def test_real_fields(shared_data, name, target):
    case = xr.load_dataset(shared_data / "cases" / f"{name}.nc")
    result = ulmda.assimilate(case.obs)
    assert np.array_equal(result.obs.isnull(), case.truth.isnull())
    assert rmsd(result.obs, case.truth) < target
    covered = (abs(result.obs - case.truth) < 1.96 * result.obs_std).sum() / case.truth.count()
    assert 0.92 < covered < 0.98
