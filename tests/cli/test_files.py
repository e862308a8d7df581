from pathlib import Path

import dask.array as da
import netCDF4
import numpy as np
import pytest
import xarray as xr

import ulmda
from ulmda.datasets.writing import write


@pytest.fixture
def packed(wave, tmp_path):
    obs = wave(y=2, x=3, attrs={"units": "m", "grid_mapping": "crs"})[0]
    obs[5] = np.nan
    dataset = obs.to_dataset().assign(crs=((), 0, {"grid_mapping_name": "latitude_longitude"}))
    dataset.time.attrs = {"units": "months since 1958-1-1"}
    encoding = {"v": {"dtype": "i2", "scale_factor": 1e-3, "_FillValue": -32767}}
    dataset.assign_attrs(history="made").to_netcdf(
        tmp_path / "in.nc", format="NETCDF3_CLASSIC", encoding=encoding
    )
    return tmp_path / "in.nc"


def test_an_analysis_is_written_as_floats_with_its_labels(command, packed):
    error, printed = command("assimilate", "in.nc", "-o", "out.nc", "--method", "pointwise")
    assert error is None and "714 used, 0 rejected, 6 filled" in printed and "noise 0." in printed
    with netCDF4.Dataset("out.nc") as file:
        assert file["v"].dtype.kind == "f" and "scale_factor" not in file["v"].ncattrs()
        assert file["v_std"].grid_mapping == "crs" and "crs" in file.variables
        assert file["time"].units == "months since 1958-1-1"
        assert file.history.endswith("ulmda assimilate in.nc -o out.nc --method pointwise\nmade")
    assert command("assimilate", "out.nc", "-o", "again.nc", "--method", "pointwise")[0] is None
    assert sorted(path.name for path in Path().iterdir()) == ["again.nc", "in.nc", "out.nc"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.nc -o out.nc", "does not exist"),
        ("empty.nc -o out.nc", "empty"),
        ("cut.nc -o out.nc", "truncated"),
        ("text.nc -o out.nc", "not a NetCDF"),
        ("still.nc -o out.nc", "no time dimension"),
        ("groups.nc -o out.nc", "--group: north"),
        ("groups.nc -o out.nc --group south", "no group 'south'"),
        ("in.nc -o out.nc --var w", "no numeric variable 'w'"),
        ("in.nc -o ./in.nc --overwrite", "also an input"),
        ("in.nc -o text.nc", "--overwrite"),
        ("in.nc -o nowhere/out.nc", "does not exist"),
        ("in.nc -o out.nc --set length=-1", "greater than 0"),
        ("in.nc -o out.nc --set length", "KEY=VALUE"),
        ("in.nc -o out.nc --method magic", "unknown method"),
        ("in.nc -o out.nc --step soon", "not a positive time"),
        ("in.nc -o out.nc --memory much", "size such as"),
    ],
)
def test_bad_input_gets_one_line(command, packed, arguments, cause):
    Path("empty.nc").touch()
    Path("cut.nc").write_bytes(packed.read_bytes()[:-8])
    Path("text.nc").write_text("time,v\n0,1\n")
    xr.Dataset({"v": ("x", [1.0, 2])}).to_netcdf("still.nc")
    xr.Dataset({"v": ("years", [1.0, 2])}).to_netcdf("groups.nc", group="north")
    error, _ = command("assimilate", *arguments.split())
    assert cause in error and "\n" not in error and not Path("out.nc").exists()


def test_a_group_inherits_its_time(command):
    xr.Dataset(coords={"time": [3, 5, 9]}).to_netcdf("in.nc")
    xr.Dataset({"v": ("time", [2.5, 2.5, 2.5])}).to_netcdf("in.nc", "a", group="north")
    assert command("assimilate", "in.nc", "-o", "out.nc", "--group", "north")[0] is None
    assert xr.load_dataset("out.nc").v.to_series().to_dict() == {3: 2.5, 5: 2.5, 9: 2.5}


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
@pytest.mark.parametrize("job", [["assimilate"], ["forecast", "--steps", 2]])
def test_streaming_gives_the_same_file(command, wave, job, output):
    obs = wave(200, y=40, x=40)[0].astype("f4")
    obs[3, 4] = np.nan
    obs.to_dataset().to_netcdf("in.nc", encoding={"v": {"zlib": True, "chunksizes": (1, 40, 40)}})
    arguments = [*job, "in.nc", "--method", "pointwise", "-o"]
    _, whole = command(*arguments, "whole.nc")
    _, streamed = command(*arguments, output, "--memory", "8MB")
    assert whole.splitlines()[:-1] == streamed.splitlines()[:-1] != []
    xr.testing.assert_allclose(xr.load_dataset(output), xr.load_dataset("whole.nc"))
    assert command("assimilate", output, "-o", "again.nc", "--method", "persistence")[0] is None


def test_an_interrupted_write_harms_nothing(tmp_path):
    def interrupt(block):
        raise KeyboardInterrupt

    (tmp_path / "out.nc").write_text("earlier")
    broken = xr.Dataset({"v": ("x", da.ones(4, chunks=2).map_blocks(interrupt, meta=np.empty(0)))})
    with pytest.raises(KeyboardInterrupt):
        write(broken, tmp_path / "out.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_scheduled_job_keeps_its_state(command, wave):
    obs = wave(x=2)[0]
    obs[:100].to_netcdf("old.nc")
    obs[100:].to_netcdf("new.nc")
    shared = ["--steps", 2, "--state", "state.nc", "--method", "pointwise", "-o"]
    for source, output in (("old.nc", "a.nc"), ("new.nc", "b.nc"), ("new.nc", "c.nc")):
        assert command("forecast", source, *shared, output)[0] is None
    expected = ulmda.Online.fit(obs[:100], "pointwise", steps=2).update(obs[100:])
    for output in ("b.nc", "c.nc"):
        xr.testing.assert_allclose(xr.load_dataset(output), expected)


def test_names_reach_the_terminal_as_text(command, wave):
    wave(attrs={"units": "[red]\x1b[2J"})[0].to_netcdf("in.nc")
    assert "[red]?[2J" in command("assimilate", "in.nc", "-o", "out.nc", "--method", "pointwise")[1]


def test_a_streamed_mesh_comes_back_in_its_order(command, wave):
    rng = np.random.default_rng(0)
    obs = wave(8, cell=3000)[0].assign_coords(
        {k: ("cell", rng.random(3000)) for k in ("lon", "lat")}
    )
    obs.to_netcdf("in.nc")
    command("assimilate", "in.nc", "-o", "out.nc", "--method", "pointwise", "--memory", "1MB")
    xr.testing.assert_allclose(xr.load_dataset("out.nc"), ulmda.assimilate(obs, "pointwise"))
