import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtr

from ulmda import InputError, score


def series(values, times=None, name="v", **attrs):
    coords = {"time": np.arange(len(values)) if times is None else times}
    return xr.DataArray(np.array(values, float), coords, "time", name, attrs)


def test_scores_follow_their_definitions():
    error, std = np.array([1.0, -3.0, 0.5]), np.array([1.0, 1.5, 2.0])
    estimate = xr.Dataset({"v": series([*error, np.nan, 7]), "v_std": series([*std, 1, 1])})
    found = score(estimate, series([0, 0, 0, 0, np.nan]))
    x = np.linspace(-30, 30, 60_000)[:, None]
    crps = np.trapezoid((ndtr((x - error) / std) - (x > 0)) ** 2, x, axis=0)
    expected = [
        np.sqrt(np.mean(error**2)),
        -0.5,
        np.sqrt(np.mean(std**2)),
        2 / 3,
        crps.mean(),
        3,
        1,
    ]
    assert list(found) == ["rmsd", "bias", "spread", "coverage", "crps", "count", "missing"]
    np.testing.assert_allclose(found.to_dataarray(), expected, rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_no_error_bars_zero_error_bars_and_no_estimates():
    bare = score(series([1, -3]), series([0, 0]))
    assert bare.crps == 2 and np.isnan(bare.spread) and np.isnan(bare.coverage)
    exact = score(xr.Dataset({"v": series([0, 4]), "v_std": series([0, 0])}), series([0, 0]))
    assert (exact.crps, exact.coverage) == (2, 0.5)
    empty = score(series([np.nan, np.inf]), series([0, 0]))
    assert np.isnan(empty.rmsd) and (empty["count"], empty.missing) == (0, 2)


def test_leads_are_kept_and_chunks_change_nothing():
    rng = np.random.default_rng(0)
    truth = xr.DataArray(rng.normal(size=(20, 3)), dims=("time", "x"))
    estimate = (xr.DataArray([1.0, 2.0], {"lead": [1, 5]}) + truth).transpose("x", "lead", "time")
    found = score(estimate, truth)
    assert found.rmsd.sel(lead=5) == pytest.approx(2)
    xr.testing.assert_allclose(score(estimate.chunk(time=7), truth.chunk(x=2)), found)
    assert set(score(estimate, truth, by="x").rmsd.dims) == {"lead", "x"}


def test_which_variables_are_compared():
    estimate = xr.Dataset(
        {"a": series([1]), "a_std": series([9]), "b": series([2]), "b_std": series([9])}
    )
    truth = xr.Dataset({"a": series([0]), "b": series([0]), "c": series([5])})
    assert score(estimate, truth).rmsd.to_series().to_dict() == {"a": 1, "b": 2}
    assert score(estimate, truth, "b", "c").rmsd == 3
    assert score(estimate, truth.assign(truth=series([10])), "a").rmsd == 9
    with pytest.raises(InputError, match="no variable 'z'; it has a, b, c"):
        score(estimate, truth, truth_var="z")


def test_times_align_across_order_rounding_and_units():
    times = 0.1 * np.arange(5)
    found = score(series([4, 2], times[[4, 2]].astype("f4")), series(range(5), times))
    assert (found.rmsd, found["count"]) == (0, 2)
    hours = series([1, 2], xr.Variable("time", [24, 48], {"units": "hours since 2000-01-01"}))
    dates = series([0, 1, 2], np.arange("2000-01-01", "2000-01-04", dtype="M8[D]").astype("M8[s]"))
    assert (score(hours, dates).rmsd, score(dates, hours)["count"]) == (0, 2)
    with pytest.raises(InputError, match="share no value of time"):
        score(series([1, 2], [7, 8]), series([1, 2]))


def test_directions_are_compared_on_the_circle():
    wind = series([359, 3], name="wind_direction", units="degree")
    assert score(wind, series([1, 1])).rmsd == pytest.approx(2)
