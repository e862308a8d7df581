"""Small datasets in the forms that providers write."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ulmda
from ulmda.datasets.reading import open_files
from ulmda.datasets.series import Series

DAYS = {"units": "days since 2000-01-01"}
SWING = np.sin(np.arange(40) / 3)
UNSIGNED = {"_Unsigned": "true", "scale_factor": 0.5}


def table(**columns):
    """Variables along time, each given as its values and attributes."""
    return xr.Dataset({name: ("time", *column) for name, column in columns.items()})


def gaps(dataset, name="v"):
    return np.flatnonzero(np.isnan(np.asarray(Series(dataset).field(name).values))).tolist()


def joined(folder, *parts):
    for index, part in enumerate(parts):
        part.to_netcdf(folder / str(index))
    return open_files([folder / str(index) for index in range(len(parts))])


@pytest.mark.parametrize(
    ("name", "values", "attrs", "measured"),
    [
        ("down_long", SWING, {"units": "W m-2"}, True),
        ("rain", SWING, {"units": "mm since 9 am"}, True),
        ("rain", np.rint(SWING + 1), {}, True),
        ("sst", SWING, {"axis": "TYX"}, True),
        ("wind_direction", SWING, {"units": "degrees_north"}, True),
        ("ice", SWING, {"flag_values": [251, 252], "valid_range": [-1, 100]}, True),
        ("pressure", SWING, {"standard_name": "sea_water_pressure"}, True),
        ("pressure", SWING, {"standard_name": "sea_water_pressure standard_error"}, False),
        ("ptype", np.rint(SWING + 1), {"units": "code table (4.201)"}, False),
        ("hour", np.arange(40), {"units": "h"}, False),
        ("nsteph", np.arange(40), {"long_name": "current timestep"}, False),
    ],
)
def test_measurements_are_told_from_labels(name, values, attrs, measured):
    dataset = table(v=(SWING, {"ancillary_variables": "pressure"}), **{name: (values, attrs)})
    assert (name in Series(dataset).measured()) == measured


@pytest.mark.parametrize("decode_coords", [True, "all"])
def test_sea_level_is_measured_though_the_levels_depend_on_it(decode_coords):
    dataset = xr.Dataset(
        {"zeta": (("time", "y", "x"), SWING.reshape(10, 2, 2))},
        {"s": ("s", [-0.5], {"formula_terms": "s: s eta: zeta"})},
    )
    assert Series(xr.decode_cf(dataset, decode_coords=decode_coords)).measured() == ["zeta"]


@pytest.mark.parametrize(
    ("name", "attrs", "low"),
    [
        ("strain", {}, -np.inf),
        ("u", {"long_name": "zonal wind speed"}, -np.inf),
        ("spi", {"long_name": "Standardized Precipitation Index"}, -np.inf),
        ("td", {"long_name": "dew point from the humidity probe"}, -np.inf),
        ("rh2m", {}, 0),
    ],
)
def test_only_a_positive_quantity_is_bounded(name, attrs, low):
    field = Series(table(**{name: (SWING + 0.7, attrs)})).field(name)
    assert field.traits.meaning.bounds[0] == low


def test_rain_piles_up_on_zeros_that_rounding_has_scattered():
    rain = SWING.clip(0) + 1e-12 * np.cos(np.arange(40))
    assert Series(table(pr=(rain,))).field("pr").traits.meaning.piled


@pytest.mark.parametrize(
    ("name", "units", "swing", "circle"),
    [
        ("WindDir", "Deg.", 180 + 20 * SWING, (0, 360)),
        ("theta", "degrees", 20 * SWING % 360, (0, 360)),
        ("wd10", "deg", 170 * SWING, (-180, 360)),
        ("zenith", "degrees", 45 + 20 * SWING, None),
    ],
)
def test_directions_are_found(name, units, swing, circle):
    field = Series(table(**{name: (swing, {"units": units})})).field(name)
    assert field.traits.meaning.circle == circle


@pytest.mark.parametrize(
    ("stored", "attrs", "bad"),
    [
        ([1.5, -99, 2, 999.9, -999], {}, [1, 3, 4]),
        ([1.5, 99, 2, 0], {}, []),
        (np.array([33000, 65535, 33001], "u2").view("i2"), UNSIGNED, [1]),
        (np.array([5, 251, 7], "u1"), {"scale_factor": 0.01, "flag_values": [251]}, [1]),
        (np.array([50, 900, 990, 1200], "i2"), {"scale_factor": 0.1, "valid_max": 100}, [3]),
        (np.array([50, 90, 99, 1200], "i2"), {"scale_factor": 0.1, "valid_max": 100}, [3]),
    ],
)
def test_marks_and_ranges_in_every_storage(stored, attrs, bad):
    assert gaps(table(v=(stored, attrs))) == bad


def test_a_packed_range_gives_exact_bounds_and_the_result_is_valid_input():
    attrs = {"scale_factor": 0.01, "valid_range": np.array([0, 100], "u1"), "flag_values": [251]}
    result = ulmda.assimilate(table(v=(np.array([0, 100, 251, 100], "u1"), attrs)), "pointwise")
    assert result.v.attrs["ulmda_bounds"].tolist() == [0, 1]
    assert result.v_filled.values.tolist() == [0, 0, 1, 0] and "flag_values" not in result.v.attrs


@pytest.mark.parametrize("chunks", [None, 2])
@pytest.mark.parametrize(
    ("flags", "attrs"),
    [
        (np.array(["1", "4", " "], "S1"), {"conventions": "Argo reference table 2"}),
        (["G", "B", "G"], {"flag_values": "G B", "flag_meanings": "good bad"}),
        ([1, 4, 1], {"flag_values": "1, 4", "flag_meanings": "good data, bad data"}),
        ([1, 2, 0], {"flag_masks": [1, 2], "flag_meanings": "spike_test_passed spike_test_failed"}),
    ],
)
def test_flags_as_text_and_in_loose_lists(flags, attrs, chunks):
    dataset = table(v=([1.5, 2, 3],), V_QC=(flags, attrs))
    assert gaps(dataset.chunk(chunks) if chunks else dataset) == [1]


def test_the_quality_of_sea_temperature_says_nothing_of_ice():
    levels = {"flag_values": [0, 5], "flag_meanings": "no_data best_quality"}
    dataset = table(sst=([1.5, 2],), ice=([0.5, 0],), quality_level=([0, 5], levels))
    assert gaps(dataset, "sst") == [0] and gaps(dataset, "ice") == []


@pytest.mark.parametrize(
    ("stamps", "attrs"),
    [
        (np.arange(40), DAYS | {"valid_max": 30}),
        (np.r_[0, 5000:5039], {"units": "days since 1987-03-04"}),
        (np.r_[1:36, 10**6 : 10**6 + 5], {"units": "seconds since 1987-03-04"}),
    ],
)
def test_good_stamps_are_kept(stamps, attrs):
    assert len(Series(table(v=(SWING,), time=(stamps, attrs))).numbers) == 40


def test_an_unset_clock_is_wild_in_decoded_times_too():
    dataset = table(v=(SWING,), time=(np.r_[0, 15000:15039], {"units": "days since 1970-01-01"}))
    assert len(Series(xr.decode_cf(dataset)).numbers) == 39


@pytest.mark.parametrize("origin", ["2020", "2020-01", "20200101", "2020/01/01 06:00 +06:00"])
def test_origins_in_every_spelling(origin):
    clock = Series(table(v=([1.5],), time=([0], {"units": f"days since {origin}"}))).clock
    assert clock.read("2020-01-03").tolist() == [2]


def test_time_zones_become_utc():
    local = pd.date_range("2020-01-01T02", periods=40, freq="h", tz="Etc/GMT-2")
    for stamps in (local, [stamp.isoformat() for stamp in local]):
        series = Series(table(v=(SWING,)).assign_coords(time=stamps))
        assert series.clock.read("2020-01-01T00:00") == series.numbers[0]


@pytest.mark.parametrize("frequency", ["QS-DEC", "YS"])
def test_the_middles_of_seasons_and_years_carry_on(frequency):
    edges = pd.date_range("2000", periods=18, freq=frequency).values
    middles = edges[:-1] + np.diff(edges) / 2
    result = ulmda.forecast(table(v=(SWING[:9],), time=(middles[:9],)), 8, "persistence")
    np.testing.assert_array_equal(result.time, middles[9:])


def test_float32_stamps_give_the_true_step():
    stamps = (44000 + np.arange(40) / 24).astype("f4")
    result = ulmda.forecast(table(v=(SWING,), time=(stamps, DAYS)), 24, "persistence")
    assert result.time[-1] - stamps[-1] == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("decode", [False, True])
def test_every_time_and_its_bounds_move_on(decode, tmp_path):
    days = np.arange(40.0)
    dataset = xr.Dataset(
        {"v": ("step", SWING), "edges": (("step", "two"), np.c_[days - 1, days])},
        {
            "step": ("step", 24 * days, {"units": "hours"}),
            "valid_time": ("step", days, DAYS),
            "centre": ("step", days - 0.5, DAYS | {"bounds": "edges"}),
            "issued": ("step", 0 * days, DAYS | {"standard_name": "forecast_reference_time"}),
            "expver": ("step", ["0001"] * 40),
        },
    )
    dataset = xr.decode_cf(dataset, decode_timedelta=True).chunk() if decode else dataset
    ulmda.forecast(dataset, 1, "persistence").to_netcdf(tmp_path / "ahead.nc")
    result = open_files(tmp_path / "ahead.nc")
    expected = {"step": 960, "valid_time": 40, "centre": 39.5, "issued": 0, "expver": "0001"}
    assert {name: result[name].item() for name in expected} == expected
    assert result.edges.values.tolist() == [[39, 40]]


@pytest.mark.parametrize("time_dim", [None, "obs"])
@pytest.mark.parametrize("dims", [("station", "obs"), ("obs", "station")])
def test_padded_stations_are_never_blended(dims, time_dim):
    times = np.array([[0, 1, 2], [0.5, 1.5, np.nan]])
    dataset = xr.Dataset(
        {
            "v": (("station", "obs"), [[1.5, np.nan, 1.5], [7.5, 7.5, np.nan]]),
            "time": (("station", "obs"), times, DAYS),
            "name": ("station", ["1234-56", "b"], {"cf_role": "timeseries_id"}),
            "deployed": ("station", [-3, -9], DAYS),
        }
    )
    dataset.v.encoding["coordinates"] = "time name"
    result = ulmda.assimilate(dataset.transpose(*dims), "pointwise", time_dim=time_dim)
    assert result.v_std.encoding["coordinates"] == "time name"
    expected = [[1.5, 1.5, 1.5], [7.5, 7.5, np.nan]]
    np.testing.assert_allclose(result.v.transpose("station", "obs"), expected)


def test_joined_times_outgrow_the_first_files_type(tmp_path):
    days = table(v=([1.5, 2],), time=([0, 1], DAYS))
    hours = table(v=([3.5, 4],), time=([48, 60], {"units": "hours since 2000-01-01"}))
    ulmda.assimilate(joined(tmp_path, days, hours), "pointwise").to_netcdf(tmp_path / "out")
    assert open_files(tmp_path / "out").time.values.tolist() == [0, 1, 2, 2.5]


def test_the_order_of_files_loses_no_stamps(tmp_path):
    late = table(v=(SWING,), time=(1000 + np.arange(40), DAYS))
    early = table(v=([1.5, 2],), time=([5, 6], DAYS))
    assert len(Series(joined(tmp_path, late, early)).numbers) == 42


def test_snapshots_of_one_forecast_join_by_their_valid_time(tmp_path):
    issued = ((), 0, DAYS | {"standard_name": "forecast_reference_time"})
    parts = [
        xr.Dataset({"v": ("x", [day, 1.5])}, {"time": issued, "valid_time": ((), day, DAYS)})
        for day in range(3)
    ]
    assert Series(joined(tmp_path, *parts)).numbers.tolist() == [0, 1, 2]


def test_files_from_other_places_are_refused_or_noted(tmp_path):
    part = table(v=([1.5, 2],), time=([0, 1], DAYS))
    with pytest.raises(ulmda.InputError, match="lat coordinates differ"):
        joined(tmp_path, *(part.assign(lat=("station", lats)) for lats in ([1, 2], [2, 1])))
    result = ulmda.assimilate(joined(tmp_path, part.assign(lat=1), part.assign(lat=2)), "pointwise")
    assert "differ in lat" in result.attrs["ulmda_notes"]
