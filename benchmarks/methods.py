"""Every method through Python and the command line, beside savgol_filter; and growth with size."""

import argparse
import itertools
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from scipy.signal import savgol_filter

import ulmda
from benchmarks.fields import drifting_field
from benchmarks.scale import command
from benchmarks.timing import seconds
from ulmda.experiment.twin import simulate
from ulmda.methods import METHODS, method_class

SIZES = {"small": (200, 64), "large": (1000, 1024)}
KINDS = [("none", True, "f8"), ("random", True, "f4"), ("random", False, "f8")]


def problem(
    method: str, steps: int, points: int, gaps: str, even: bool, dtype: str
) -> tuple[xr.DataArray, dict]:
    """Lorenz 96 for methods that step a model, and a drifting field for the others."""
    rng = np.random.default_rng(0)
    rows = np.arange(steps) if even else np.sort(rng.choice(steps * 3 // 2, steps, replace=False))
    if method != "dynamics" and not method_class(method).uses_model:
        shape = (side := round(points**0.5), points // side)
        times = rows if even else rows + rng.uniform(0, 0.5, steps)
        values = drifting_field(times, shape, gaps, dtype)
        return xr.DataArray(values, {"time": times}, ("time", "y", "x"), name="obs"), {}
    # A global filter cannot follow more variables than a few times its members.
    size = points if method in ("letkf", "dynamics") else max(20, points // 25)
    twin = {"model.size": size, "steps.train": int(rows[-1]), "steps.test": 30}
    twin["observations.missing"] = 0.0 if gaps == "none" else 0.3
    model = {"model.name": "lorenz96", "model.size": size, "model.dt": 0.01}
    return simulate("lorenz96", twin).obs[rows].astype(dtype), {} if method == "dynamics" else model


def in_python(method: str, obs: xr.DataArray, settings: dict, product: str) -> partial:
    model = {key.removeprefix("model."): value for key, value in settings.items()}
    options = {"method": method} | ({"model": model} if model else {})
    return (
        partial(ulmda.assimilate, obs, **options)
        if product == "assimilate"
        else partial(ulmda.forecast, obs, 5, **options)
    )


def table(methods: list[str], folder: Path) -> None:
    print("Times as multiples of savgol_filter(x, 41, 3, axis=0) on the same shape")
    print("method       size   gaps    times   type  assimilate  forecast  command (s)")
    for method, size, (gaps, even, dtype) in itertools.product(methods, SIZES, KINDS):
        obs, settings = problem(method, *SIZES[size], gaps, even, dtype)
        jobs = [in_python(method, obs, settings, product) for product in ("assimilate", "forecast")]
        peer = partial(savgol_filter, obs.fillna(0).values, 41, 3, axis=0)
        smooth, ahead, yardstick = seconds(*jobs, peer, repeats=2 if size == "small" else 1)
        obs.to_netcdf(folder / "in.nc")
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        wall, _ = command(
            "assimilate",
            folder / "in.nc",
            "-o",
            folder / "out.nc",
            "--overwrite",
            "--method",
            method,
            *flags,
        )
        spacing = "even" if even else "uneven"
        print(f"{method:12} {size:6} {gaps:7} {spacing:7} {dtype:4}", end="")
        print(f"{smooth / yardstick:12.1f} {ahead / yardstick:9.1f} {wall:12.1f}", flush=True)


def growth(methods: list[str]) -> None:
    print("method       10 times the steps  10 times the points")
    for method in methods:
        shapes = [(600, 400), (6000, 400), (600, 4000)]
        jobs = [
            in_python(method, *problem(method, *shape, "random", True, "f4"), "assimilate")
            for shape in shapes
        ]
        jobs[0]()
        base, longer, wider = seconds(*jobs, repeats=1)
        print(f"{method:12} {longer / base:18.1f} {wider / base:20.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    if arguments.growth:
        return growth(arguments.methods)
    with TemporaryDirectory() as folder:
        table(arguments.methods, Path(folder))


if __name__ == "__main__":
    main()
