"""Runs pyDINEOF in an environment of its own: `python dineof.py IN.npz OUT.npz MODES`."""

import contextlib
import io
import sys
import time

import numpy as np
import pydineof
import xarray as xr


def main() -> None:
    source, target, modes = sys.argv[1], sys.argv[2], int(sys.argv[3])
    saved = np.load(source)
    values = saved["values"]
    coords = {
        "time": np.datetime64("2000-01-01", "ns") + saved["steps"] * np.timedelta64(1, "D"),
        "lat": np.arange(values.shape[1]),
        "lon": np.arange(values.shape[2]),
    }
    field = xr.DataArray(values, coords, dims=list(coords))
    sea, seconds = field.notnull().any("time"), []
    for _ in range(3):
        began = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            result = pydineof.run_2D(field.copy(), sea, nev=modes, ncv=modes + 6, seed=0)
        seconds.append(time.process_time() - began)
    np.savez(target, values=result.values, seconds=min(seconds))


if __name__ == "__main__":
    main()
