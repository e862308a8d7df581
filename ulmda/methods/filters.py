"""Ensemble Kalman filters: their settings, and the tuning of those not given."""

import os
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from ulmda.ensemble import tuning
from ulmda.ensemble.analysis import Scheme
from ulmda.ensemble.localisation import localise, radius_for, working_values
from ulmda.errors import InputError
from ulmda.fields import Array, Record
from ulmda.methods.base import Method, Positive
from ulmda.methods.fitted_filter import FilterForecaster, FilterSmoother, FittedFilter, model_steps
from ulmda.models import ModelSetting

Members = Annotated[int, Field(ge=2)]
SHORTEST_LAG, LONGEST_LAG = 8, 100
EARLY = 256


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
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if 8 * values > available:
            raise InputError(
                f"{count:,} members on {size:,} points would need {8 * values / 1e9:,.0f} GB, and "
                f"this machine has {available / 1e9:,.0f} GB: lower members, lag or radius, "
                "leave out keep_members, or take fewer times"
            )

    @np.errstate(all="ignore")  # A blow-up is reported once, as an error.
    def _fit(self, record: Record, wants_memory: bool) -> tuple[FittedFilter, float | None]:
        """The filter, and if asked, how many times it remembers."""
        per_step = self._steps_per_observation(record)
        pilot = _pilot(record, per_step)
        times, points = np.nonzero(np.isfinite(pilot.values))
        early = np.linspace(0, np.searchsorted(times, times[:EARLY][-1], "right") - 1, EARLY)
        times, points = (index[np.unique(early.astype(int))] for index in (times, points))
        values = pilot.values[times, points]
        # Noise-free observations still need a noise level, far below anything of interest.
        least = 1e-6 * float(values.std() or np.abs(values).max() or 1)
        guess = radius_for(1.5 * self.members, self.model.shape, np.isfinite(pilot.values).mean())
        given: dict[str, Any] = {key: getattr(self, key) for key in _PASSED_ON}
        fitted = FittedFilter(
            **given,
            method=type(self).__name__.lower(),
            noise_std=max(
                tuning.noise_bound(pilot) if self.noise_std is None else self.noise_std, least
            ),
            radius=guess if self.always_local and self.radius is None else self.radius,
            steps_per_observation=per_step,
            early_points=points.tolist(),
            early_values=values.tolist(),
        )
        if self.noise_std is None:
            fitted = fitted.model_copy(update={"noise_std": _noise(fitted, pilot, guess, least)})
        if fitted.radius == self.radius and not wants_memory:
            return fitted, None
        cycle = fitted.cycle()
        state = cycle.start(fitted.first_ensemble(pilot.values[0]))
        state, found = pilot.run(cycle, state, pilot.settling)
        if fitted.radius != self.radius:
            layout = partial(localise, self.model.shape, self.model.periodic)
            radius = tuning.find_radius(pilot, cycle, state, guess, layout)
            fitted = fitted.model_copy(update={"radius": radius})
        return fitted, tuning.memory(found) if wants_memory and len(found) else None

    def _steps_per_observation(self, record: Record) -> float:
        if self.steps_per_observation is not None:
            per_step = float(self.steps_per_observation)
        elif record.step is None:
            raise InputError(
                "the times are dates: set steps_per_observation, the model steps from one to the next"
            )
        else:
            per_step = record.step / self.model.dt
        if per_step > 0.5 and abs(per_step - round(per_step)) < 0.01:
            per_step = round(per_step)
        model_steps(np.diff(record.times), per_step)
        return per_step


_PASSED_ON = ("scheme", "model", "members", "inflation", "model_error", "rotate", "seed")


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


def _noise(fitted: FittedFilter, pilot: tuning.Pilot, radius: float, least: float) -> float:
    """The noise level, from a filter that stays on track: a lost one calls its errors noise."""
    spans = fitted.members > pilot.values.shape[1]
    safe = {
        "scheme": "etkf",
        "inflation": None,
        "rotate": False,
        "radius": None if spans else radius,
    }
    fitted = fitted.model_copy(update=safe)
    cycle = fitted.cycle()
    return tuning.find_noise(
        pilot, cycle, cycle.start(fitted.first_ensemble(pilot.values[0])), least
    )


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
