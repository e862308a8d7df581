"""The NetCDF file of a learned transition."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from pydantic import TypeAdapter

from ulmda.datasets.writing import replacing
from ulmda.dynamics.transition import Transition
from ulmda.errors import InputError

FORMAT_VERSION = 1
_VERSION = "ulmda_model_version"
_SETTINGS = (
    "offset",
    "scale",
    "level",
    "outside",
    "visited",
    "implicit",
    "substeps",
    "stages",
    "dt",
)


@dataclass(frozen=True, eq=False, repr=False)
class SavedTransition(Transition):
    """A transition that a config or a live feed's state can name by its file."""

    path: str = ""

    def settings(self) -> dict[str, Any]:
        return {"name": "learned", "path": self.path}


def save_model(model: Transition, path: str | Path) -> None:
    """Write the model. A file that is there already is replaced only if it is a model too."""
    if Path(path).exists() and not _is_model(path):
        raise InputError(f"{path} exists and is not a learned model: save to another path")
    offsets = np.zeros((len(model.terms), 3, len(model.edges)), np.int32)
    for row, term in zip(offsets, model.terms):
        row[: len(term)] = term
    degrees = np.array([len(term) for term in model.terms], np.int32)
    variables = {
        "coefficient": (("term",), model.coefficients, "coefficient of the scaled term"),
        "degree": (("term",), degrees, "number of factors"),
        "neighbour": (("term", "factor", "axis"), offsets, "grid steps to each factor"),
        "forcing": (model.dims, model.forcing, "scaled forcing"),
        "gain": (model.dims, model.gain, "share of the terms that acts on the point"),
    }
    with replacing(path) as partial, netCDF4.Dataset(partial, "w") as file:
        file.setncatts({_VERSION: np.int32(FORMAT_VERSION), "equation": model.equation()})
        file.setncatts({key: getattr(model, key) for key in _SETTINGS})
        file.edges = " ".join(model.edges)
        for name, (dims, values, title) in variables.items():
            for dim, size in zip(dims, values.shape):
                if dim not in file.dimensions:
                    file.createDimension(dim, size)
            variable = file.createVariable(name, values.dtype, dims)
            variable.long_name, variable[...] = title, values


def load_model(path: str | Path) -> SavedTransition:
    """The model that `dynamics` saved, for any filter."""
    try:
        with netCDF4.Dataset(path) as file:
            if file.getncattr(_VERSION) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer ulmda: upgrade to read it")
            model = TypeAdapter(Transition).validate_python(_contents(file))
        model.check()
    except InputError:
        raise
    except (OSError, RuntimeError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "its contents are not those of one"
        raise InputError(f"{path} cannot be read as a learned model: {reason}") from None
    settings = {key.name: getattr(model, key.name) for key in fields(model)}
    return SavedTransition(**settings, path=str(Path(path).resolve()))


def _contents(file: netCDF4.Dataset) -> dict[str, Any]:
    file.set_auto_mask(False)
    terms = zip(file["neighbour"][...].tolist(), file["degree"][...].tolist())
    return {
        "terms": [offsets[:degree] for offsets, degree in terms],
        "coefficients": file["coefficient"][...],
        "forcing": file["forcing"][...],
        "gain": file["gain"][...],
        "edges": file.edges.split(),
        **{key: np.asarray(file.getncattr(key)).tolist() for key in _SETTINGS},
    }


def _is_model(path: str | Path) -> bool:
    try:
        with netCDF4.Dataset(path) as file:
            return _VERSION in file.ncattrs()
    except OSError:
        return False
