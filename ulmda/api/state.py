"""The state of a live feed, and its NetCDF file."""

import json
import math
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import netCDF4
import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from ulmda.datasets.cadence import Cadence
from ulmda.datasets.series import Traits
from ulmda.datasets.writing import replacing
from ulmda.errors import InputError
from ulmda.methods.base import Forecaster, Tiling
from ulmda.pipeline.prediction import Memory
from ulmda.pipeline.transforms import Rules

FORMAT_VERSION = 1


def _describe(forecaster: Forecaster) -> dict[str, str]:
    kind = type(forecaster)
    return {
        "module": kind.__module__.rpartition(".")[2],
        "kind": kind.__name__,
        "settings": forecaster.model_dump_json(),
    }


def _revive(saved: Any) -> Forecaster:
    if isinstance(saved, Forecaster):
        return saved
    kind = getattr(import_module(f"ulmda.methods.{saved['module']}"), saved["kind"])
    return kind.model_validate_json(saved["settings"])


class Channel(BaseModel):
    """What is fixed for one variable."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    forecasters: list[Annotated[Forecaster, BeforeValidator(_revive), PlainSerializer(_describe)]]
    rules: Rules
    traits: Traits
    tiling: Tiling
    dims: tuple[str, ...]
    fingerprint: str


class Setup(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    errors: str | None
    time_dim: str
    cadence: Cadence
    ahead: Cadence
    """The step of the forecast."""
    steps: int
    last: float
    channels: dict[str, Channel]


def save_state(setup: Setup, memories: dict[str, list[Memory]], path: Path) -> None:
    """Arrays of one type lie end to end in one variable; `layout` gives their keys and shapes."""
    pools: dict[str, list[np.ndarray]] = {}

    def enter(value: np.ndarray) -> tuple[str, tuple[int, ...]]:
        array = np.asarray(value)
        pools.setdefault(array.dtype.name, []).append(array.ravel())
        return array.dtype.name, array.shape

    layout = _each_array(memories, enter)
    with replacing(path) as partial, netCDF4.Dataset(partial, "w") as file:
        file.ulmda_state_version = np.int32(FORMAT_VERSION)
        for name, text in (("setup", setup.model_dump_json()), ("layout", json.dumps(layout))):
            file.createVariable(name, str)[...] = text
        for name, arrays in pools.items():
            pool = np.concatenate(arrays).view("u1" if name == "bool" else name)
            file.createDimension(f"{name}_index", pool.size)
            file.createVariable(name, pool.dtype, (f"{name}_index",), fill_value=False)[:] = pool


def load_state(path: Path) -> tuple[Setup, dict[str, list[Memory]]]:
    try:
        with netCDF4.Dataset(path) as file:
            if file.ulmda_state_version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer ulmda: upgrade to read it")
            file.set_auto_mask(False)
            pools = {name: variable[...] for name, variable in file.variables.items()}
        setup, layout = Setup.model_validate_json(pools["setup"]), json.loads(pools["layout"])
    except (OSError, RuntimeError, AttributeError, KeyError, ImportError, ValidationError) as error:
        reason = getattr(error, "strerror", None) or "its contents are not those of one"
        raise InputError(f"{path} cannot be read as the state of a live feed: {reason}") from None

    def take(entry: tuple[str, list[int]]) -> np.ndarray:
        name, shape = entry
        array, pools[name] = np.split(pools[name], [math.prod(shape)])
        return array.view(name).reshape(shape)

    return setup, _each_array(layout, take)


def _each_array(memories: dict[str, list[Any]], change: Any) -> dict[str, list[Any]]:
    return {
        name: [
            [{key: change(value) for key, value in state.items()} for state in tile]
            for tile in tiles
        ]
        for name, tiles in memories.items()
    }
