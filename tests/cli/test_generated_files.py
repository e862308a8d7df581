"""Small odd files end in a sound result or in one line, never in a traceback or silent NaNs."""

import os
import warnings

import numpy as np
import pytest
import xarray as xr

FLAT_MAP = 192
SEEDS = sorted({*range(int(os.environ.get("ULMDA_FUZZ_FILES", 24))), FLAT_MAP})
CLOCKS = [
    {},
    {"units": "days since 2000-01-01", "calendar": "360_day"},
    {"units": "hours since 1900-01-01 00:00:0.0"},
    {"units": "months since 0000-01-01"},
    {"units": "years"},
    {"units": "days since the flood", "calendar": "lunar"},
]
MEANINGS = [
    {},
    {"units": "K", "valid_range": [-1e9, 1e9]},
    {"units": "degree", "long_name": "wave direction"},
    {"units": "mm", "standard_name": "precipitation_amount"},
    {"units": 1, "long_name": "$\\bad{ [red]"},
]


def generate(seed):
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    steps, space = pick([1, 2, 3, 7, 30, 150]), pick([(), (1,), (5,), (3, 4), (1, 9), (2, 3, 2)])
    times = pick(
        [
            np.arange(steps),
            np.cumsum(rng.exponential(size=steps)),
            rng.integers(0, 3 * steps, steps),
            30 * np.arange(steps)[::-1],
        ]
    )
    noise = rng.normal(size=(steps, *space))
    values = pick(
        [
            noise,
            noise.cumsum(0),
            0 * noise + 3.5,
            noise.clip(0),
            np.rint(2 * noise),
            rng.standard_cauchy(noise.shape),
        ]
    )
    values = values * pick([1, 1, 1e-12, 1e6]) + pick([0, 0, 300])
    values[rng.random(values.shape) < pick([0, 0.3, 0.9, 1])] = np.nan
    dims = ("time", *"zyx"[3 - len(space) :])
    dataset = xr.Dataset(
        {"v": (dims, values.astype(pick(["f4", "f8"])), pick(MEANINGS))},
        {"time": ("time", times, pick(CLOCKS))},
    )
    if space and rng.random() < 0.3:
        dataset = dataset.assign_coords(
            {k: ("x", rng.integers(0, 4, space[-1])) for k in ("lat", "lon")}
        )
    methods = ["auto", "auto", "pointwise", "spacetime", "dynamics", "persistence", "climatology"]
    return dataset.transpose(*rng.permutation(dims)), pick(methods)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_command_copes(command, seed):
    dataset, method = generate(seed)
    dataset.to_netcdf("in.nc")
    observed = dataset.v.notnull().any("time")
    jobs = {
        "analysis.nc": ["assimilate"],
        "forecast.nc": ["forecast", "--steps", 3],
        "live.nc": ["forecast", "--steps", 2, "--state", "state.nc"],
    }
    for output, job in jobs.items():
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            error, _ = command(*job, "in.nc", "-o", output, "--method", method)
        if error:
            assert "one time does not show the step" in error
            continue
        result = xr.load_dataset(output, decode_times=False)
        assert (np.isfinite(result.v) == observed).all()
        assert ((result.v_std >= 0) == observed).all()
        if seed % 8 == 0:
            for then in (
                ["plot", output, "-o", f"{output}.png"],
                ["score", output, "--truth", "in.nc"],
            ):
                error, _ = command(*then)
                assert error is None or "\n" not in error
