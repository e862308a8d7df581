import pandas as pd
import pytest
from typer.testing import CliRunner

from ulmda.cli import app

SHORT = ["--set", "steps={spin_up: 50, train: 200, test: 50}"]


def ulmda(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_simulate_score_and_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ulmda("simulate", "lorenz96", "-o", "twin.nc", "--set", "observations.noise_std=2", *SHORT)
    names, values = map(str.split, ulmda("score", "twin.nc", "--truth", "twin.nc").splitlines())
    assert float(values[names.index("rmsd")]) == pytest.approx(2, rel=0.03)
    ulmda("plot", "twin.nc", "--var", "obs", "-o", "twin.svg")
    assert "<svg" in (tmp_path / "twin.svg").read_text()


def test_run_prints_what_it_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "sakov2008" in ulmda("run", "--list")
    only = ["--set", "methods={last: persistence}", "--set", "stages=forecast"]
    shown = ulmda("run", "sakov2008", *only, *SHORT)
    scores = pd.read_csv("results/sakov2008/scores.csv")
    assert scores["lead"].tolist() == [1, 2, 5, 10]
    assert all(f"{rmsd:#.3g}" in shown for rmsd in scores["rmsd"])
