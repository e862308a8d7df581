"""The methods by name. Each loads on first use."""

from difflib import get_close_matches
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from ulmda.errors import InputError
from ulmda.methods.base import Method

METHODS = {
    "auto": "auto:Auto",
    "pointwise": "pointwise:Pointwise",
    "spacetime": "spacetime:Spacetime",
    "dynamics": "dynamics:Dynamics",
    "enkf": "filters:EnKF",
    "etkf": "filters:ETKF",
    "denkf": "filters:DEnKF",
    "letkf": "filters:LETKF",
    "persistence": "baselines:Persistence",
    "climatology": "baselines:Climatology",
}


def method_class(name: str) -> type[Method]:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    module, title = METHODS[name].split(":")
    return getattr(import_module(f"ulmda.methods.{module}"), title)


def make_method(name: str, options: dict[str, Any]) -> Method:
    kind = method_class(name)
    try:
        return kind(**options)
    except ValidationError as failure:
        error = failure.errors()[0]
        key = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            allowed = get_close_matches(key, kind.model_fields, 1) or sorted(kind.model_fields)
            raise InputError(f"{name} has no option {key!r}; use {', '.join(allowed)}") from None
        reason = error["msg"].removeprefix("Value error, ")
        raise InputError(f"{name}: {key}: {reason}" if key else f"{name}: {reason}") from None
