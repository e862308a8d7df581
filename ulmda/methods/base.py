"""The interface of every method: settings, and what they become once fitted to a record."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ulmda.fields import Array, Block, Estimate, Record

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
State = dict[str, Array]
"""All that a forecaster remembers of one tile, as numeric arrays whose size does not grow."""


class Tiling(NamedTuple):
    """How to cut a record, along (time, *space).

    Tiles start `core` apart and reach `halo` further on each side. The pipeline cross-fades
    them where they overlap, so `2 * halo <= core` on every axis that is cut.
    """

    core: tuple[int, ...]
    halo: tuple[int, ...]

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Tiling":
        return cls(shape, (0,) * len(shape))

    @staticmethod
    def widest(tilings: Iterable["Tiling"]) -> "Tiling":
        """The one with the most context in space, which can serve for the others."""
        return max(tilings, key=lambda tiling: sum(tiling.halo[1:]))

    @classmethod
    def columns(cls, shape: tuple[int, ...], points: int) -> "Tiling":
        """Whole series of about `points` points that lie together in memory."""
        core: list[int] = []
        for size in reversed(shape[1:]):
            core.insert(0, max(1, min(size, points)))
            points //= core[0]
        return cls((shape[0], *core), (0,) * len(shape))


class Fitted(BaseModel, ABC):
    """Global settings found from a sample, small enough to send with every tile."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        """The tiles for a record of shape (time, *space). It depends on nothing else."""
        return Tiling.whole(shape)

    @abstractmethod
    def summary(self) -> dict[str, str | int | float]:
        """What was chosen and found, such as `method`, `noise_std` and `length` (in steps)."""


class Smoother(Fitted):
    @property
    def takes_any_times(self) -> bool:
        """Whether a block may hold empty times between steps. If not, the pipeline interpolates."""
        return True

    @property
    def kept_members(self) -> int:
        """How many members `smooth` returns."""
        return 0

    @abstractmethod
    def smooth(self, block: Block) -> Estimate:
        """The estimate at every time of the block, NaN where the method can say nothing."""


class Forecaster(Fitted):
    """Forecasts, hindcasts and live feeds are one driver over these calls. Time is never cut.

    A live feed saves it as JSON, so it must be the same after a round trip.
    """

    @abstractmethod
    def start(self, history: Block) -> State:
        """Learn what is local to a tile, and take in its history."""

    @abstractmethod
    def advance(self, state: State, block: Block) -> State:
        """Take in later times. It may change `state`; how a feed is cut must not matter."""

    @abstractmethod
    def predict(self, state: State, times: Array) -> Estimate:
        """Estimates at increasing times, from the last one taken in (the filtered state) on.

        It leaves `state` alone, and no time's estimate depends on which others are asked for.
        """

    def past_errors(self, state: State) -> dict[str, Array]:
        """Mean squared errors against observations at leads 1 to the horizon, where known.

        The keys are `forecast`, `persistence` and `climatology`.
        """
        return {}

    def notes(self, state: State) -> tuple[str, ...]:
        """What the user must be told, such as that a filter diverged."""
        return ()


class Method(BaseModel, ABC):
    """A method's settings. Those here are common; the pipeline applies all but the first two."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    uses_model: ClassVar[bool] = False
    """Whether it estimates unobserved points, and takes observations as they are."""
    screens_outliers: ClassVar[bool] = True

    noise_std: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    bounds: tuple[float | None, float | None] | None = None
    fill_only: bool | None = None
    max_gap: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _ordered_bounds(self) -> Self:
        low, high = self.bounds or (None, None)
        if not (-np.inf if low is None else low) < (np.inf if high is None else high):
            raise ValueError("bounds must be [low, high] with low below high")
        return self

    def shared_with(self, other: type["Method"]) -> dict[str, Any]:
        """The settings that were given here and that `other` has too."""
        return {key: getattr(self, key) for key in self.model_fields_set & set(other.model_fields)}

    @abstractmethod
    def smoother(self, record: Record) -> Smoother:
        """Tune what was not given, on a bounded sample."""

    @abstractmethod
    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        """Likewise, for leads up to `horizon` steps. No lead's forecast depends on `horizon`."""
