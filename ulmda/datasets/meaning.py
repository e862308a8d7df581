"""What a variable measures, from its attributes and a sample of its values."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ulmda.datasets.axes import is_time, place
from ulmda.fields import Array

_LINKS = (
    "bounds climatology ancillary_variables grid_mapping coordinates formula_terms cell_measures "
    "node_coordinates face_coordinates edge_coordinates"
).split()
_CODE = r"\b(qc|flags?|quality|codes?|class|classification|mask|cat|category|type|status|id)\b"
_DIRECTION = r"\b(direction|dir|wdir|wd|mwd|winddir|heading|bearing|azimuth|course)\b"
_SPREAD = r"\b(std|stdev|standard (deviation|error)|spread|spreading|variance|width)\b"
_SIGNED = (
    r"anomal|tendency|change|differen|trend|bias|\blog|minus|ward\b|component|"
    r"\b[uvw] (wind|curr|speed)|\bnet\b"
)
_NEVER_NEGATIVE = (
    r"precip|rain|snowfall|humidity|concentration|mixing ratio|fraction|\bspeed|visibility|"
    r"thickness|snow depth|wave.*(height|period)|height.*wave|chlorophyll|salinity|discharge|"
    r"albedo|cloud cover|\b(pr|prcp|tp|rh|hurs?|huss?|sic|siconc|swh|wspd|chl)\b|" + _SPREAD
)
_FRACTION = (
    r"fraction|relative humidity|ice (concentration|cover)|cloud cover|albedo|"
    r"\b(rh|hurs?|sic|siconc)\b"
)
_CONCENTRATION_UNITS = r"pp[mbt]v?|[uµnm]g ?(/ ?(m\^?3|l)|m\^?-3|l-1)"


@dataclass(frozen=True)
class Meaning:
    bounds: tuple[float, float] = (-math.inf, math.inf)
    piled: bool = False
    """Whether values pile up on a bound, as rain does on zero."""
    circle: tuple[float, float] | None = None
    """For a direction, where its range starts and how long it is."""


def words(name: Hashable, variable: xr.Variable) -> str:
    keys = ("standard_name", "long_name", "description")
    text = " ".join([str(name), *(str(variable.attrs.get(key, "")) for key in keys)])
    return re.sub(r"[_\W]+", " ", text.lower())


def linked(dataset: xr.Dataset) -> set[str]:
    """The variables that describe others."""
    return {
        name
        for variable in dataset.variables.values()
        for key in _LINKS
        for name in str(variable.attrs.get(key, variable.encoding.get(key) or "")).split()
    }


def is_label(name: Hashable, variable: xr.Variable) -> bool:
    """Whether attributes alone show that a variable is no measurement."""
    flagged = any(
        key in variable.attrs for key in ("flag_values", "flag_masks", "flag_meanings", "cf_role")
    )
    located = place(name, variable) in ("lat", "lon") or "axis" in variable.attrs
    bounding = re.search(r"_(bnds|bounds)$", str(name)) is not None
    return variable.dtype.kind not in "iuf" or flagged or located or bounding or is_time(variable)


def has_no_unit(variable: xr.Variable) -> bool:
    unit = str(variable.attrs.get("units", "")).strip().lower()
    return unit in ("", "1", "-", "none", "unitless", "n/a")


def is_class(name: Hashable, variable: xr.Variable, sample: Array) -> bool:
    """Whether a variable with no unit holds codes: whole numbers, few or named so."""
    seen = sample[np.isfinite(sample)]
    if (seen != np.rint(seen)).any():
        return False
    if re.search(_CODE, words(name, variable)):
        return True
    distinct = np.unique(seen)
    if len(distinct) == 1:
        return distinct[0] in (0, 1) and seen.size < sample.size
    counted = re.search(r"\b(counts?|number)\b", words(name, variable))
    return not counted and 0 < len(distinct) <= min(20, seen.size / 4)


def find_meaning(
    name: Hashable, variable: xr.Variable, sample: Array, valid: tuple[float, float]
) -> Meaning:
    """`sample` is (time, points), with gaps as NaN."""
    text, unit = words(name, variable), str(variable.attrs.get("units", "")).strip().lower()
    seen = sample[np.isfinite(sample)]
    if not seen.size:
        return Meaning(valid)
    angular = re.match(
        r"deg(rees?)?([ _]?(t|true|mag.*|from.*|clockwise.*))?$|rad(ians?)?$|°$", unit
    )
    unitless_compass = not unit and seen.min() >= 0 and 180 < seen.max() <= 360
    if (
        (angular or unitless_compass)
        and re.search(_DIRECTION, text)
        and not re.search(_SPREAD, text)
    ):
        period = 2 * math.pi if unit.startswith("rad") else 360.0
        return Meaning(circle=(-period / 2 if seen.min() < 0 else 0.0, period))

    low, high = valid
    # Noise may cross a physical bound, but not for most values: then the name misleads.
    if not re.search(_SIGNED, text) and np.mean(seen < 0) < 0.35:
        if re.search(_NEVER_NEGATIVE, text) or re.fullmatch(_CONCENTRATION_UNITS, unit):
            low = max(low, 0.0)
        full = 100.0 if unit in ("%", "percent") or np.mean(seen > 1.5) > 0.01 else 1.0
        if re.search(_FRACTION, text) and math.isinf(high) and np.mean(seen > full) < 0.35:
            high = full if not re.search(r"(mole|mass) fraction", text) else high

    # Series that never move, such as land stored as zeros, say nothing about piling up.
    moving = sample[:, np.fmax.reduce(sample) > np.fmin.reduce(sample)]
    values, counts = np.unique(moving[np.isfinite(moving)], return_counts=True)
    piled = False
    if len(values) > 1:
        if _piles_up(values, counts, low, seen.min()):
            low, piled = max(low, float(seen.min())), True
        if _piles_up(values[::-1], counts[::-1], high, seen.max()):
            high, piled = min(high, float(seen.max())), True
    return Meaning((low, high), piled)


def _piles_up(values: Array, counts: Array, bound: float, extreme: float) -> bool:
    """Whether the first of the distinct values is a wall that many observations rest on."""
    share = counts[0] / counts.sum()
    if abs(values[0] - bound) <= 1e-4 * abs(values[-1] - values[0]):
        return bool(share > 0.01 and counts[0] > 1)
    # Without a known bound, tell a wall from a step's plateau or a sampled wave's crest.
    wall = len(values) > 10 and counts[0] > 4 * counts[1:].max() and values[0] == extreme
    return bool(wall and share > 0.05)
