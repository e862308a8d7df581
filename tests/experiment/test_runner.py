import io

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from rich.console import Console

import ulmda
from ulmda.experiment.tables import over_seeds, print_scores
from ulmda.experiment.twin import simulate
from ulmda.models import Lorenz96

LABEL = "=[red]$\\x$"
CONFIG = {
    "model": {"name": "lorenz96", "size": 8, "dt": 0.05},
    "steps": {"spin_up": 100, "train": 80, "test": 40},
    "leads": [1, 3],
    "origin_every": 4,
    "methods": {"persistence": "persistence"},
}
ETKF = {"method": "etkf", "members": 12, "inflation": 1.05, "lag": 4}


class Broken:
    shape, dims, periodic, dt = (8,), ("x",), (True,), 0.05

    def step(self, states):
        raise KeyError("no forcing")


def row(table, method, stage, lead=0):
    (found,) = table.query("method == @method and stage == @stage and lead == @lead").itertuples()
    return found


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    methods = {"broken": ETKF | {"model": Broken()}, LABEL: "persistence", "etkf": ETKF}
    extra = {"methods": methods, "sweep": {"observations.noise_std": [1.0, 0.5]}, "repeats": 2}
    return folder, ulmda.run(CONFIG | extra, folder)


def test_forecasts_are_scored_from_every_fourth_test_origin(finished):
    first = finished[1].query("seed == 0 and `observations.noise_std` == 1")
    twin = simulate(CONFIG)
    errors = twin.obs.values[80:-3:4] - twin.truth.values[83::4]
    found = row(first, LABEL, "forecast", 3)
    assert found.rmsd == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert (found.count, found.missing, found.status) == (errors.size, 0, "ok")
    assert row(first, "etkf", "smoothed").rmsd < row(first, "etkf", "filtered").rmsd < 0.5


def test_a_failing_method_is_reported_and_stops_no_other(finished):
    scores = pd.read_csv(finished[0] / "scores.csv")
    broken = scores["method"] == "broken"
    assert (scores["status"] == np.where(broken, "failed", "ok")).all()
    assert scores["notes"][broken].str.contains("no forcing").all()
    assert (scores["rmsd"].isna() == broken).all()


def test_labels_stay_text(finished):
    assert f"'{LABEL}" in set(pd.read_csv(finished[0] / "scores.csv")["method"])
    console = Console(file=io.StringIO(), width=40)
    print_scores(finished[1], console)
    shown = console.file.getvalue()
    assert LABEL in shown and "failed 2/2" in shown and "…" not in shown


def test_the_folder_holds_estimates_and_figures(finished):
    folder, table = finished
    results = xr.load_dataset(folder / "results.nc")
    error = results.filtered.sel(label="etkf") - results.truth
    assert np.sqrt((error**2).mean()) == pytest.approx(
        row(table[:12], "etkf", "filtered").rmsd, 1e-5
    )
    np.testing.assert_allclose(results.forecast.sel(label=LABEL, lead=1), results.obs[::4], 1e-6)
    figures = {"fields", "point", "error_time", "error_lead", "error_sweep", "cost"}
    assert {path.stem for path in folder.glob("*.png")} == figures


def test_the_resolved_config_gives_the_same_scores_on_one_worker(finished):
    folder, table = finished
    with dask.config.set(scheduler="synchronous"):
        again = ulmda.run(folder / "config.yaml", overrides={"methods.broken": None})
    np.testing.assert_array_equal(again["rmsd"], table.query("method != 'broken'")["rmsd"])


def test_the_summary_is_over_seeds(finished):
    chosen = "method == 'etkf' and stage == 'filtered' and `observations.noise_std` == 0.5"
    (summary,) = over_seeds(finished[1]).query(chosen).itertuples()
    rmsd = finished[1].query(chosen)["rmsd"]
    assert (summary.rmsd, summary.rmsd_std) == pytest.approx((rmsd.mean(), rmsd.std()))
    assert summary.rmsd_std > 0


def test_a_users_config_is_never_replaced(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(ulmda.InputError, match="would be replaced"):
        ulmda.run(CONFIG, tmp_path)


def test_points_without_an_estimate_are_counted():
    overrides = {"observations.points": {"every": 2}, "methods.etkf": ETKF, "stages": "filtered"}
    table = ulmda.run(CONFIG, overrides=overrides)
    assert table[["missing", "status"]].values.tolist() == [[160, "incomplete"], [0, "ok"]]
    assert table["rmsd_observed"][1] < table["rmsd"][1]


def test_a_filter_with_the_hidden_scale_beats_one_without():
    truth = {"name": "lorenz96-two-scale", "size": 8, "fast": 10, "coupling": 2}
    methods = {"true": ETKF | {"members": 40}, "wrong": ETKF | {"model": Lorenz96(8, 10, 0.05)}}
    table = ulmda.run(CONFIG | {"model": truth, "methods": methods, "stages": "filtered"})
    assert table["rmsd"][0] < min(0.6, table["rmsd"][1])


def test_a_file_with_a_truth_scores_as_its_twin(tmp_path):
    simulate(CONFIG).transpose("x", "time").to_netcdf(tmp_path / "twin.nc")
    overrides = {"observations": {"file": str(tmp_path / "twin.nc"), "noise_std": 1}}
    np.testing.assert_allclose(
        ulmda.run(CONFIG, None, overrides)["rmsd"], ulmda.run(CONFIG)["rmsd"]
    )


def test_a_file_without_a_truth_is_scored_on_values_that_no_method_saw(tmp_path):
    noise = np.random.default_rng(0).normal(size=(300, 20))
    xr.Dataset({"level": (("time", "station"), noise)}).to_netcdf(tmp_path / "noise.nc")
    config = {"observations": {"file": str(tmp_path / "noise.nc")}, "methods": CONFIG["methods"]}
    table = ulmda.run(config, tmp_path)
    np.testing.assert_allclose(table["rmsd"], np.sqrt(2), rtol=0.15)
    assert 150 < table["count"][0] < 250 and table["count"][2] == 99 * 20
    results = xr.load_dataset(tmp_path / "results.nc")
    assert (results.obs.isnull() == results.withheld.notnull()).all()


def test_a_truth_that_blows_up_costs_only_its_own_case():
    table = ulmda.run(CONFIG | {"sweep": {"model.forcing": [8, 1000]}, "stages": "filtered"})
    assert table["status"].tolist() == ["ok", "failed"]
    assert "blew up" in table["notes"][1]
