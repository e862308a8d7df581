"""Accuracy and speed of the default smoother.

    python -m benchmarks.spacetime accuracy|scale|dineof [--data DIR] [--peer PYTHON]

`dineof` needs the interpreter of an environment that has pydineof.
"""

import argparse
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.signal import savgol_filter

import ulmda
from benchmarks.timing import report, seconds


def rmsd(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=float))))


def accuracy(data: Path) -> None:
    print("case | auto chose | auto | spacetime | pointwise | covered | covered in gaps")
    for path in sorted((data / "cases").glob("*.nc")):
        case = xr.load_dataset(path)
        known = case.truth.notnull().values
        methods = ("auto", "spacetime", "pointwise")
        results = [ulmda.assimilate(case.obs, method=method) for method in methods]
        errors = [(result.obs - case.truth).values[known] for result in results]
        covered = np.abs(errors[0]) <= 1.96 * results[0].obs_std.values[known]
        gaps = case.obs.isnull().values[known]
        cells = [path.stem, results[0].obs.attrs["ulmda_method"]]
        cells += [f"{rmsd(error):.4g}" for error in errors]
        cells += [f"{covered.mean():.1%}", f"{covered[gaps].mean():.1%}" if gaps.any() else ""]
        print(" | ".join(cells), flush=True)


def cloudy_field(shape: tuple[int, ...]) -> xr.DataArray:
    """Eddies of two sizes with noise of 0.3, under clouds that hide 30%."""
    rng = np.random.default_rng(0)

    def eddies(*widths: float) -> np.ndarray:
        field = gaussian_filter(rng.standard_normal(shape, np.float32), widths)
        return field / field.std()

    values = eddies(6, 12, 12) + 0.4 * eddies(2, 3, 3)
    values += 0.3 * rng.standard_normal(shape, np.float32)
    values[eddies(1.5, 8, 8) > 0.524] = np.nan
    return xr.DataArray(values, dims=("time", "y", "x"), name="obs")


def scale() -> None:
    small, large = cloudy_field((200, 100, 100)), cloudy_field((200, 316, 316))
    jobs = [partial(ulmda.assimilate, field) for field in (small, large)]
    tenth, whole = seconds(*jobs, repeats=1)
    (savgol,) = seconds(partial(savgol_filter, large.fillna(0).values, 41, 3, axis=0))
    report("20 million values with clouds", whole, "savgol_filter", savgol)
    report("20 million values with clouds", whole, "2 million", tenth)


def run_dineof(peer: str, field: xr.DataArray, modes: int) -> tuple[np.ndarray, float]:
    """pyDINEOF's estimate with at most `modes` EOFs, and its CPU time."""
    times = field[field.dims[0]].values
    steps = np.rint((times - times[0]) / np.median(np.diff(times))).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(source, values=field.values, steps=steps)
        command = [peer, Path(__file__).with_name("dineof.py"), source, target, str(modes)]
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(command, check=True, env=os.environ | threads)
        with np.load(target) as result:
            return result["values"], float(result["seconds"])


def dineof(data: Path, peer: str) -> None:
    for name in ("ostia_cloud", "pstorm_cloud"):
        case = xr.load_dataset(data / "cases" / f"{name}.nc")
        known = case.truth.notnull().values
        (ours,) = seconds(partial(ulmda.assimilate, case.obs), repeats=3)
        for modes in (5, 20):
            estimate, theirs = run_dineof(peer, case.obs, modes)
            error = rmsd((estimate - case.truth.values)[known])
            report(name, ours, f"pyDINEOF with {modes} modes and RMSD {error:.3g}", theirs)

    sst = xr.load_dataset(data / "real" / "alboranSST_small.nc").SST
    for day, clouds in ((0, 4), (1, 5), (2, 4), (3, 8), (6, 9)):
        obs = sst.copy()
        obs.values[day, np.isnan(sst.values[clouds])] = np.nan
        hidden = (sst.notnull() & obs.isnull() & obs.notnull().any("time")).values
        # Ten steps allow pyDINEOF three modes at most.
        estimates = ulmda.assimilate(obs).SST.values, run_dineof(peer, obs, 3)[0]
        ours, theirs = (rmsd((estimate - sst.values)[hidden]) for estimate in estimates)
        print(f"Alboran day {day} under day {clouds}'s clouds: {ours:.3f}, pyDINEOF {theirs:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "scale", "dineof"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--peer", help="a Python that has pydineof")
    options = parser.parse_args()
    if options.part == "accuracy":
        accuracy(options.data)
    elif options.part == "scale":
        scale()
    elif options.peer:
        dineof(options.data, options.peer)
    else:
        parser.error("dineof needs --peer")


if __name__ == "__main__":
    main()
