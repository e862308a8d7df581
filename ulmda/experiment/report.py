"""The folder that a run leaves: scores, estimates, the resolved config and figures."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from ruamel.yaml import YAML

from ulmda.datasets.writing import replacing, write
from ulmda.errors import InputError
from ulmda.experiment.contest import Outcome
from ulmda.experiment.document import Document, plain
from ulmda.experiment.plan import Case, read_config
from ulmda.experiment.problem import Problem
from ulmda.experiment.tables import over_seeds, write_csv
from ulmda.models import model_settings

HEADER = "# Resolved by ulmda run, which replaces this file.\n"


def prepare_folder(folder: Path, planned: list[Case]) -> None:
    """Make the folder, unless writing there would destroy something of the user's."""
    config = folder / "config.yaml"
    if config.is_file() and not config.read_bytes().startswith(HEADER.encode()):
        raise InputError(f"{config} would be replaced: choose another output folder")
    inputs = {
        Path(file).resolve() for case in planned for file in case.config.observations.file or ()
    }
    if (folder / "results.nc").resolve() in inputs:
        raise InputError(f"{folder / 'results.nc'} is an input: choose another output folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as failure:
        raise InputError(f"cannot make the folder {folder}: {failure.strerror}") from None


def write_report(
    folder: Path,
    document: Document,
    problem: Problem,
    outcomes: dict[str, list[Outcome]],
    table: pd.DataFrame,
) -> None:
    """`problem` and `outcomes` are those of the first case."""
    from ulmda.experiment.figures.comparison import draw_comparisons

    write_csv(table, folder / "scores.csv")
    write_csv(over_seeds(table), folder / "summary.csv")
    _write_config(document, folder / "config.yaml")
    results = _results(problem, outcomes)
    write(results, folder / "results.nc")
    draw_comparisons(results, table, folder)


def _write_config(document: Document, path: Path) -> None:
    config = read_config(document)
    resolved = config.model_dump(exclude_none=True)
    resolved["observations"]["noise_std"] = config.noise_std
    if config.observations.file:
        resolved["observations"]["file"] = [
            str(Path(f).resolve()) for f in config.observations.file
        ]
    else:
        resolved["steps"] |= dict(zip(("train", "test"), config.split()))
    for key in ("model", "methods_model"):
        if model := getattr(config, key):
            resolved[key] = model_settings(model)
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(HEADER)
        yaml.dump(_representable(plain(resolved)), file)


def _representable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _representable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_representable(inner) for inner in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "step"):
        return _representable(model_settings(value))
    return value if isinstance(value, str | int | float | None) else str(value)


def _results(problem: Problem, outcomes: dict[str, list[Outcome]]) -> xr.Dataset:
    """Observations, truth and every method's estimates over the test steps."""
    obs, time = problem.obs[problem.train :], problem.time
    units = {key: obs.attrs[key] for key in ("units",) if key in obs.attrs}
    target = "withheld" if problem.noisy else "truth"
    # A dimension called method could not be selected: that is a keyword of sel().
    results = xr.Dataset({"obs": obs, target: problem.truth}, {"label": list(outcomes)})
    every = [(row, outcome) for row, found in enumerate(outcomes.values()) for outcome in found]
    leads = sorted({outcome.lead for _, outcome in every if outcome.lead})
    for stage in dict.fromkeys(outcome.stage for _, outcome in every):
        staged = [(row, outcome) for row, outcome in every if outcome.stage == stage]
        axes = {"label": len(outcomes)} | ({"lead": len(leads)} if stage == "forecast" else {})
        errors = np.full((*axes.values(), problem.test), np.nan, "f4")
        # Forecasts lie along their origins: along valid times most of the array would be empty.
        rows = max((len(o.mean) for _, o in staged if o.mean is not None), default=1)
        along = {"origin": rows} if stage == "forecast" else {time: problem.test}
        fields = np.full((2, *axes.values(), *along.values(), *obs.shape[1:]), np.nan, "f4")
        for row, outcome in staged:
            if outcome.mean is not None:
                at = (row, leads.index(outcome.lead)) if outcome.lead else (row,)
                errors[at] = outcome.errors
                fields[(slice(None), *at, slice(len(outcome.mean)))] = outcome.mean, outcome.std
                if outcome.lead:
                    results.coords["origin"] = _origins(rows, outcome.times.step)
        dims = (*axes, *along, *obs.dims[1:])
        results[stage] = dims, fields[0], {"long_name": f"{stage} state", **units}
        results[f"{stage}_std"] = dims, fields[1], {"long_name": f"error of {stage} state", **units}
        results[f"{stage}_rmsd"] = (
            (*axes, time),
            errors,
            {"long_name": "RMSD over the grid", **units},
        )
    return results.assign_coords(lead=leads) if leads else results


def _origins(count: int, every: int) -> xr.Variable:
    attrs = {"long_name": "index along time of the last observation used"}
    return xr.Variable("origin", np.arange(count, dtype="i4") * every, attrs)
