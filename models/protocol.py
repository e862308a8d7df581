"""What a filter and a twin experiment need from a model."""

import math
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from ulmda.errors import InputError
from ulmda.fields import Array


class Model(Protocol):
    """A forward model on a grid. It may also have `initial(rng)`, which draws one state."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dims(self) -> tuple[str, ...]: ...

    @property
    def periodic(self) -> tuple[bool, ...]: ...

    @property
    def dt(self) -> float: ...

    def step(self, states: Array) -> Array:
        """The states (*ensemble, *shape), `dt` later."""


def periodic_axes(model: Model) -> tuple[bool, ...]:
    """One flag for each axis, also where the model gives one for all."""
    return tuple(map(bool, np.broadcast_to(model.periodic, len(model.shape))))


def initial_state(model: Model, rng: np.random.Generator) -> Array:
    """A state from which to spin up: the model's own, or standard normal values."""
    if not hasattr(model, "initial"):
        return rng.standard_normal(model.shape)
    state = np.array(model.initial(rng), dtype=float)
    if state.shape != tuple(model.shape):
        raise InputError(f"the model's initial() gave the shape {state.shape}, not {model.shape}")
    return state


def check_model(model: Any) -> None:
    title = type(model).__name__
    lacking = [
        key for key in ("shape", "dims", "periodic", "dt", "step") if not hasattr(model, key)
    ]
    if lacking:
        raise InputError(f"{title} is not a model: it lacks {', '.join(lacking)}")
    shape, dims = model.shape, model.dims
    if not isinstance(shape, tuple | list) or not all(
        isinstance(size, Integral) and int(size) > 0 for size in shape
    ):
        raise InputError(f"{title}.shape must be a tuple of positive integers, not {shape!r}")
    if not isinstance(dims, tuple | list) or not len(dims) == len(set(dims)) == len(shape):
        raise InputError(f"{title}.dims must be a tuple with a name for each axis of {shape}")
    if np.shape(model.periodic) not in ((), (len(shape),)):
        raise InputError(f"{title}.periodic must have a flag for each axis of {shape}")
    if not isinstance(model.dt, Real) or not 0 < float(model.dt) < math.inf:
        raise InputError(f"{title}.dt must be a positive number, not {model.dt!r}")
