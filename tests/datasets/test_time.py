import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ulmda
from ulmda.datasets.series import Series


def record(stamps, **attrs):
    values = np.sin(np.arange(len(stamps)))
    return xr.Dataset({"v": ("time", values)}, {"time": ("time", stamps, attrs)})


def future(dataset, steps=3, **options):
    return ulmda.forecast(dataset, steps, method="persistence", **options)


@pytest.mark.parametrize(
    ("stamps", "attrs", "expected"),
    [
        ([0, 1, 2], {"units": "months since 1958-1-1"}, [3, 4, 5]),
        ([0, 6, 12], {}, [18, 24, 30]),
        ([15, 45, 75], {"units": "days since 2000-1-1", "calendar": "360_day"}, [105, 135, 165]),
        ([0, 31, 59], {"units": "days since 0000-01-01", "calendar": "noleap"}, [90, 120, 151]),
        ([0, 31, 60], {"units": "days since 0000-01-01"}, [91, 121, 152]),
        ([15.5, 45, 74.5], {"units": "days since 2001-1-1"}, [105, 135.5, 166]),
        ([0, 30, 60, 90], {"units": "days since 2001-1-1"}, [120, 150, 180]),
        ([0, 366, 731], {"units": "days since 2000-1-1"}, [1096, 1461, 1827]),
        (
            [19791031, 19791130, 19791231],
            {"units": "day as %Y%m%d.%f"},
            [19800131, 19800229, 19800331],
        ),
        (
            [19991231.0, 19991231.25, 19991231.5],
            {"units": "day as %Y%m%d.%f"},
            [19991231.75, 20000101, 20000101.25],
        ),
        ([199910, 199911, 199912], {"units": "month as %Y%m.%f"}, [200001, 200002, 200003]),
        (np.array([32000, 32300, 32600], "i2"), {}, [32900, 33200, 33500]),
    ],
)
def test_future_times_keep_the_files_units_and_calendar(stamps, attrs, expected):
    time = future(record(stamps, **attrs)).time
    np.testing.assert_allclose(time, expected, rtol=1e-12)
    assert time.attrs == attrs


@pytest.mark.parametrize("frequency", ["MS", "ME", "YS", "QS", "6h", "D"])
@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian"])
def test_decoded_times_carry_on(frequency, calendar):
    dates = xr.date_range("1999-01-01", periods=17, freq=frequency, calendar=calendar)
    assert list(future(record(dates[:14])).indexes["time"]) == list(dates[14:])


def test_monthly_bounds_follow():
    edges = np.array([0.0, 31, 59, 90, 120, 151])
    bounds = np.stack([edges[:-1], edges[1:]], 1)
    dataset = record(bounds[:3].mean(1), units="days since 2001-01-01", bounds="bounds")
    result = future(dataset.assign(bounds=(("time", "two"), bounds[:3])), 2)
    np.testing.assert_allclose(result.bounds, bounds[3:])
    np.testing.assert_allclose(result.time, bounds[3:].mean(1))


def test_months_are_even_steps_and_know_the_year():
    request = ulmda.api.request.Request(
        record(pd.date_range("2000", periods=30, freq="ME")), "auto", None, None, {}
    )
    assert request.cadence.steps(request.series.numbers).tolist() == list(range(30))
    assert request.cadence.cycles == (12,)


def test_wrf_text_gives_the_times_and_latitude_is_no_data():
    texts = np.array([f"2011-12-15_0{hour}:00:00" for hour in (0, 1, 4)], "S")
    dataset = xr.Dataset(
        {
            "Times": ("Time", texts),
            "T2": (("Time", "x"), np.arange(6.0).reshape(3, 2), {"units": "K"}),
            "XLAT": (("Time", "x"), [[1.5, 2.5]] * 3, {"units": "degree_north"}),
        }
    )
    assert np.diff(Series(dataset).numbers).tolist() == [3600, 10800]
    result = future(dataset, 1)
    assert result.Times.values.tolist() == [b"2011-12-15_05:00:00"]
    assert result.XLAT.values.tolist() == [[1.5, 2.5]] and "XLAT_std" not in result


@pytest.mark.parametrize("wild", [np.nan, -712224.4, 0.0, 9.969209968386869e36, 1e9])
def test_wild_stamps_are_left_out_and_counted(wild):
    stamps = 22000 + np.arange(40.0)
    stamps[[7, 20]] = wild
    result = ulmda.assimilate(record(stamps, units="days since 1950-01-01"), "persistence")
    assert result.time.values.tolist() == np.delete(stamps, [7, 20]).tolist()
    assert "left out: 2" in result.attrs["ulmda_notes"]


def test_a_late_reading_in_sequence_is_not_wild():
    assert len(Series(record([*range(1, 41), 3000])).numbers) == 41


def test_unsorted_times_give_the_sorted_result(wave):
    obs, _ = wave(x=2)
    shuffled = obs.isel(time=np.random.default_rng(0).permutation(120)).transpose()
    xr.testing.assert_allclose(
        ulmda.assimilate(shuffled, "pointwise"), ulmda.assimilate(obs, "pointwise").transpose()
    )


@pytest.mark.parametrize("chunks", [None, 2])
def test_repeated_times_are_repeated_observations(chunks):
    dataset = xr.Dataset({"v": ("time", [1.0, 2, 4, np.nan, 9, 5])}, {"time": [0, 1, 1, 1, 1, 2]})
    field = Series(dataset.chunk(chunks) if chunks else dataset).field("v")
    assert np.asarray(field.values).tolist() == [1, 5, 5]
    assert np.asarray(field.weights).tolist() == [1, 3, 1]


def test_ambiguous_or_absent_time_names_the_option():
    dataset = xr.Dataset({"v": (("year", "month"), np.random.default_rng(0).random((5, 4)))})
    for broken in (dataset, dataset.rename(year="a", month="b")):
        with pytest.raises(ulmda.InputError, match="--time-dim"):
            Series(broken)
    assert len(Series(dataset, "year").numbers) == 5


def test_chosen_times_may_be_text_in_any_calendar():
    dates = xr.date_range("2000-02-25", periods=5, calendar="360_day")
    result = ulmda.forecast(record(dates), times=["2000-02-30T12:00"], method="persistence")
    assert result.time.item() == cftime.Datetime360Day(2000, 2, 30, 12)
