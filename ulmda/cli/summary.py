"""The few lines that end `assimilate` and `forecast`, read from the result's attributes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

_DURATIONS = (("years", 31556952), ("days", 86400), ("h", 3600), ("min", 60), ("s", 1))


def summary(result: xr.Dataset) -> Iterator[str]:
    for name, variable in result.data_vars.items():
        if f"{name}_std" in result and "ulmda_rejected" in variable.attrs:
            found = {
                k.removeprefix("ulmda_"): v
                for k, v in variable.attrs.items()
                if k.startswith("ulmda_")
            }
            yield f"{name}: {', '.join(_findings(found, str(variable.attrs.get('units', ''))))}"
            yield from (f"  {line}" for line in _details(found))
    if passed := result.attrs.get("ulmda_passed_through"):
        yield f"Passed through: {', '.join(passed.split())}"
    if notes := result.attrs.get("ulmda_notes"):
        yield f"Note: {notes}"


def _findings(found: dict[str, Any], units: str) -> Iterator[str]:
    yield found.get("method", "")
    if "noise_std" in found:
        yield f"noise {found['noise_std']:.3g} {'' if units == '1' else units}".strip()
    if "length" in found:
        yield f"time scale {found['length']:.3g} steps{_duration(found.get('length_seconds'))}"
    if "period" in found:
        yield "on the circle"
    if "bounds" in found:
        yield "within [{:g}, {:g}]".format(*found["bounds"])
    if "fill_only" in found:
        yield "observed values kept"


def _details(found: dict[str, Any]) -> Iterator[str]:
    counts = [
        f"{int(found[key]):,} {key}"
        for key in ("used", "rejected", "filled", "outliers")
        if key in found
    ]
    if "used" in found or found["rejected"]:
        yield "values: " + ", ".join(counts)
    prefix = "withheld_rmsd_"
    if trials := [
        f"{k.removeprefix(prefix)} {v:.3g}" for k, v in found.items() if k.startswith(prefix)
    ]:
        yield "RMSD on withheld values: " + ", ".join(trials)
    if "equation" in found:
        yield found["equation"]
    if "past_rmsd_forecast" in found:
        yield from _skill(
            *(
                np.atleast_1d(found.get(f"past_rmsd_{key}", np.nan))
                for key in ("forecast", "persistence", "climatology")
            )
        )
    if "notes" in found:
        yield f"note: {found['notes']}"


def _skill(errors: np.ndarray, *baselines: np.ndarray) -> Iterator[str]:
    """Past RMSD by lead, and how much of each baseline's it saves. Long tables are thinned."""
    yield "lead  past RMSD  skill against persistence  against climatology"
    with np.errstate(divide="ignore", invalid="ignore"):
        skills = [1 - errors / baseline for baseline in baselines]
    count = len(errors)
    for lead in (
        range(1, count + 1)
        if count <= 24
        else np.unique(np.geomspace(1, count, 14).round().astype(int))
    ):
        first, second = (f"{s[lead - 1]:.0%}" if np.isfinite(s[lead - 1]) else "-" for s in skills)
        error = f"{errors[lead - 1]:.3g}" if np.isfinite(errors[lead - 1]) else "-"
        yield f"{lead:4}  {error:>9}  {first:>25}  {second:>19}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = next((pair for pair in _DURATIONS if seconds >= 2 * pair[1]), _DURATIONS[-1])
    return f" ({seconds / size:.3g} {unit})"
