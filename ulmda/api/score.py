"""How far an estimate lies from a truth, and whether its error bars are honest."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import erf

from ulmda.datasets.clock import Clock, is_dated
from ulmda.datasets.gaps import Validity
from ulmda.datasets.labels import SUFFIXES
from ulmda.datasets.meaning import find_meaning
from ulmda.datasets.series import decoded
from ulmda.errors import InputError

MEANINGS = {
    "rmsd": "root of the mean squared error",
    "bias": "mean of the estimate minus the truth",
    "spread": "root of the mean variance that the estimate claims",
    "coverage": "share of the truth within 1.96 standard deviations",
    "crps": "continuous ranked probability score of a normal distribution",
    "count": "values compared",
    "missing": "true values with no estimate",
}


def score(
    estimate: xr.Dataset | xr.DataArray,
    truth: xr.Dataset | xr.DataArray,
    var: str | None = None,
    truth_var: str | None = None,
    *,
    by: Sequence[str] = (),
) -> xr.Dataset:
    """Scores over all the points and times whose coordinates the two share.

    `var` is compared with `truth_var`: by default the variable `truth` if there is one, else
    the same name. Dimensions that the truth lacks, such as `lead`, are kept, as are those
    named in `by`; several variables lie along `variable`. Without `NAME_std`, spread and
    coverage are NaN and the CRPS is the mean absolute error.
    """
    if not all(isinstance(data, xr.Dataset | xr.DataArray) for data in (estimate, truth)):
        raise InputError("score takes two xarray Datasets or DataArrays")
    if isinstance(estimate, xr.DataArray):
        estimate = estimate.to_dataset(name=var or estimate.name or "estimate")
    estimate, truth = decoded(estimate), decoded(truth) if isinstance(truth, xr.Dataset) else truth
    names = [var] if var else _estimated(estimate, truth, truth_var)
    by = [by] if isinstance(by, str) else by
    scores = [_score_one(estimate, name, _reference(truth, name, truth_var), by) for name in names]
    result = scores[0]
    if len(names) > 1:
        result = xr.concat(scores, "variable", join="outer").assign_coords(variable=names)
    for key, meaning in MEANINGS.items():
        result[key].attrs = {"long_name": meaning}
    return result.compute()


def _estimated(
    estimate: xr.Dataset, truth: xr.Dataset | xr.DataArray, truth_var: str | None
) -> list[str]:
    """The variables to score when none is named."""
    companions = {f"{name}{suffix}" for name in estimate for suffix in SUFFIXES}
    names = [str(k) for k in estimate if k not in companions and estimate[k].dtype.kind in "fiu"]
    names = [name for name in names if f"{name}_std" in estimate] or names
    single = truth.name if isinstance(truth, xr.DataArray) else truth_var
    if isinstance(truth, xr.Dataset) and not truth_var and "truth" not in truth:
        names = [name for name in names if name in truth] or names[:1]
    else:
        names = [name for name in names if name != "truth"] or names
        names = [str(single)] if single in names else names
    if not names:
        raise InputError("the estimate has no numeric variable to score")
    return names


def _reference(truth: xr.Dataset | xr.DataArray, name: str, truth_var: str | None) -> xr.DataArray:
    if isinstance(truth, xr.DataArray):
        return truth
    return _variable(truth, truth_var or ("truth" if "truth" in truth else name), "truth")


def _variable(dataset: xr.Dataset, name: str, role: str) -> xr.DataArray:
    if name not in dataset.data_vars:
        held = ", ".join(map(str, dataset.data_vars)) or "none"
        raise InputError(f"the {role} has no variable {name!r}; it has {held}")
    if dataset[name].dtype.kind not in "fiub":
        raise InputError(f"{name} in the {role} is not numeric")
    return dataset[name]


def _score_one(
    estimate: xr.Dataset, name: str, truth: xr.DataArray, by: Sequence[str]
) -> xr.Dataset:
    mean = _variable(estimate, name, "estimate")
    truth = truth.squeeze([d for d in truth.dims if d not in mean.dims and truth.sizes[d] == 1])
    if absent := [str(dim) for dim in (*truth.dims, *by) if dim not in mean.dims]:
        raise InputError(f"the estimate {name} lacks the dimension {', '.join(absent)}")
    ours, theirs = {}, {}
    for dim in truth.dims:
        ours[dim], theirs[dim] = _matching(mean, truth, dim)
    mean, true = mean.isel(ours), truth.variable.isel(theirs).astype(float)
    true = true.where(~Validity().rejects(true))
    error = mean.variable.astype(float) - true
    # Its attributes say whether a variable is a direction, given a sample that could be one.
    compass = np.array([[0.0], [359.0]])
    if circle := find_meaning(name, mean.variable, compass, (-math.inf, math.inf)).circle:
        error = (error + circle[1] / 2) % circle[1] - circle[1] / 2
    std = estimate[f"{name}_std"].variable.isel(ours) if f"{name}_std" in estimate else None
    scores = _statistics(error, std, true.notnull(), [dim for dim in truth.dims if dim not in by])
    return scores.assign_coords(
        {dim: mean[dim].variable for dim in scores.dims if dim in mean.coords}
    )


def _statistics(
    error: xr.Variable, std: xr.Variable | None, wanted: xr.Variable, dims: list[Hashable]
) -> xr.Dataset:
    compared = abs(error) < np.inf
    error = error.where(compared, 0.0)
    std = (error * np.nan if std is None else std.astype(float)).where(compared)
    claimed = std < np.inf
    # With no spread, the CRPS is the absolute error: the limit of its formula.
    wide = claimed & (std > 1e-150 * (1 + abs(error)))
    scale = std.where(wide, 1.0)
    z = error.where(wide, 0.0) / scale
    density = np.exp(-(z**2) / 2) * math.sqrt(2 / math.pi)
    crps = scale * (z * erf(z / math.sqrt(2)) + density - 1 / math.sqrt(math.pi))

    def average(values: xr.Variable, counted: xr.Variable) -> xr.Variable:
        count = counted.sum(dims)
        return values.where(counted, 0).sum(dims, skipna=False) / count.where(count > 0)

    return xr.Dataset(
        {
            "rmsd": np.sqrt(average(error**2, compared)),
            "bias": average(error, compared),
            "spread": np.sqrt(average(std**2, claimed)),
            "coverage": average(abs(error) <= 1.96 * std, claimed),
            "crps": average(crps.where(wide, abs(error)), compared),
            "count": compared.sum(dims),
            "missing": (wanted & ~compared).sum(dims),
        }
    )


def _matching(
    estimate: xr.DataArray, truth: xr.DataArray, dim: Hashable
) -> tuple[np.ndarray | slice, np.ndarray | slice]:
    """The positions along a dimension at which the estimate and the truth meet."""
    if dim not in estimate.indexes or dim not in truth.indexes:
        if estimate.sizes[dim] != truth.sizes[dim]:
            sizes = f"{estimate.sizes[dim]} and {truth.sizes[dim]}"
            raise InputError(f"{dim} has the sizes {sizes}, and no coordinates to align them on")
        return slice(None), slice(None)
    ours, theirs = estimate.get_index(dim), truth.get_index(dim)
    if is_dated(estimate[dim].variable) or is_dated(truth[dim].variable):
        clock, other = Clock.of(estimate[dim].variable), Clock.of(truth[dim].variable)
        ours = pd.Index(clock.numbers(estimate[dim].values))
        theirs = pd.Index(clock.convert(other.numbers(truth[dim].values), other))
    if ours.equals(theirs):
        return slice(None), slice(None)
    unique = np.flatnonzero(~ours.duplicated() & ours.notna())
    unique = unique[ours[unique].argsort()]
    ours, nearness = ours[unique], {}
    if "f" in (kinds := {ours.dtype.kind, theirs.dtype.kind}) and kinds <= set("fiu"):
        # Numbers that were computed, or stored as float32, differ in their last digits.
        gaps = np.concatenate([np.diff(np.unique(axis.dropna())) for axis in (ours, theirs)])
        nearness = {"method": "nearest", "tolerance": 0.01 * gaps.min() if gaps.size else 1e-6}
    found = ours.get_indexer(theirs, **nearness)
    if (found < 0).all():
        raise InputError(f"the estimate and the truth share no value of {dim}")
    return unique[found[found >= 0]], np.flatnonzero(found >= 0)
