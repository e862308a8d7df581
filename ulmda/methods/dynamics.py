"""The method that learns the state transition from the observations, and filters with it."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from ulmda.dynamics.screening import nonlinear_gain
from ulmda.fields import Record
from ulmda.methods.base import Forecaster, Positive, Smoother
from ulmda.methods.pointwise import Pointwise

FEWEST_STEPS = 100
SHORTEST_AXIS = 8
MOST_POINTS = 2**16
PROMISING_GAIN = {1: 0.08, 2: 0.3}
"""By number of axes: a false alarm costs far more on a plane."""
MOST_VALUES_UNASKED = 2**23
"""A filter takes microseconds a value, which `auto` spends only on a record up to this size."""


def obstacle(record: Record) -> str | None:
    """Why no transition can be learned from this record, if that shows in its shape."""
    sizes = [size for size in record.grid.shape if size > 1]
    if record.grid.positions is not None or len(sizes) not in (1, 2):
        return "it needs a regular grid of one or two dimensions"
    if min(sizes) < SHORTEST_AXIS:
        return f"it needs at least {SHORTEST_AXIS} points along each axis"
    if record.grid.size > MOST_POINTS:
        return f"it takes at most {MOST_POINTS} grid points"
    if len(record.times) < FEWEST_STEPS:
        return f"it needs at least {FEWEST_STEPS} times"
    steps = np.diff(record.times)
    if np.abs(steps - np.rint(steps).clip(1)).max() > 0.12:
        return "it needs times that lie whole steps apart"
    if steps.clip(max=1000).sum() > 4 * len(steps) + 2000:
        return "it needs observations at a quarter of the steps or more"
    return None


def promising(record: Record) -> bool:
    """Whether learning the transition may be worth its cost. It takes milliseconds."""
    if len(record.times) * record.grid.size > MOST_VALUES_UNASKED or obstacle(record):
        return False
    values = record.sample(2**16, patches=1, steps=512)[0].values.squeeze()
    return nonlinear_gain(values) > PROMISING_GAIN[values.ndim - 1]


class Dynamics(Pointwise):
    """It has the options of `pointwise` too, for the first smoothing and for the fallback."""

    reach: Annotated[int, Field(ge=1, le=4)] | None = None
    degree: Annotated[int, Field(ge=1, le=3)] | None = None
    substeps: Annotated[int, Field(ge=1, le=100)] | None = None
    members: Annotated[int, Field(ge=4, le=500)] | None = None
    inflation: Annotated[float, Field(ge=1, le=10)] | None = None
    model_error: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    radius: Positive | None = None
    lag: Annotated[int, Field(ge=0)] | None = None
    save_model: Path | None = None

    # Fitting loads the filters and the compiled stepping, which `promising` must not wait for.
    def smoother(self, record: Record) -> Smoother:  # type: ignore[override]
        from ulmda.methods.dynamics_fitting import fit_smoother

        return fit_smoother(self, record)

    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        from ulmda.methods.dynamics_fitting import fit_forecaster

        return fit_forecaster(self, record, horizon)
