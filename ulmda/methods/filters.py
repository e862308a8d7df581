"""Ensemble Kalman filters: their settings, and the tuning of those not given."""

from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from ulmda.ensemble import tuning
from ulmda.ensemble.analysis import Scheme
from ulmda.ensemble.localisation import localise, radius_for, working_values
from ulmda.errors import InputError, require_memory
from ulmda.fields import Array, Record
from ulmda.methods.base import Method, Positive
from ulmda.methods.fitted_filter import FilterForecaster, FilterSmoother, FittedFilter, model_steps
from ulmda.models import ModelSetting

Members = Annotated[int, Field(ge=2)]
SHORTEST_LAG, LONGEST_LAG = 8, 100
_PASSED_ON = ("scheme", "model", "members", "inflation", "model_error", "rotate", "radius", "seed")


class EnsembleFilter(Method):
    uses_model: ClassVar[bool] = True
    screens_outliers: ClassVar[bool] = False
    scheme: ClassVar[Scheme]
    always_local: ClassVar[bool] = False

    model: ModelSetting
    members: Members = 40
    inflation: Annotated[float, Field(ge=1, le=10)] | None = None
    model_error: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0
    rotate: bool = False
    radius: Positive | None = None
    lag: Annotated[int, Field(ge=0)] | None = None
    steps_per_observation: Annotated[int, Field(ge=1)] | None = None
    keep_members: bool = False

    @model_validator(mode="before")
    @classmethod
    def _has_model(cls, options: Any) -> Any:
        if isinstance(options, dict) and "model" not in options:
            raise ValueError(
                "a filter needs a model, such as model={name: lorenz96, dt: 0.05}; "
                "the default method needs none"
            )
        return options

    def smoother(self, record: Record) -> FilterSmoother:
        times, size = len(record.times), record.grid.size
        # A default lag is kept short where it would cost many times the filter itself.
        longest = min(max(160_000 // (self.members * size), SHORTEST_LAG), LONGEST_LAG)
        lag = min(longest if self.lag is None else self.lag, times - 1)
        self._check(record, ensembles=lag + times * self.keep_members, states=3 * times)
        fitted, memory = self._fit(record, wants_memory=self.lag is None and lag > SHORTEST_LAG)
        if memory is not None:
            lag = min(max(round(3 * memory), SHORTEST_LAG), lag)
        return FilterSmoother(**dict(fitted), lag=lag, keep_members=self.keep_members)

    def forecaster(self, record: Record, horizon: int) -> FilterForecaster:
        self._check(record, ensembles=0, states=2 * horizon)
        return FilterForecaster(**dict(self._fit(record, wants_memory=False)[0]))

    def _check(self, record: Record, ensembles: int, states: int) -> None:
        """Refuse another grid than the model's, and a run that cannot fit in memory."""
        shape, size, count = self.model.shape, record.grid.size, self.members
        if record.grid.shape != shape:
            raise InputError(
                f"the model's grid is {shape} but the observations' is {record.grid.shape}: "
                "give every model point, with NaN where it is not observed"
            )
        values = (ensembles + 8) * count * size + states * size + 6 * min(count, size) ** 2
        values += 3 * count**2 * self.rotate
        if self.radius is not None:
            values += working_values(shape, self.radius, count)
        purpose = f"{count:,} members on {size:,} points, with this record, lag and radius,"
        require_memory(8 * values, purpose)

    @np.errstate(all="ignore")  # A blow-up is reported once, as an error.
    def _fit(self, record: Record, wants_memory: bool) -> tuple[FittedFilter, float | None]:
        """The filter, and if asked, how many times it remembers."""
        per_step = self._steps_per_observation(record)
        pilot = _pilot(record, per_step)
        # An ensemble spans the errors of about as many points as it has members, and each point
        # needs a few observations within reach.
        shape, share = self.model.shape, float(np.isfinite(pilot.values).mean())
        guess = max(radius_for(1.5 * self.members, shape), radius_for(2, shape, share))
        fitted = self._with_noise(pilot, per_step, guess)
        wants_radius = self.always_local and self.radius is None
        if wants_radius:
            fitted = fitted.model_copy(update={"radius": guess})
        if not (wants_radius or wants_memory) or not pilot.settling:
            return fitted, None
        cycle, state = fitted.begin(pilot.values[0])
        state, found = pilot.run(cycle, state, pilot.settling)
        if wants_radius:
            layout = partial(localise, shape, self.model.periodic)
            radius = tuning.find_radius(pilot, cycle, state, guess, layout)
            fitted = fitted.model_copy(update={"radius": radius})
        return fitted, tuning.memory(found) if wants_memory else None

    def _with_noise(self, pilot: tuning.Pilot, per_step: float, radius: float) -> FittedFilter:
        """The settings as given, and the noise level."""
        points, values = pilot.earliest(256)
        # Noise-free observations still need a noise level, far below anything of interest.
        least = 1e-6 * float(values.std() or np.abs(values).max() or 1)
        noise_std = tuning.noise_bound(pilot) if self.noise_std is None else self.noise_std
        fitted = FittedFilter(
            **{key: getattr(self, key) for key in _PASSED_ON},
            method=type(self).__name__.lower(),
            noise_std=max(noise_std, least),
            steps_per_observation=per_step,
            early_points=points.tolist(),
            early_values=values.tolist(),
        )
        if self.noise_std is not None:
            return fitted
        # A filter that has lost track takes its errors for noise, so ask one that stays on it.
        spans = self.members > pilot.values.shape[1]
        safe = {"scheme": "etkf", "inflation": None, "radius": None if spans else radius}
        cycle, state = fitted.model_copy(update=safe).begin(pilot.values[0])
        noise_std = tuning.find_noise(pilot, cycle, state, least)
        return fitted.model_copy(update={"noise_std": noise_std})

    def _steps_per_observation(self, record: Record) -> float:
        if self.steps_per_observation is not None:
            per_step = float(self.steps_per_observation)
        elif record.step is None:
            raise InputError(
                "the times are dates: set steps_per_observation, the model steps between two"
            )
        else:
            per_step = record.step / self.model.dt
        if per_step > 0.5 and abs(per_step - round(per_step)) < 0.01:
            per_step = round(per_step)
        model_steps(np.diff(record.times), per_step)
        return per_step


def _pilot(record: Record, per_step: float) -> tuning.Pilot:
    """The first times that have observations: fewer on a larger grid."""
    size = record.grid.size
    wanted = min(max(300_000 // size, 60), 1200)
    parts: list[tuple[Array, Array, Array]] = []
    for first in range(0, len(record.times), wanted):
        block = record.read(slice(first, first + wanted), record.everywhere)
        values = block.values.reshape(-1, size)
        weights = (
            np.ones(values.shape) if block.weights is None else block.weights.reshape(-1, size)
        )
        seen = np.isfinite(values).any(axis=1)
        parts.append((block.times[seen], values[seen].astype(float), weights[seen]))
        if sum(len(part[0]) for part in parts) >= wanted:
            break
    times, values, weights = (np.concatenate(arrays)[:wanted] for arrays in zip(*parts))
    if not len(times):
        raise InputError("a filter needs at least one observation")
    steps = model_steps(np.diff(times, prepend=times[0]), per_step)
    return tuning.Pilot(steps, values, weights)


class EnKF(EnsembleFilter):
    """The stochastic filter, in which each member sees perturbed observations."""

    scheme = "enkf"


class ETKF(EnsembleFilter):
    """The symmetric square-root filter."""

    scheme = "etkf"


class DEnKF(EnsembleFilter):
    """The deterministic filter, which updates the anomalies with half the gain."""

    scheme = "denkf"


class LETKF(ETKF):
    """The square-root filter with an analysis of its own at each point."""

    always_local = True
    members: Members = 20
