import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from ulmda import InputError
from ulmda.experiment.figures.overview import plot

ROWS, COLUMNS = np.indices((3, 4))
GEOMETRIES = {
    "grid": ({"lat": 3, "lon": 4}, {"lat": [0, 1, 2], "lon": [5, 6, 7, 8]}, QuadMesh),
    "curvilinear": (
        {"level": 2, "j": 3, "i": 4},
        {"lat": (("j", "i"), ROWS + COLUMNS / 3), "lon": (("j", "i"), (358 + COLUMNS) % 360)},
        QuadMesh,
    ),
    "stations": (
        {"s": 6},
        {"lat": ("s", range(6)), "lon": ("s", [3, 1, 4, 1, 5, 9])},
        PathCollection,
    ),
    "ring": ({"x": 6}, {}, AxesImage),
}


@pytest.fixture
def drawn(monkeypatch):
    """The figures that were saved."""
    figures = []

    def save(figure, path, **options):
        figures.append(figure)
        path.touch()

    monkeypatch.setattr(Figure, "savefig", save)
    return figures


def files(folder, sizes, coords, days=range(12), product="analysis"):
    def dataset(days):
        attrs = {"units": "days since 2000-02-25", "calendar": "360_day"}
        values = np.random.default_rng(0).normal(size=(len(days), *sizes.values()))
        variable = (("time", *sizes), values, {"units": "$\\x$"})
        return xr.Dataset({"v": variable}, {"time": ("time", list(days), attrs), **coords})

    dataset(range(12)).to_netcdf(folder / "obs.nc")
    result = dataset(days)
    result = result.assign(
        v=result.v.assign_attrs(ulmda_method="pointwise"), v_std=result.v * 0 + 2
    )
    result.attrs = {"ulmda_inputs": json.dumps(["/moved/obs.nc"]), "ulmda_product": product}
    result.to_netcdf(folder / "result.nc")
    return folder / "result.nc", result


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_each_geometry_gets_its_kind_of_map(tmp_path, drawn, geometry):
    sizes, coords, kind = GEOMETRIES[geometry]
    assert plot(files(tmp_path, sizes, coords)[0], tmp_path / "figure.png") == []
    maps = [axes for axes in drawn[0].axes if axes.get_title()]
    assert [axes.get_title()[:8] for axes in maps] == ["observed", "analysis", "standard"]
    (error,) = [*maps[2].collections, *maps[2].images]
    assert isinstance(error, kind) and (error.get_array() == 2).all()
    assert np.ptp(maps[2].get_xlim()) < 12


def test_a_forecast_fans_out_after_the_observations(tmp_path, drawn):
    path, result = files(tmp_path, {}, {}, range(12, 15), "forecast")
    plot(path, tmp_path / "figure.png")
    (axes,) = drawn[0].axes
    observed, forecast = axes.lines
    assert observed.get_xdata().max() < forecast.get_xdata().min()
    np.testing.assert_array_equal(forecast.get_ydata(), result.v)
    tops = [band.get_paths()[0].vertices[:, 1].max() for band in axes.collections]
    np.testing.assert_allclose(tops, result.v.max().item() + 2 * np.array([1.96, 1.2816, 0.6745]))


def test_lost_observations_are_a_note_unless_they_were_named(tmp_path):
    path, _ = files(tmp_path, {}, {})
    (tmp_path / "obs.nc").unlink()
    assert "without observations" in plot(path, tmp_path / "figure.png")[0]
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="does not exist"):
        plot(path, tmp_path / "figure.png", obs=[tmp_path / "obs.nc"])
    with pytest.raises(InputError, match="must end in"):
        plot(path, tmp_path / "figure.txt")
