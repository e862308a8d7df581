"""Data assimilation and forecasting with Unconstrained Learning Machines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ulmda.api import Online, assimilate, forecast, hindcast, score
    from ulmda.errors import InputError
    from ulmda.experiment.runner import run
    from ulmda.learning.classifier import ULMClassifier
    from ulmda.learning.regressor import ULMRegressor

__all__ = [
    "InputError",
    "Online",
    "ULMClassifier",
    "ULMRegressor",
    "assimilate",
    "forecast",
    "hindcast",
    "run",
    "score",
]

_HOMES = {
    "InputError": "errors",
    "ULMClassifier": "learning.classifier",
    "ULMRegressor": "learning.regressor",
    "run": "experiment.runner",
}


def __getattr__(name: str) -> Any:
    # Loading on first use keeps `ulmda --help` instant.
    if name not in __all__:
        raise AttributeError(f"module 'ulmda' has no attribute {name!r}")
    return getattr(import_module(f"ulmda.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
