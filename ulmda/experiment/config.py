"""The settings of an experiment, and errors that point at the line where one is wrong."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from ulmda.errors import InputError
from ulmda.experiment.document import Document, Key
from ulmda.models import ModelSetting

Stage = Literal["smoothed", "filtered", "forecast"]
STAGES: tuple[Stage, ...] = ("smoothed", "filtered", "forecast")
Settings = TypeVar("Settings", bound=BaseModel)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Count = Annotated[int, Field(ge=1), BeforeValidator(_not_a_flag)]
Index = Annotated[int, Field(ge=0), BeforeValidator(_not_a_flag)]
Number = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_a_flag)]
Leads = Annotated[
    list[Index], BeforeValidator(_listed), AfterValidator(lambda leads: sorted(set(leads) - {0}))
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        """A key left empty takes its default."""
        if not isinstance(values, Mapping):
            raise ValueError(f"expected a mapping with the keys {', '.join(cls.model_fields)}")
        known = cls.model_fields
        return {key: v for key, v in values.items() if v is not None or key not in known}


class Observations(Section):
    noise_std: Number | None = None
    """1 in a twin experiment, and unknown in a file, unless it is given."""
    noise_known: bool = True
    every: Count = 1
    missing: Annotated[Number, Field(lt=1)] = 0.0
    points: Any = None
    file: Annotated[list[str], BeforeValidator(_listed)] | None = None
    var: str | None = None
    truth: str | None = None
    group: str | None = None


class Steps(Section):
    spin_up: Index = 2000
    train: Count | None = None
    test: Count | None = None


class Config(Section):
    description: str = ""
    model: ModelSetting | None = None
    methods_model: ModelSetting | None = None
    observations: Observations = Observations()
    steps: Steps = Steps()
    leads: Leads = [1]
    origin_every: Count = 1
    stages: Annotated[list[Stage], BeforeValidator(_listed), Field(min_length=1)] = list(STAGES)
    seed: Index = 0
    repeats: Annotated[Count, Field(le=1000)] = 1
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)] | None] = {}
    methods: dict[str, Any] = {}

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.model is None and self.observations.file is None:
            raise ValueError("a config needs `model`, or `observations.file`")
        return self

    @property
    def noise_std(self) -> float | None:
        given = self.observations.noise_std
        return 1.0 if given is None and self.observations.file is None else given

    def split(self, times: int | None = None) -> tuple[int, int]:
        """The training and test steps, of a simulation or of a file with so many times."""
        if times is None:
            return self.steps.train or 2000, self.steps.test or 1000
        train = self.steps.train or times - (self.steps.test or max(times // 3, 1))
        test = self.steps.test or times - train
        if min(train, test) < 1 or train + test > times:
            raise InputError(f"steps: train and test do not fit in the file's {times} times")
        return train, test


SECTIONS: dict[Key, type[BaseModel]] = {("observations",): Observations, ("steps",): Steps}


def validate(kind: type[Settings], values: Any, document: Document, at: Key = ()) -> Settings:
    """Build settings from the part of a document that lies at a key."""
    try:
        return kind.model_validate(values)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing: the first is the one to report.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key, reason = error["loc"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        allowed = list(SECTIONS.get(key[:-1], kind).model_fields)
        close = "".join(
            f" (did you mean {k}?)" for k in get_close_matches(str(key[-1]), allowed, 1)
        )
        reason = f"unknown key{close}; allowed: {', '.join(allowed)}"
    elif error["type"] == "model_key":
        key = (*key, error["ctx"]["key"])
    elif isinstance(error["input"], str | int | float):
        reason = f"{reason}, not {error['input']!r:.60}"
    raise document.error((*at, *key), reason.replace("Input should be", "should be"))
