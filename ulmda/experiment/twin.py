"""Twin experiments: a run of a model as the truth, and noisy observations of it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ulmda.errors import DivergedError
from ulmda.experiment.config import Config
from ulmda.experiment.network import generator, thin
from ulmda.experiment.plan import Source, load, read_config, visible_shape
from ulmda.fields import Array
from ulmda.models import Model, initial_state, model_settings

# CF wants a unit and an epoch on any axis called time, and marks an idealised one with the
# calendar "none". xarray cannot open that calendar, but leaves the numbers alone when SINCE is
# in capitals, which UDUNITS allows.
MODEL_TIME = {
    "standard_name": "time",
    "long_name": "model time",
    "units": "seconds SINCE 1970-01-01",
    "calendar": "none",
    "comment": "In the model's own unit of time: the seconds and the epoch are nominal.",
}


def simulate(config: Source, overrides: Mapping[str, Any] | None = None) -> xr.Dataset:
    """The variables `truth` and `obs` of a config: a path, a bundled name or a mapping."""
    document = load(config, overrides)
    settings = read_config(document)
    if settings.observations.file:
        raise document.error(("observations", "file"), "there is nothing to simulate")
    return twin(settings)


def twin(config: Config) -> xr.Dataset:
    model, plan, noise_std = config.model, config.observations, config.noise_std
    assert model and noise_std is not None
    times = sum(config.split())
    truth = _trajectory(model, config, times)
    noisy = truth + noise_std * generator(config.seed, "noise").standard_normal(truth.shape)
    obs = thin(noisy, plan.points, plan.missing, config.seed)

    axes = _axes(model)
    dims = ("time", *axes)
    time = np.arange(times) * (model.dt * plan.every)
    name = model_settings(model)["name"]
    dataset = xr.Dataset(
        {
            "truth": (dims, truth, {"long_name": "true state", "units": "1"}),
            "obs": (dims, obs, {"long_name": "observed state", "units": "1"}),
        },
        {"time": ("time", time, dict(MODEL_TIME)), **axes},
        {
            "Conventions": "CF-1.8",
            "title": f"Twin experiment with {name}",
            "history": "simulated by ulmda",
            "model": json.dumps(model_settings(model), default=repr),
            "noise_std": noise_std,
            "seed": str(config.seed),
        },
    )
    for dim in dims:
        dataset[dim].encoding["_FillValue"] = None
    return dataset


def _axes(model: Model) -> dict[str, tuple[str, Array, dict[str, str]]]:
    hidden = dict(getattr(model, "visible", ()))
    axes = {}
    for dim, size, periodic in zip(model.dims, model.shape, model.periodic):
        if dim not in hidden:
            attrs = {"long_name": f"grid index along {dim}", "units": "1"}
            attrs |= {"periodic": "true"} if periodic else {}
            axes[dim] = (dim, np.arange(size, dtype=np.int32), attrs)
    return axes


def _trajectory(model: Model, config: Config, times: int) -> Array:
    shape = visible_shape(model)
    hidden = dict(getattr(model, "visible", ()))
    part = (0, *(hidden.get(dim, slice(None)) for dim in model.dims))
    truth = np.empty((times, *shape))
    state = initial_state(model, generator(config.seed, "truth"))[None]
    with np.errstate(all="ignore"):
        for time in range(-config.steps.spin_up, times):
            for _ in range(config.observations.every):
                state = model.step(state)
            if not np.isfinite(state).all():
                step = time + config.steps.spin_up + 1
                raise DivergedError(f"the model blew up at step {step}: try a smaller dt")
            if time >= 0:
                truth[time] = state[part]
    return truth
