"""One method on one problem: its estimates at each stage, and their scores."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from ulmda.api import assimilate, hindcast
from ulmda.api.score import score
from ulmda.errors import DivergedError, InputError
from ulmda.experiment.config import Config, Stage
from ulmda.experiment.problem import Problem
from ulmda.experiment.stopwatch import working_seconds
from ulmda.fields import Array
from ulmda.models import make_model


@dataclass
class Outcome:
    """A method's result at one stage and lead."""

    stage: Stage
    lead: int
    status: str = "ok"
    notes: str = ""
    against: str = "truth"
    scores: dict[str, float] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    errors: Array | None = None
    """The RMSD over the grid at each test time, NaN where it was not scored."""
    times: slice = field(default_factory=lambda: slice(0))
    """The test times that were scored."""
    mean: Array | None = None
    std: Array | None = None


def compete(
    problem: Problem | InputError, options: dict[str, Any], config: Config, keep: bool
) -> list[Outcome]:
    """Every stage that the config asks for. A failure becomes an outcome too."""
    smoothing: list[tuple[Stage, int]] = []
    forecasting: list[tuple[Stage, int]] = []
    # With no lag the smoother is the filter, which has its own stage.
    if "smoothed" in config.stages and (options.get("lag") != 0 or len(config.stages) == 1):
        smoothing.append(("smoothed", 0))
    if "filtered" in config.stages:
        forecasting.append(("filtered", 0))
    if "forecast" in config.stages:
        forecasting += [("forecast", lead) for lead in config.leads]
    outcomes = []
    for stages in filter(None, (smoothing, forecasting)):
        try:
            if isinstance(problem, InputError):
                raise InputError(f"no observations: {problem}")
            outcomes += list(_attempt(problem, options, stages, config.origin_every, keep))
        except Exception as failure:
            status = "diverged" if isinstance(failure, DivergedError) else "failed"
            reason = str(failure) if isinstance(failure, InputError) else repr(failure)
            outcomes += [Outcome(stage, lead, status, reason) for stage, lead in stages]
    return outcomes


def _attempt(
    problem: Problem,
    options: dict[str, Any],
    stages: list[tuple[Stage, int]],
    origin_every: int,
    keep: bool,
) -> Iterator[Outcome]:
    obs, visible = _on_model_grid(problem.obs, options)
    began = working_seconds()
    if stages[0][0] == "smoothed":
        result = assimilate(obs, **options)
    else:
        leads = [lead for _, lead in stages]
        result = hindcast(
            obs, leads=leads, start=problem.train, origin_every=origin_every, **options
        )
    result = result.compute()
    seconds = working_seconds() - began

    name = str(obs.name)
    found = result[name].attrs.items()
    settings = {
        key.removeprefix("ulmda_"): v
        for key, v in found
        if key.startswith("ulmda_") and not np.ndim(v)
    }
    notes = str(settings.pop("notes", ""))
    result = result[[name, f"{name}_std"]].isel(visible, drop=True)
    result = result.isel({problem.time: slice(-problem.test, None)})
    for stage, lead in stages:
        estimate = result if stage == "smoothed" else result.sel(lead=lead, drop=True)
        times = slice(lead, None, origin_every if lead else 1)
        estimate = estimate.isel({problem.time: times}).transpose(*problem.obs.dims)
        outcome = Outcome(stage, lead, notes=notes, settings=settings, times=times)
        _judge(outcome, estimate, problem)
        outcome.scores["seconds"] = seconds
        if keep:
            outcome.mean, outcome.std = (
                estimate[name + end].values.astype("f4") for end in ("", "_std")
            )
        yield outcome


def _on_model_grid(obs: xr.DataArray, options: dict[str, Any]) -> tuple[xr.DataArray, dict]:
    """Observations with a model's hidden variables as gaps, and the index that undoes that."""
    model = make_model(options["model"]) if options.get("model") else None
    visible = {dim: at for dim, at in getattr(model, "visible", ()) if dim not in obs.dims}
    for dim, at in visible.items():
        assert model
        axis = model.dims.index(dim)
        obs = obs.expand_dims({dim: [at]}, axis + 1).reindex({dim: range(model.shape[axis])})
    return obs, visible


def _judge(outcome: Outcome, estimate: xr.Dataset, problem: Problem) -> None:
    name = str(problem.obs.name)
    target = problem.future if outcome.stage == "forecast" else problem.truth
    target = target.isel({problem.time: outcome.times})
    if problem.noisy:  # the error bars are those of the state, and the targets have noise too
        outcome.against = "observations"
        noise = np.nan_to_num(outcome.settings.get("noise_std", 0.0))
        estimate = estimate.assign({f"{name}_std": np.hypot(estimate[f"{name}_std"], noise)})
    scores = score(estimate, target, name)
    outcome.scores = {str(key): scores[key].item() for key in scores}
    seen = problem.obs.notnull().any(problem.time)
    at_network = scores if seen.all() else score(estimate, target.where(seen), name)
    outcome.scores["rmsd_observed"] = at_network["rmsd"].item()
    outcome.errors = np.full(problem.test, np.nan)
    outcome.errors[outcome.times] = score(estimate, target, name, by=[problem.time])["rmsd"].values

    if "diverged" in outcome.notes:
        outcome.status = "diverged"
    elif outcome.scores["missing"]:
        outcome.status = "incomplete"
