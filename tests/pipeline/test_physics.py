import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ulmda

METHODS = pytest.mark.parametrize("method", ["pointwise", "auto"])


@METHODS
def test_land_constants_and_lone_observations(wave, method):
    obs = wave(x=6)[0].astype("f4")
    obs[:, 0], obs[:, 1], obs[1:, 2], obs[2:, 3], obs[50, 1] = np.nan, 7, np.nan, np.nan, np.nan
    result = ulmda.assimilate(obs, method)
    assert result.v[:, 0].isnull().all() and result.v[:, 1:].notnull().all()
    np.testing.assert_allclose(result.v[:, 1], 7, atol=1e-5)
    assert (result.v_filled == (obs.isnull() & result.v.notnull())).all()
    assert result.v.dtype == result.v_std.dtype == np.float32


@METHODS
def test_directions_cross_north(wave, method):
    obs, truth = wave(x=3)
    obs = (30 * obs % 360).assign_attrs(units="degree", standard_name="wind_from_direction")
    obs[40:44] = np.nan
    result = ulmda.assimilate(obs, method)
    assert abs((result.v - 30 * truth + 180) % 360 - 180).max() < 8
    assert result.v.min() >= 0 and result.v.max() < 360 and 0.3 < result.v_std.mean() < 3
    assert 2 < result.v.attrs["ulmda_noise_std"] < 4
    ahead = ulmda.forecast(obs, 1, method).v
    assert abs((ahead - 30 * truth[-1].values + 180) % 360 - 180).max() < 15


@METHODS
def test_rain_is_kept_and_never_negative(wave, method):
    rain = wave(noise=1, x=4)[0].clip(0) ** 2
    rain[::7] = np.nan
    result = ulmda.assimilate(rain, method)
    assert result.v.min() == 0 and (result.v == rain).sum() == rain.count()
    assert (ulmda.assimilate(rain, method, fill_only=False).v != rain).sum() > 200
    assert ulmda.forecast(rain, 5, method).v.min() >= 0


def test_named_and_given_bounds_hold(wave):
    obs = wave(noise=0.3)[0]
    humidity = (70 + 32 * obs).assign_attrs(units="%", standard_name="relative_humidity")
    assert ulmda.assimilate(humidity, "pointwise").v.max() == 100
    assert ulmda.assimilate(obs, "pointwise", bounds=(None, 0.5)).v.max() == 0.5
    anomaly = (obs + 0.8).assign_attrs(long_name="precipitation anomaly")
    assert ulmda.assimilate(anomaly, "pointwise").v.min() < 0


@METHODS
def test_a_clean_series_is_not_blurred(wave, method):
    obs = wave(noise=0, x=3)[0]
    assert abs(ulmda.assimilate(obs, method).v - obs).max() < 2e-3


@METHODS
def test_outliers_are_counted_and_do_not_bend_the_analysis(wave, method):
    obs, truth = wave(300, x=3)
    obs[[30, 200], 1] = 25
    result = ulmda.assimilate(obs, method)
    assert abs(result.v - truth).max() < 0.3 and result.v.attrs["ulmda_outliers"] == 2


def test_long_gaps_relax_and_can_be_left_empty(wave):
    obs = wave(900)[0] + 5
    obs[300:700], obs[100:103] = np.nan, np.nan
    result = ulmda.assimilate(obs, "pointwise")
    assert abs(result.v[500] - 5) < 0.2 and 0.5 < result.v_std[500] < 1.1
    limited = ulmda.assimilate(obs, "pointwise", max_gap=3)
    assert np.flatnonzero(limited.v.isnull()).tolist() == list(range(300, 700))
    assert ulmda.forecast(obs[:400], 1, "pointwise", max_gap=3).v.isnull().all()


def test_absent_rows_come_back_on_a_regular_axis(wave):
    obs, truth = wave(time=pd.date_range("2020", periods=120, freq="h"))
    result = ulmda.assimilate(obs.drop_isel(time=[10, 11, 50]), "pointwise", times="1h")
    assert np.flatnonzero(result.v_filled).tolist() == [10, 11, 50]
    assert result.sizes["time"] == 120 and abs(result.v - truth).max() < 0.25
    between = ulmda.assimilate(obs, "pointwise", times=["2020-01-02T00:30"])
    assert abs(between.v.item() - np.sin(24.5 / 8)) < 0.15


def test_each_observation_may_have_its_own_error(wave):
    obs, truth = wave(300, noise=1)
    errors = xr.where(obs.time % 2, 3.0, 0.02)
    noisy = (truth + errors * (obs - truth)).rename("v")
    by_name = ulmda.assimilate(xr.Dataset({"v": noisy, "e": errors}), "pointwise", noise_std="e")
    assert abs(by_name.v - truth).max() < 0.15 and "e_std" not in by_name
    xr.testing.assert_allclose(ulmda.assimilate(noisy, "pointwise", noise_std=errors).v, by_name.v)


@pytest.mark.parametrize("method", ["pointwise", "spacetime"])
def test_times_between_steps_are_as_good_as_the_steps(wave, method):
    obs, truth = wave(241, y=8, x=9)
    result = ulmda.assimilate(obs[::4].drop_isel(time=[20, 21]), method, times=1)
    errors = (result.v - truth).drop_isel(time=range(77, 88))
    assert errors[2::4].std() < 1.2 * errors[::4].std() < 0.1
    assert (abs(result.v - truth) < 1.96 * result.v_std).mean() > 0.88
