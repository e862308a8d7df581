"""A model as a setting: an object, a name, or a mapping with `name` and the model's keywords."""

import inspect
import sys
import zlib
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationError
from pydantic_core import PydanticCustomError

from ulmda.errors import InputError
from ulmda.fields import Array
from ulmda.models.protocol import Model, check_model, periodic_axes

MODELS = {
    "lorenz96": "ulmda.models.lorenz96:Lorenz96",
    "lorenz96-two-scale": "ulmda.models.two_scale:TwoScaleLorenz96",
    "qg": "ulmda.models.quasi_geostrophic:QuasiGeostrophic",
    "kuramoto-sivashinsky": "ulmda.models.kuramoto_sivashinsky:KuramotoSivashinsky",
    "learned": "ulmda.methods.saved_model:load_model",
}


class UserModel:
    """A user's model in the form that filters rely on. It remembers how it was named."""

    def __init__(self, model: Any, named: dict[str, Any] | None = None) -> None:
        check_model(model)
        self.model, self.named = model, named
        self.shape = tuple(map(int, model.shape))
        self.dims = tuple(model.dims)
        self.periodic = periodic_axes(model)
        self.dt = float(model.dt)

    def step(self, states: Array) -> Array:
        # The copy keeps a model that steps in place from changing what the caller has stored.
        stepped = np.asarray(self.model.step(np.array(states, dtype=float)), dtype=float)
        if stepped.shape != np.shape(states):
            raise InputError(
                f"{type(self.model).__name__}.step turned the shape {np.shape(states)} "
                f"into {stepped.shape}: it must return the states, with any leading axes"
            )
        return stepped

    def settings(self) -> dict[str, Any]:
        return dict(self.named) if self.named else model_settings(self.model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process may not have the module on its path, but can find it by this name.
        return make_model, (self.named or self.model,)

    def __repr__(self) -> str:
        return repr(self.model)


def make_model(setting: Any) -> Model:
    if isinstance(setting, str):
        setting = {"name": setting}
    if isinstance(setting, type):
        raise InputError(f"give an instance of the model, as in {setting.__name__}()")
    if not isinstance(setting, Mapping):
        return _trusted_or_wrapped(setting)
    keywords = dict(setting)
    name = keywords.pop("name", None)
    if not isinstance(name, str) or not (name.lower() in MODELS or ":" in name):
        found = "a model needs a name" if name is None else f"unknown model {name!r}"
        raise _fault("name", f"{found}; choose from {', '.join(MODELS)}, or give module:Class")
    factory = _find(name if ":" in name else name.lower())
    _check_keywords(name, factory, keywords)
    try:
        model = factory(**keywords)
    except (ValidationError, InputError):
        raise
    except Exception as failure:
        raise InputError(f"{name} cannot be built: {failure!r}") from failure
    return _trusted_or_wrapped(model, dict(setting))


def model_settings(model: Any) -> dict[str, Any]:
    """The mapping that builds the model again: its `settings()`, or its constructor's keywords."""
    if inspect.ismethod(getattr(model, "settings", None)):
        return model.settings()
    path = f"{type(model).__module__}:{type(model).__qualname__}"
    settings: dict[str, Any] = {"name": next((k for k in MODELS if MODELS[k] == path), path)}
    for key in inspect.signature(type(model)).parameters:
        value = getattr(model, key, None)
        if value is not None and np.asarray(value).dtype.kind in "biufU":
            settings[key] = np.asarray(value).tolist()
    return settings


def _trusted_or_wrapped(model: Any, named: dict[str, Any] | None = None) -> Model:
    return model if type(model).__module__.startswith("ulmda.") else UserModel(model, named)


def _fault(key: str, reason: str) -> ValueError:
    """An error that says which key of the mapping is wrong."""
    return PydanticCustomError("model_key", "{reason}", {"key": key, "reason": reason})


def _check_keywords(name: str, factory: Callable[..., Any], keywords: dict[str, Any]) -> None:
    allowed = inspect.signature(factory).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in allowed.values()):
        return
    for key in keywords:
        if key not in allowed:
            raise _fault(key, f"{name} has no setting {key!r}; use {', '.join(allowed) or 'none'}")


def _find(name: str) -> Callable[..., Any]:
    module, _, title = MODELS.get(name, name).rpartition(":")
    try:
        found = getattr(_import(module), title)
    except Exception as failure:
        raise _fault(
            "name", f"cannot load {name}: {type(failure).__name__}: {failure}"
        ) from failure
    # A config must not be able to call any function at all, such as os:system.
    if name not in MODELS and not (isinstance(found, type) and hasattr(found, "step")):
        raise _fault("name", f"{name} is not a class with a step method")
    return found


def _import(module: str) -> ModuleType:
    # In a checkout our own modules lie in the working folder too, and must keep their names.
    path = None if module.startswith("ulmda.") else model_file(module, Path.cwd())
    return _import_file(path) if path else import_module(module)


def model_file(module: str, folder: Path) -> Path | None:
    """The file in `folder` that a module's name, or a path ending in .py, stands for."""
    stem = module.replace(".", "/")
    options = [module] if module.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]
    return next(((folder / path).resolve() for path in options if (folder / path).is_file()), None)


@cache
def _import_file(path: Path) -> ModuleType:
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    # The name is unique to the file, which may be called as an installed module is.
    spec = util.spec_from_file_location(f"{path.stem}_{zlib.crc32(bytes(path)):08x}", path)
    assert spec and spec.loader
    sys.path.append(str(path.parent))  # for the modules beside it that it imports
    module = util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        spec.loader.exec_module(module)
    except Exception:
        del sys.modules[spec.name]
        raise
    return module


ModelSetting = Annotated[Model, PlainValidator(make_model), PlainSerializer(model_settings)]
