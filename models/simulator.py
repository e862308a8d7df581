"""What the bundled models share."""

import math
from abc import ABC, abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field

from ulmda.errors import InputError
from ulmda.fields import Array

Finite = Annotated[float, Field(allow_inf_nan=False)]
Interval = Annotated[float, Field(gt=0, le=1000)]
# All of fastmath but the promise of finite values: a blow-up must show as NaN.
REORDER = {"contract", "reassoc", "nsz", "arcp"}


class Simulator(ABC):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    def step(self, states: Array) -> Array:
        """The states (*ensemble, *shape), `dt` later, as a new float64 array."""
        stepped, shape = np.array(states, dtype=float, order="C"), self.shape
        if stepped.shape[-len(shape) :] != shape:
            raise InputError(f"states must end in the model's shape {shape}, not {stepped.shape}")
        self._advance(stepped.reshape(-1, math.prod(shape)))
        return stepped

    @abstractmethod
    def _advance(self, rows: Array) -> None:
        """Step flattened states (members, points) in place."""


def substeps(dt: float, longest: float) -> int:
    """How many equal steps of at most `longest` make up `dt`."""
    return max(1, math.ceil(dt / longest - 1e-9))
