"""The ensemble filters' accuracy, self-tuning, and speed beside DAPPER.

python -m benchmarks.filters accuracy | tuning
python -m benchmarks.filters dapper PYTHON      PYTHON has DAPPER 1.7.1 installed
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import ulmda
from benchmarks.timing import report, seconds
from ulmda.models import Lorenz96, QuasiGeostrophic

PUBLISHED = [
    {"method": "enkf", "members": 40, "inflation": 1.06},
    {"method": "denkf", "members": 40, "inflation": 1.01},
    {"method": "etkf", "members": 24, "inflation": 1.02, "rotate": True},
    {"method": "letkf", "members": 7, "inflation": 1.04, "radius": 7.28, "rotate": True},
]
LARGE = {"method": "letkf", "members": 20, "inflation": 1.04, "radius": 7.28}
STANDARD = Lorenz96(dt=0.05)


def twin(model, steps, seed):
    """The truth, and observations of it with a noise of 1."""
    rng = np.random.default_rng(1000 + seed)
    states = [model.initial(rng)]
    for _ in range(2000 + steps):
        states.append(model.step(states[-1]))
    times = {"time": model.dt * np.arange(steps)}
    truth = xr.DataArray(states[-steps:], times, ("time", *model.dims), name="state")
    return truth, truth + rng.standard_normal(truth.shape)


def run(model, obs, **settings):
    return ulmda.assimilate(obs, model=model, **{"noise_std": 1.0, "lag": 0, **settings}).compute()


def errors(model, truth, obs, skipped, **settings):
    """The RMSD and the spread, after the first `skipped` times."""
    result = run(model, obs, **settings).isel(time=slice(skipped, None))
    return [float(np.sqrt((x**2).mean())) for x in (result.state - truth, result.state_std)]


def accuracy():
    twins = [twin(STANDARD, 2500, seed) for seed in range(5)]
    for published in PUBLISHED:
        tuned = {"method": published["method"], "members": published["members"], "noise_std": None}
        for settings in (published, tuned, tuned | {"lag": None}):
            found = np.array([errors(STANDARD, *pair, 500, **settings) for pair in twins])
            print(settings, "RMSD {:.3f}, spread {:.3f}".format(*found.mean(axis=0)))


def tuning():
    for model, steps, skipped, method in (
        (Lorenz96(dt=0.01), 3000, 2000, "etkf"),
        (QuasiGeostrophic(), 1500, 1000, "letkf"),
    ):
        found = [
            errors(model, *twin(model, steps, seed), skipped, method=method, seed=seed)[0]
            for seed in range(10)
        ]
        print(f"{method} on {model}: RMSD {np.mean(found):.3f}, worst of ten {max(found):.3f}")


def peer(python, truth, obs, settings):
    """DAPPER's CPU seconds, and its RMSD after the first fifth."""
    single = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder) / "twin.npz", Path(__file__).with_name("dapper_peer.py")
        np.savez(path, truth=truth, obs=obs)
        command = [python, script, path, json.dumps(settings)]
        printed = subprocess.check_output(command, env=os.environ | single, text=True)
    return json.loads(printed.splitlines()[-1])


def dapper(python):
    cases = [(STANDARD, 5000, settings) for settings in PUBLISHED]
    for model, steps, settings in [*cases, (Lorenz96(size=1000, dt=0.05), 100, LARGE)]:
        truth, obs = twin(model, steps, 0)
        (ours,) = seconds(partial(run, model, obs, **settings), repeats=3)
        theirs = peer(python, truth, obs, settings)["seconds"]
        report(f"{settings['method']}, {model.size} points", ours, "DAPPER", theirs)
    found = []
    for seed in range(3):
        truth, obs = twin(STANDARD, 4000, seed)
        obs[:, 1::2] = np.nan
        settings = {"method": "etkf", "members": 40}
        scan = [peer(python, truth, obs, settings | {"inflation": x}) for x in (1.01, 1.02, 1.03)]
        ours = errors(STANDARD, truth, obs, 800, **settings)[0]
        found.append([ours, *(result["rmsd"] for result in scan)])
    ours, *theirs = np.mean(found, axis=0)
    print(f"half observed: RMSD {ours:.3f} self-tuned, DAPPER's best {min(theirs):.3f}")


def main():
    parts = {part.__name__: part for part in (accuracy, tuning, dapper)}
    name, *arguments = sys.argv[1:] or ["accuracy"]
    parts[name](*arguments)


if __name__ == "__main__":
    main()
