"""Simulators, and the interface through which any model plugs into the filters."""

from ulmda.models.kuramoto_sivashinsky import KuramotoSivashinsky
from ulmda.models.lorenz96 import Lorenz96
from ulmda.models.protocol import Model, initial_state
from ulmda.models.quasi_geostrophic import QuasiGeostrophic
from ulmda.models.setting import ModelSetting, make_model, model_settings
from ulmda.models.two_scale import TwoScaleLorenz96

__all__ = [
    "KuramotoSivashinsky",
    "Lorenz96",
    "Model",
    "ModelSetting",
    "QuasiGeostrophic",
    "TwoScaleLorenz96",
    "initial_state",
    "make_model",
    "model_settings",
]
