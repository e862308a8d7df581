import netCDF4
import numpy as np
import pytest
import xarray as xr

import ulmda
from ulmda.datasets.reading import open_files
from ulmda.datasets.series import Series


def gaps(dataset, name="v"):
    return np.flatnonzero(np.isnan(Series(dataset).field(name).values)).tolist()


def series(values, **attrs):
    return xr.Dataset({"v": ("time", np.array(values, float), attrs)})


def test_packed_ranges_and_default_fills_are_gaps(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 5)
        packed, plain = (
            file.createVariable("v", "i2", "time"),
            file.createVariable("w", "f4", "time"),
        )
        packed[:4], plain[1:] = [10, 100, 101, -1], [1, 2, 3, 4]
        packed.setncatts(
            {"scale_factor": 0.1, "add_offset": 270.0, "valid_range": np.array([0, 100], "i2")}
        )
    dataset = open_files(tmp_path / "a.nc")
    assert gaps(dataset) == [2, 3, 4] and gaps(dataset, "w") == [0]
    assert gaps(xr.load_dataset(tmp_path / "a.nc", mask_and_scale=False)) == [2, 3, 4]


def test_a_range_that_rejects_everything_is_ignored():
    result = ulmda.assimilate(series([271, 272, 274], valid_range=[-90.0, 50.0]), "pointwise")
    assert result.v.min() > 270 and "valid_max" not in result.v.attrs
    assert "ignored" in result.v.attrs["ulmda_notes"]


def test_infinities_and_undeclared_fill_values_are_gaps():
    assert gaps(series([1, -9999, 2, np.inf, 3])) == [1, 3]
    assert gaps(series([-900, -999, -1100, -950])) == []


@pytest.mark.parametrize(
    ("name", "attrs", "bad"),
    [
        (
            "flags",
            {"flag_values": [0, 1, 2, 4], "flag_meanings": "none good probably_good bad_data"},
            [3],
        ),
        (
            "flags",
            {"flag_masks": [1, 2, 4], "flag_meanings": "calm sensor_failure no_failure"},
            [2],
        ),
        ("qc_v", {"bit_1_assessment": "Bad", "bit_2_assessment": "Indeterminate"}, [1]),
    ],
)
def test_flagged_values_are_gaps(name, attrs, bad):
    dataset = series([1.5, 2, 3, 4], ancillary_variables="flags").assign(
        {name: ("time", [0, 1, 2, 4], attrs)}
    )
    assert gaps(dataset) == bad
    assert Series(dataset).measured() == ["v"]


def test_classes_and_codes_pass_through(wave):
    dataset = wave()[0].to_dataset()
    dataset["SCL"] = ("time", np.tile([2.0, 4, 5, np.nan], 30))
    dataset["weather_code"] = ("time", np.arange(120), {"units": "1"})
    dataset["visibility"] = ("time", np.tile([400, 500], 60), {"units": "m"})
    result = ulmda.assimilate(dataset, "pointwise")
    assert result.attrs["ulmda_passed_through"] == "SCL weather_code" and "visibility_std" in result
    xr.testing.assert_identical(result.SCL, dataset.SCL)


def test_the_result_is_valid_input_and_keeps_a_namesake(wave):
    dataset = wave()[0].to_dataset().assign(v_std=lambda d: d.v**2)
    result = ulmda.assimilate(dataset, "pointwise", var="v")
    assert (result.v_std_input == dataset.v_std).all()
    assert set(ulmda.assimilate(result, "pointwise", var="v")) == set(result)


@pytest.mark.parametrize("layout", ["contiguous", "indexed"])
def test_ragged_stations_are_never_blended(layout):
    station = np.repeat([0, 1, 2], [20, 1, 15])
    time = np.concatenate([np.arange(20), [3], np.arange(15) * 2 + 0.5])
    order = np.arange(36) if layout == "contiguous" else np.argsort(time)
    values = np.where(np.arange(36) == 5, np.nan, 10.5 * station)
    dataset = xr.Dataset(
        {"v": ("obs", values[order], {"units": "K"}), "lat": ("station", [1.0, 2, 3])},
        {"time": ("obs", time[order], {"units": "days since 2000-01-01"})},
    )
    if layout == "contiguous":
        dataset["size"] = ("station", [20, 1, 15], {"sample_dimension": "obs"})
    else:
        dataset["index"] = ("obs", station[order], {"instance_dimension": "station"})
    result = ulmda.assimilate(dataset, "pointwise")
    np.testing.assert_allclose(result.v, 10.5 * station[order], atol=1e-6)
    assert result.v_filled.sum() == result.v.attrs["ulmda_filled"] == 1
    np.testing.assert_allclose(ulmda.forecast(dataset, 1, "persistence").v, [[0, 10.5, 21]])


def test_geometry_is_found(wave):
    obs = wave(3, y=4, x=12)[0]
    assert Series(obs.assign_coords(lon=("x", np.arange(12) * 30))).field("v").grid.periodic == (
        False,
        True,
    )
    assert Series(obs.assign_coords(lon=("x", np.arange(12) * 20))).field("v").grid.periodic == (
        False,
        False,
    )
    field = Series(obs.assign_coords(lon=("y", [0, 90, 0, 0]), lat=("y", [0, 0, 90, 1]))).field("v")
    assert field.dims == ("time", "x", "y")
    np.testing.assert_allclose(field.grid.positions[:3], np.eye(3), atol=1e-12)


def test_files_join_across_units_and_packing(tmp_path):
    for name, units, times, scale in (
        ("a", "days since 2000-01-01", [0, 1], 0.001),
        ("b", "hours since 2000-01-03", [0, 12], 1.0),
    ):
        part = xr.Dataset(
            {"v": ("time", np.array([1000, 2000]) * scale)},
            {"time": ("time", times, {"units": units})},
        )
        part.to_netcdf(
            tmp_path / name,
            encoding={"v": {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}},
        )
    joined = open_files([tmp_path / "a", tmp_path / "b"])
    assert joined.time.values.tolist() == [0, 1, 2, 2.5] and joined.v.values.tolist() == [
        1,
        2,
        1000,
        2000,
    ]


def test_snapshots_join_and_other_grids_do_not(tmp_path):
    for day, x in ((0, 1), (1, 1), (2, 7)):
        coords = {"time": ((), day, {"units": "days since 2000-01-01"}), "x": [0, x]}
        xr.Dataset({"v": ("x", [day, 5.0])}, coords).to_netcdf(tmp_path / str(day))
    assert open_files([tmp_path / "0", tmp_path / "1"]).v.values.tolist() == [[0, 5], [1, 5]]
    with pytest.raises(ulmda.InputError, match="x coordinates differ"):
        open_files([tmp_path / "0", tmp_path / "2"])
