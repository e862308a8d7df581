"""Forecast accuracy and cost.

python -m benchmarks.forecasts accuracy DATA     DATA holds cases/ and real/
python -m benchmarks.forecasts short
python -m benchmarks.forecasts online [--full]
python -m benchmarks.forecasts autoets PYTHON    PYTHON has statsforecast
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.signal import lfilter, savgol_filter

import ulmda
from benchmarks.timing import report, seconds
from ulmda.datasets.reading import open_files
from ulmda.errors import InputError

LEADS = [1, 5, 10]
STARTS = {"tas": 1095, "l96": 1000, "qg": 500, "ostia": 36, "pstorm": 32}
BASELINES = ("persistence", "climatology")
AUTOETS = """
import sys, time
import numpy as np
from statsforecast.models import AutoETS
series = np.load(sys.argv[1]).T.astype(float)
AutoETS().forecast(series[0], 10)
began = time.process_time()
forecasts = [AutoETS().forecast(each, 10)["mean"] for each in series]
print(time.process_time() - began)
np.save(sys.argv[1], np.transpose(forecasts))
"""


def rmsd(errors: xr.DataArray) -> np.ndarray:
    return np.sqrt((errors.astype(float) ** 2).mean(set(errors.dims) - {"lead"})).values


def row(values: np.ndarray, form: str) -> str:
    return " ".join(format(value, form) for value in values)


def cases(folder: Path) -> None:
    print(f"At leads {LEADS}: RMSD of auto | over the better baseline's | % in its 95% band")
    for path in sorted(folder.glob("*.nc")):
        case, start = xr.load_dataset(path), STARTS[path.stem.split("_")[0]]
        runs = [ulmda.hindcast(case.obs, LEADS, start, name) for name in ("auto", *BASELINES)]
        errors = [run.obs - case.truth for run in runs]
        inside = (abs(errors[0]) <= 1.96 * runs[0].obs_std).where(errors[0].notnull())
        ours, *others = map(rmsd, errors)
        print(
            f"{path.stem:16} {row(ours, '7.4g')} | {row(ours / np.minimum(*others), '.2f')} |",
            row(100 * rmsd(inside) ** 2, ".1f"),
        )


def real_files(paths: list[Path]) -> None:
    print("Against observations from half-way: RMSD of auto over the better baseline's")
    for path in paths:
        try:
            data = open_files([path])
            # Filling alone returns the observations, cleaned as the hindcasts see them.
            observed = ulmda.assimilate(data, "persistence", fill_only=True)
            runs = half_way_hindcasts(data)
        except InputError as error:
            print(f"{path.name}: {error}")
            continue
        for name in (str(name) for name in runs[0] if f"{name}_filled" in observed):
            truth = observed[name].where(observed[f"{name}_filled"] == 0)
            errors = [run[name] - truth for run in runs]
            if "degree" in str(truth.attrs.get("units")).lower() and truth.max() > 180:
                errors = [(error + 180) % 360 - 180 for error in errors]
            ours, *others = map(rmsd, errors)
            if (best := np.minimum(*others))[0] > 0:
                print(f"{path.name[:24]:24} {name[:24]:24} {row(ours / best, '.2f')}")


def half_way_hindcasts(data: xr.Dataset, leads: list[int] = LEADS) -> list[xr.Dataset]:
    """With as many of the leads as fit in the record."""
    try:
        return [ulmda.hindcast(data, leads, method=name) for name in ("auto", *BASELINES)]
    except InputError:
        if len(leads) == 1:
            raise
        return half_way_hindcasts(data, leads[:-1])


def short_series(steps: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Fields of 20 points. The last three change their ways about when the hindcast starts."""
    shocks, noise = rng.standard_normal((2, steps + 50, 20))
    noise, times = noise[:steps], np.arange(steps)[:, None]
    walk, slow, quick = (lfilter([1], [1, -keep], shocks, axis=0)[50:] for keep in (1, 0.9, 0.5))
    later = times > steps * rng.uniform(0.45, 0.65)
    return {
        "random walk": walk,
        "AR(1), 0.9": slow,
        "AR(1), 0.5": quick,
        "trend": 0.3 * times + noise,
        "level shift": quick + 6 * later,
        "noise, then a walk": np.where(later, 2 * np.cumsum(later * shocks[50:], axis=0), noise),
        "a walk, then noise": np.where(later, walk[: steps // 2].mean(axis=0) + 3 * noise, walk),
    }


def short_records(repeats: int = 8) -> None:
    print("From half-way: the worst over the leads of auto's RMSD over the better baseline's")
    rng = np.random.default_rng(7)
    for steps in (12, 24, 50, 100):
        leads = [lead for lead in (1, 2, 5, 10) if 4 * lead <= steps]
        squares: dict[str, np.ndarray] = {}
        for _ in range(repeats):
            for kind, values in short_series(steps, rng).items():
                data = xr.Dataset({"v": (("time", "x"), values)})
                errors = [rmsd(run.v - data.v) for run in half_way_hindcasts(data, leads)]
                squares[kind] = squares.get(kind, 0) + np.square(errors)
        for kind, (ours, *others) in squares.items():
            print(f"{steps:3} steps, {kind:20} {(ours / np.minimum(*others)).max() ** 0.5:.2f}")


def waves(first: int, steps: int, points: int) -> tuple[np.ndarray, xr.DataArray]:
    """Two waves a series, each with a period of its own; and the same with noise."""
    periods, phases = np.random.default_rng(0).uniform(40, 200, (2, 2, 1, points)).astype("f4")
    times = np.arange(first, first + steps)
    truth = 3 * np.sin(2 * np.pi * times[:, None].astype("f4") / periods + phases).sum(axis=0)
    noise = np.random.default_rng(first).standard_normal(truth.shape, "f4")
    return truth, xr.DataArray(truth + noise, {"time": times}, ("time", "x"), name="obs")


def update_seconds(points: int, ages: tuple[int, ...]) -> list[float]:
    """The cost of one update once the feed has reached each age."""
    feed, now, costs = ulmda.Online.fit(waves(0, 100, points)[1], "pointwise"), 100, []
    for age in ages:
        for first in range(now, age, 50):
            feed.update(waves(first, min(50, age - first), points)[1])
        rows = [waves(age + step, 1, points)[1] for step in range(10)]
        costs += seconds(lambda rows=rows: feed.update(rows.pop(0)), repeats=len(rows))
        now = age + 10
    return costs


def online(full: bool) -> None:
    points = 10**6 if full else 20_000
    young, old = update_seconds(points, (500, 10_000))
    report(f"an update of {points:,} points after 10,000 steps", old, "one after 500", young)
    ours = young if full else update_seconds(10**6, (100,))[0]
    values = np.random.default_rng(0).standard_normal((1000, 10_000))
    (theirs,) = seconds(lambda: savgol_filter(values, 41, 3, axis=0))
    report("an update of 1,000,000 points", ours, "savgol_filter on 1,000 by 10,000", theirs)


def autoets(python: str) -> None:
    truth, obs = waves(0, 1010, 1000)
    history = obs[:1000]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "series.npy"
        np.save(path, history.values)
        theirs = float(subprocess.check_output([python, "-c", AUTOETS, path]))
        print(f"AutoETS: RMSD {np.sqrt(np.mean((np.load(path) - truth[1000:]) ** 2)):.2f}")
    for method in ("auto", "pointwise"):
        errors = ulmda.forecast(history, 10, method).obs.values - truth[1000:]
        (ours,) = seconds(lambda method=method: ulmda.forecast(history, 10, method), repeats=3)
        report(f"{method}: RMSD {np.sqrt(np.mean(errors**2)):.2f}", ours, "AutoETS", theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("accuracy").add_argument("data", type=Path)
    parts.add_parser("short")
    parts.add_parser("online").add_argument("--full", action="store_true", help="takes minutes")
    parts.add_parser("autoets").add_argument("python")
    arguments = parser.parse_args()
    if arguments.part == "accuracy":
        cases(arguments.data / "cases")
        real_files(sorted((arguments.data / "real").iterdir()))
    elif arguments.part == "short":
        short_records()
    elif arguments.part == "online":
        online(arguments.full)
    else:
        autoets(arguments.python)


if __name__ == "__main__":
    main()
