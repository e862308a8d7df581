"""What all methods of a case are given, and what they are scored against."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ulmda.datasets.axes import place
from ulmda.datasets.reading import open_files
from ulmda.datasets.series import Series
from ulmda.errors import InputError
from ulmda.experiment.config import Config
from ulmda.experiment.network import generator, thin
from ulmda.experiment.plan import Case
from ulmda.experiment.twin import twin
from ulmda.methods.withholding import withhold


@dataclass(frozen=True)
class Problem:
    obs: xr.DataArray
    """Time first: the training steps, then the test steps."""
    truth: xr.DataArray
    """At the test steps: the truth, or else observations that were withheld."""
    future: xr.DataArray
    """The same for forecasts, which have seen no observation of their time, withheld or not."""
    noisy: bool = False
    """Whether those two are observations."""

    @property
    def time(self) -> str:
        return str(self.obs.dims[0])

    @property
    def test(self) -> int:
        return len(self.truth)

    @property
    def train(self) -> int:
        return len(self.obs) - self.test


def pose(case: Case) -> Problem:
    config = case.config
    if config.observations.file is None:
        data = twin(config)
        truth = data["truth"][config.split()[0] :]
        return Problem(data["obs"], truth, truth)
    try:
        return _from_file(config)
    except InputError as failure:
        raise case.document.error(("observations", "file"), str(failure)) from None


def _from_file(config: Config) -> Problem:
    plan = config.observations
    series = Series(open_files(plan.file or [], plan.group))
    true_name = plan.truth or ("truth" if "truth" in series.dataset else None)
    names = [name for name in series.measured(plan.var) if name != true_name or plan.var]
    if len(names) != 1 and "obs" not in names:
        raise InputError(
            f"choose a variable with observations.var: {', '.join(names or ['truth'])}"
        )
    observed = _variable(series, names[0] if len(names) == 1 else "obs")[:: plan.every]
    train, test = config.split(len(observed))
    if max(config.leads, default=0) >= test:
        raise InputError(f"leads must be below the {test} test steps")
    observed = observed[: train + test]
    obs = observed.copy(data=thin(observed.values, plan.points, plan.missing, config.seed))
    if true_name:
        truth = _variable(series, series.measured(true_name)[0])[:: plan.every][
            train : train + test
        ]
        if set(truth.dims) != set(obs.dims):
            raise InputError(f"{true_name} and {obs.name} have different dimensions")
        return Problem(obs, truth.transpose(*obs.dims), truth.transpose(*obs.dims))
    seen = np.isfinite(obs.values)
    seen[train:] &= ~withhold(seen[train:], generator(config.seed, "withheld"))
    return Problem(obs.where(seen), observed.where(~seen)[train:], observed[train:], noisy=True)


def _variable(series: Series, name: str) -> xr.DataArray:
    """A variable with its gaps marked, and the coordinates that place it in time and space."""
    field, dataset = series.field(name), series.dataset.isel({series.dim: series.firsts})
    places = [key for key, v in dataset.variables.items() if key == series.time or place(key, v)]
    labelled = dataset.set_coords([key for key in places if key != name])[name]
    return labelled.transpose(*field.dims).copy(data=np.asarray(field.values))
