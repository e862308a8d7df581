"""Large files, workers and clusters, with real processes on loopback."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import netCDF4
import numpy as np
import xarray as xr

from benchmarks.fields import drifting_field

BIN = Path(sys.executable).parent
STORAGE = {"zlib": True, "complevel": 1, "shuffle": True}


def make_archive(path: Path, steps: int, side: int) -> None:
    """Compressed float32 maps with clouds, one time step to a chunk."""
    with netCDF4.Dataset(path, "w") as file:
        for name, size in (("time", steps), ("y", side), ("x", side)):
            file.createDimension(name, size)
        file.createVariable("time", "f8", "time")[:] = np.arange(steps)
        values = file.createVariable(
            "v", "f4", ("time", "y", "x"), chunksizes=(1, side, side), fill_value=np.nan, **STORAGE
        )
        for step in range(steps):
            values[step] = drifting_field(np.array([step]), (side, side), "cloud", "f4")[0]


def command(*arguments: object) -> tuple[float, float]:
    """The wall seconds and peak megabytes of one `ulmda` process."""
    began = time.perf_counter()
    process = subprocess.Popen([BIN / "ulmda", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"ulmda {arguments} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1e3


def plain_copy(source: Path, result: Path, copy: Path) -> float:
    """Seconds to read the source, and to write the result's values with its compression."""
    began = time.perf_counter()
    with netCDF4.Dataset(source) as file:
        file.set_auto_mask(False)
        for step in range(len(file["time"])):
            file["v"][step]
    spent = time.perf_counter() - began
    with netCDF4.Dataset(result) as old, netCDF4.Dataset(copy, "w") as new:
        old.set_auto_mask(False)
        for name, dimension in old.dimensions.items():
            new.createDimension(name, len(dimension))
        for name in ("v", "v_std", "v_filled"):
            chunks = old[name].chunking()
            target = new.createVariable(
                name, old[name].dtype, old[name].dimensions, chunksizes=chunks, **STORAGE
            )
            for row in range(0, target.shape[1], chunks[1]):
                values = old[name][:, row : row + chunks[1]]
                began = time.perf_counter()
                target[:, row : row + chunks[1]] = values
                spent += time.perf_counter() - began
    return spent


def stream(folder: Path, gigabytes: float, method: str) -> None:
    source, result = folder / "in.nc", folder / "out.nc"
    make_archive(source, 1000, round((gigabytes * 1e9 / 4000) ** 0.5))
    seconds, peak = command("assimilate", source, "-o", result, "--method", method)
    print(f"{method} on {gigabytes} GB: peak {peak:.0f} MB, {seconds:.0f} s")
    if method == "pointwise":
        print(f"{seconds / plain_copy(source, result, folder / 'copy.nc'):.2f} times plain I/O")


def workers(folder: Path) -> None:
    source = folder / "in.nc"
    make_archive(source, 400, 260)
    arguments = ["assimilate", source, "--overwrite", "--method", "spacetime", "-o"]
    one, two = (command(*arguments, folder / "local.nc", "--workers", n)[0] for n in (1, 2))
    print(f"two workers are {one / two:.2f} times as fast as one ({one:.0f} s, {two:.0f} s)")

    address, quiet = "tcp://127.0.0.1:18786", {"stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    cluster = [subprocess.Popen([BIN / "dask", "scheduler", "--port", "18786", *local], **quiet)]
    worker = [BIN / "dask", "worker", address, "--nthreads", "1", "--no-nanny", *local]
    cluster += [subprocess.Popen(worker, **quiet) for _ in range(2)]
    try:
        run = subprocess.Popen(
            [BIN / "ulmda", *arguments, folder / "cluster.nc", "--scheduler", address],
            stdout=subprocess.DEVNULL,
        )
        time.sleep(0.6 * two + 3)
        midway = run.poll() is None
        cluster[-1].kill()
        run.wait(20 * one)
    finally:
        for process in cluster:
            process.kill()
    same = xr.load_dataset(folder / "cluster.nc").equals(xr.load_dataset(folder / "local.nc"))
    print(f"cluster with a worker killed midway ({midway}) gives the same values: {same}")


def long_series(folder: Path) -> None:
    values = drifting_field(np.arange(10**7), (1,), "random", "f8")[:, 0]
    xr.Dataset({"v": ("time", values)}, {"time": np.arange(10.0**7)}).to_netcdf(folder / "in.nc")
    del values
    seconds, peak = command("assimilate", folder / "in.nc", "-o", folder / "out.nc")
    print(f"one series of ten million steps: peak {peak:.0f} MB, {seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["stream", "workers", "series"])
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--method", default="pointwise")
    arguments = parser.parse_args()
    with TemporaryDirectory(dir=".", prefix=".scale-") as name:
        if arguments.job == "stream":
            stream(Path(name), arguments.gigabytes, arguments.method)
        else:
            {"workers": workers, "series": long_series}[arguments.job](Path(name))


if __name__ == "__main__":
    main()
