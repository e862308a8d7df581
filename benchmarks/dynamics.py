"""Accuracy and speed of `dynamics`: python -m benchmarks.dynamics PART... [--seeds N] [--cases DIR]

The parts are `accuracy`, `more` (other units, forcing and sizes), `cases` and `speed`.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import ulmda
from benchmarks.timing import report, seconds
from ulmda.experiment.twin import simulate
from ulmda.fields import Block, Grid, Record
from ulmda.methods.dynamics import promising
from ulmda.models import Lorenz96

TRAIN, TEST = 2000, 1000
System = tuple[dict[str, Any], float, dict[str, Any]]
"""The true model, the share of values missing, and the rival's settings."""


def lorenz96(missing: float = 0.0, method: str = "etkf", **settings: Any) -> System:
    model = {"name": "lorenz96", **settings}
    return model, missing, {"method": method, "model": model}


ONE_SCALE = {"name": "lorenz96", "size": 36, "forcing": 10.0, "dt": 0.05}
SYSTEMS = {
    "Lorenz 96 every 0.01": lorenz96(dt=0.01),
    "Lorenz 96 every 0.05": lorenz96(dt=0.05),
    "every 0.05, half missing": lorenz96(0.5, dt=0.05),
    "two-scale every 0.05": (
        {"name": "lorenz96-two-scale"},
        0.0,
        {"method": "etkf", "model": ONE_SCALE, "members": 100, "inflation": 1, "model_error": 0.15},
    ),
}
MORE = {
    "forcing 10 every 0.01": lorenz96(dt=0.01, forcing=10.0),
    "Kuramoto-Sivashinsky, 32": ({"name": "kuramoto-sivashinsky", "size": 32}, 0.0, {}),
    "Kuramoto-Sivashinsky, 128": ({"name": "kuramoto-sivashinsky", "size": 128}, 0.0, {}),
    "1,000 variables every 0.01": lorenz96(method="letkf", dt=0.01, size=1000),
    "1,000 variables every 0.05": lorenz96(method="letkf", dt=0.05, size=1000),
}


def twin(model: dict[str, Any], missing: float = 0.0, seed: int = 0) -> xr.Dataset:
    steps = {"spin_up": 2000, "train": TRAIN, "test": TEST}
    settings = {"model": model, "observations.missing": missing, "steps": steps, "seed": seed}
    return simulate("lorenz96", settings)


def rmsd(estimate: xr.DataArray, truth: xr.DataArray) -> float:
    return float(np.sqrt(np.square(estimate - truth).mean()))


def errors(data: xr.Dataset, start: int, **settings: Any) -> tuple[float, float]:
    """Of one-step forecasts after `start`, and of the smoothed estimate at all times."""
    past = ulmda.hindcast(data.obs, leads=[1], start=start, **settings)
    return rmsd(past.obs, data.truth), rmsd(ulmda.assimilate(data.obs, **settings).obs, data.truth)


def show(name: str, results: dict[str, list[tuple[float, float]]]) -> None:
    for label, scores in results.items():
        mean, worst = np.mean(scores, axis=0), np.max(scores, axis=0)
        print(
            f"{name:28} {label:10} forecast {mean[0]:.3g} (worst {worst[0]:.3g})  "
            f"smoothed {mean[1]:.3g} (worst {worst[1]:.3g})",
            flush=True,
        )


def accuracy(systems: dict[str, System], seeds: int) -> None:
    for name, (model, missing, rival) in systems.items():
        twins = [twin(model, missing, seed) for seed in range(seeds)]
        methods = [{"method": "dynamics"}, {"method": "pointwise"}, *([rival] if rival else [])]
        show(name, {m["method"]: [errors(data, TRAIN, **m) for data in twins] for m in methods})


def other_units() -> None:
    data = twin({"name": "lorenz96"}) * 250 + 101325
    forecast, smoothed = errors(data, TRAIN, method="dynamics")
    show("every 0.01, x 250 + 101325", {"dynamics": [(forecast / 250, smoothed / 250)]})


def cases(folder: Path) -> None:
    for path in sorted(folder.glob("*.nc")):
        data = xr.load_dataset(path)
        start, values = len(data.time) // 2, data.obs.values
        show(path.stem, {m: [errors(data, start, method=m)] for m in ("dynamics", "pointwise")})
        grid = Grid(values.shape[1:], (False,) * (values.ndim - 1))
        record = Record.of(Block(np.arange(len(values), dtype=float), values, grid))
        (cost,) = seconds(partial(promising, record))
        print(f"{path.stem:28} promising: {promising(record)} in {1000 * cost:.2g} ms")


def speed() -> None:
    obs = twin({"name": "lorenz96"}).obs
    run = partial(ulmda.assimilate, obs, lag=0)
    settings = {"reach": 2, "degree": 2, "substeps": 1, "noise_std": 1.0, "model_error": 0.001}
    given, tuned, etkf = seconds(
        partial(run, method="dynamics", **settings),
        partial(run, method="dynamics"),
        partial(run, method="etkf", model=Lorenz96(), members=100, inflation=1.002, noise_std=1.0),
        repeats=3,
    )
    report("learning and filtering, settings given", given, "etkf with 100 members", etkf)
    report("learning and filtering, settings tuned", tuned, "etkf with 100 members", etkf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed"], metavar="PART")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cases", type=Path, default=Path("../shared/data/cases"))
    options = parser.parse_args()
    parts = {
        "accuracy": [partial(accuracy, SYSTEMS, options.seeds)],
        "more": [other_units, partial(accuracy, MORE, options.seeds)],
        "cases": [partial(cases, options.cases)],
        "speed": [speed],
    }
    for part in options.parts:
        for job in parts[part]:
            job()


if __name__ == "__main__":
    main()
