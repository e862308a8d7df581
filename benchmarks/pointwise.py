"""Accuracy and speed of `pointwise`: python -m benchmarks.pointwise [FOLDER OF CASES]."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.signal import savgol_filter

import ulmda
from benchmarks.timing import report, seconds
from ulmda.models import Lorenz96

STEPS, POINTS = 1000, 10_000


def analyse(values: np.ndarray) -> xr.Dataset:
    dims = ("time", "y", "x")[: values.ndim]
    obs = xr.DataArray(values, dims=dims, coords={"time": np.arange(len(values))}, name="obs")
    return ulmda.assimilate(obs, method="pointwise")


def lorenz96(rng: np.random.Generator) -> np.ndarray:
    model = Lorenz96(size=POINTS, dt=0.01)
    state, states = rng.normal(2, 3, POINTS), []
    for _ in range(500 + STEPS):
        states.append(state := model.step(state))
    return np.array(states[500:])


def waves(rng: np.random.Generator) -> np.ndarray:
    """Every point has a period of its own, so every point has to be tuned."""
    periods = np.exp(rng.uniform(np.log(30), np.log(300), POINTS))
    return 4 * np.sin(2 * np.pi * (np.arange(STEPS)[:, None] / periods + rng.random(POINTS)))


def speed() -> None:
    rng = np.random.default_rng(0)
    for field in (lorenz96, waves):
        truth = field(rng)
        complete = truth + rng.normal(size=truth.shape)
        gappy = np.where(rng.random(truth.shape) < 0.3, np.nan, complete)
        inputs = {"complete": complete, "float32": complete.astype("f4"), "30% missing": gappy}
        jobs = [partial(analyse, values) for values in inputs.values()]
        savgol, *times = seconds(partial(savgol_filter, complete, 41, 3, axis=0), *jobs)
        for name, job, time in zip(inputs, jobs, times):
            rmsd = np.sqrt(np.mean((job().obs.values - truth) ** 2))
            report(f"{field.__name__}, {name}, RMSD {rmsd:.3f}", time, "savgol_filter", savgol)
    series = np.sin(np.arange(10**7) / 20) + rng.normal(0, 0.3, 10**7)
    long, short = seconds(partial(analyse, series), partial(analyse, series[: 10**6]), repeats=2)
    report("one series of ten million steps", long, "one million", short)


def accuracy(folder: Path) -> None:
    def show(name: str, values: np.ndarray, truth: np.ndarray, rows: slice = slice(None)) -> None:
        result = analyse(values)
        error = (result.obs.values - truth)[rows]
        known = np.isfinite(error)
        covered = np.mean((abs(error) <= 1.96 * result.obs_std.values[rows])[known])
        print(f"{name}: RMSD {np.sqrt(np.mean(error[known] ** 2)):.3f}, {covered:.1%} covered")

    for path in sorted(folder.glob("*.nc")):
        case = xr.load_dataset(path)
        show(path.stem, case.obs.values, case.truth.values)
    case = xr.load_dataset(folder / "l96_complete.nc")
    obs, truth, gap = case.obs.values, case.truth.values, slice(900, 1100)
    spikes = np.random.default_rng(0).random(obs.shape) < 0.01
    show("l96_complete, 1% spikes of 20", np.where(spikes, 20, obs), truth)
    obs[gap] = np.nan
    show("l96_complete, inside a gap of 200 steps", obs, truth, gap)


def main() -> None:
    if len(sys.argv) > 1:
        accuracy(Path(sys.argv[1]))
    else:
        speed()


if __name__ == "__main__":
    main()
