import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import ulmda
from ulmda.methods import METHODS, method_class
from ulmda.models import Lorenz96

START, END = 80, 100


def feed():
    model, rng = Lorenz96(size=8, dt=0.05), np.random.default_rng(0)
    states = [rng.normal(2, 3, 8)]
    for _ in range(END + 99):
        states.append(model.step(states[-1]))
    values = np.array(states[100:]) + rng.normal(size=(END, 8))
    values[rng.random(values.shape) < 0.1] = np.nan
    return xr.DataArray(values, {"time": 0.05 * np.arange(END)}, ("time", "x"), name="v")


def options(method):
    return (
        {"model": Lorenz96(size=8, dt=0.05), "members": 12}
        if method_class(method).uses_model
        else {}
    )


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=2)
@given(changed=st.integers(START + 1, END - 1))
def test_later_observations_change_no_earlier_hindcast(method, changed):
    obs, altered = feed(), feed()
    altered[changed:] = (altered[changed:] * 1.2).clip(0)
    first, second = (
        ulmda.hindcast(o, [0, 1, 4], START, method, **options(method)) for o in (obs, altered)
    )
    origin = xr.DataArray(np.arange(END), dims="time") - first.lead
    xr.testing.assert_equal(first.where(origin < changed), second.where(origin < changed))
    assert (first.v.notnull() == (origin >= START)).all()
    assert method == "climatology" or not first.equals(second)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=2)
@given(cuts=st.sets(st.integers(START + 1, END - 3), min_size=1, max_size=3))
def test_a_live_feed_equals_the_hindcast_however_it_is_cut(tmp_path_factory, method, cuts):
    obs, path = feed(), tmp_path_factory.mktemp("feed") / "state.nc"
    past = ulmda.hindcast(obs, [0, 1, 2], START, method, **options(method))
    ulmda.Online.fit(obs[:START], method, steps=2, **options(method)).save(path)
    for first, stop in zip([START, *sorted(cuts)], sorted(cuts)):
        online = ulmda.Online.load(path)
        result = online.update(obs[first:stop])
        online.save(path)
        for lead, name, got in [
            (0, "v", result.v_filtered),
            (1, "v", result.v[0]),
            (2, "v_std", result.v_std[1]),
        ]:
            np.testing.assert_allclose(
                got, past[name].sel(lead=lead)[stop - 1 + lead], rtol=1e-6, atol=1e-8
            )


def test_a_feed_skips_what_it_has_and_refuses_another_grid(wave):
    obs = wave(x=3, time=pd.date_range("2000", periods=120, freq="MS"))[0].assign_coords(
        x=[1, 2, 3]
    )
    online = ulmda.Online.fit(obs[:100], "pointwise", steps=2)
    first = online.update(obs[100])
    assert list(first.indexes["time"]) == list(obs.indexes["time"][101:103])
    xr.testing.assert_equal(online.update(obs[90:101]), first)
    with pytest.raises(ulmda.InputError, match="another grid"):
        online.update(obs[101:].assign_coords(x=[1, 2, 4]))
    xr.testing.assert_equal(online.update(obs[100]), first)


def test_a_newer_or_foreign_state_is_refused(wave, tmp_path):
    path = tmp_path / "state.nc"
    ulmda.Online.fit(wave()[0], "persistence").save(path)
    with netCDF4.Dataset(path, "a") as file:
        file.ulmda_state_version = 99
    with pytest.raises(ulmda.InputError, match="newer"):
        ulmda.Online.load(path)
    wave()[0].to_netcdf(path)
    with pytest.raises(ulmda.InputError, match="state of a live feed"):
        ulmda.Online.load(path)


def test_origins_can_be_thinned(wave):
    obs = wave(20, noise=0)[0]
    result = ulmda.hindcast(obs, [0, 2], 10, "persistence", origin_every=4).v
    assert np.flatnonzero(result.sel(lead=2).notnull()).tolist() == [12, 16]
    assert result.sel(lead=2)[16] == obs[14] and result.sel(lead=0).count() == 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda obs: ulmda.forecast(obs, 0), "at least 1"),
        (lambda obs: ulmda.forecast(obs, 10**12), "GB"),
        (lambda obs: ulmda.forecast(obs, times=[3]), "after the last"),
        (lambda obs: ulmda.hindcast(obs, [1], 500), "in 120 times"),
        (lambda obs: ulmda.assimilate(obs, times="6h"), "no unit"),
        (lambda obs: ulmda.assimilate(obs, lenght=3), "use length"),
        (lambda obs: ulmda.assimilate(obs.values), "xarray"),
    ],
)
def test_bad_requests_name_their_cause(wave, call, message):
    with pytest.raises(ulmda.InputError, match=message):
        call(wave()[0])
