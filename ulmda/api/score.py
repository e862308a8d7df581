"""How far an estimate lies from a truth, and whether its error bars are honest."""

import math
from collections.abc import Hashable

import numpy as np
import xarray as xr
from scipy.special import erf

from ulmda.errors import InputError

COMPANIONS = ("_std", "_filled", "_members")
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
) -> xr.Dataset:
    """Scores over all the points and times whose coordinates the two share.

    `var` is compared with `truth_var`: by default the variable `truth` if there is one, else
    the same name. Dimensions that the truth lacks, such as `lead`, are kept, and several
    variables lie along `variable`. Without `NAME_std`, spread and coverage are NaN and the
    CRPS is the mean absolute error.
    """
    if not all(isinstance(data, xr.Dataset | xr.DataArray) for data in (estimate, truth)):
        raise InputError("score takes two xarray Datasets or DataArrays")
    if isinstance(estimate, xr.DataArray):
        estimate = estimate.to_dataset(name=var or estimate.name or "estimate")
    names = [var] if var else _estimated(estimate, truth, truth_var)
    scores = [_score_one(estimate, name, _reference(truth, name, truth_var)) for name in names]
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
    companions = {f"{name}{suffix}" for name in estimate for suffix in COMPANIONS}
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


def _score_one(estimate: xr.Dataset, name: str, truth: xr.DataArray) -> xr.Dataset:
    mean = _variable(estimate, name, "estimate")
    if absent := [str(dim) for dim in truth.dims if dim not in mean.dims]:
        raise InputError(f"the truth has the dimension {', '.join(absent)}, and {name} has not")
    ours, theirs = {}, {}
    for dim in truth.dims:
        ours[dim], theirs[dim] = _matching(mean, truth, dim)
    true = truth.variable.isel(theirs).astype(float)
    error = mean.variable.isel(ours).astype(float) - true.where(np.isfinite(true))
    std = estimate[f"{name}_std"].variable.isel(ours) if f"{name}_std" in estimate else None
    kept = {dim: mean[dim] for dim in mean.dims if dim not in truth.dims and dim in mean.coords}
    return _statistics(error, std, np.isfinite(true), list(truth.dims)).assign_coords(kept)


def _statistics(
    error: xr.Variable, std: xr.Variable | None, wanted: xr.Variable, dims: list[Hashable]
) -> xr.Dataset:
    compared = np.isfinite(error)
    error = error.where(compared, 0.0)
    std = (error * np.nan if std is None else std.astype(float)).where(compared)
    claimed = np.isfinite(std)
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
    axes = estimate[dim], truth[dim]
    if any(axes[0].attrs.get(key) != axes[1].attrs.get(key) for key in ("units", "calendar")):
        axes = _dates(axes[0]), _dates(axes[1])
    ours, theirs = axes[0].to_index(), axes[1].to_index()
    if ours.equals(theirs):
        return slice(None), slice(None)
    unique = np.flatnonzero(~ours.duplicated() & ours.notna())
    unique = unique[ours[unique].argsort()]
    ours, nearness = ours[unique], {}
    if "f" in (kinds := {ours.dtype.kind, theirs.dtype.kind}) and kinds <= set("fiu"):
        # Numbers that were computed, or stored as float32, differ in their last digits.
        gaps = np.concatenate([np.diff(np.unique(axis.dropna())) for axis in (ours, theirs)])
        nearness = {"method": "nearest", "tolerance": 0.01 * gaps.min() if gaps.size else 1e-6}
    try:
        found = ours.get_indexer(theirs, **nearness)
    except TypeError:
        raise InputError(f"{dim} has another calendar in the truth than in the estimate") from None
    if (found < 0).all():
        raise InputError(f"the estimate and the truth share no value of {dim}")
    return unique[found[found >= 0]], np.flatnonzero(found >= 0)


def _dates(axis: xr.DataArray) -> xr.DataArray:
    """Numbers that count from a date, as dates. Any other axis stays as it is."""
    try:
        return xr.decode_cf(xr.Dataset({"axis": axis.variable.to_base_variable()}))["axis"]
    except ValueError:
        raise InputError(f"{axis.name} has other units in the truth than in the estimate") from None
