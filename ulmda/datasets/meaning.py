"""What a variable measures, from its attributes and a sample of its values."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ulmda.datasets.axes import is_time, place
from ulmda.datasets.gaps import FLAG_KEYS, reserved_codes
from ulmda.fields import Array

_LINKS = (
    "bounds climatology grid_mapping coordinates cell_measures "
    "node_coordinates face_coordinates edge_coordinates"
).split()
_CALENDAR_FIELD = r"year|month|day|hour|minute|second|doy|day_?of_?year|date(sec)?|i?timestep"
_CODE = (
    r"\b(qc|flags?|(?<!air )quality|codes?|class|classification|mask|cat|category|type|status|id|"
    r"land ?(cover|use)|present weather|yyyymm\w*|cycle number|current (timestep|day|seconds))\b"
)
_NO_UNIT = r"|1|-|~|none|unitless|dimensionless|n/?a|.*\b(code|category|class|flag)\b.*"
_ANGLE = r"(deg(rees?)?\.?|°)([ _(]*(t|n|true|north|mag.*|from.*|clockwise.*)\)?)?|rad(ians?)?"
_DIRECTION = r"dir(ection)?\b|\b(m?wd|dd|heading|bearing|azimuth|course)\b"
_SPREAD = r"\b(std|stdev|standard (deviation|error)|spread|spreading|variance|width)\b"
_SIGNED = (
    r"anomal|tendency|change|differen|trend|bias|\blog|minus|ward\b|component|zonal|meridional|"
    r"\b[uvw] (wind|curr|speed)|\bnet\b|\bindex|standardi[sz]ed|\btemp(erature)?\b|dew ?point"
)
_NEVER_NEGATIVE = (
    r"precip|\brain|snowfall|humidity|concentration|mixing ratio|\bfraction|speed|visibility|"
    r"thickness|snow depth|wave.*(height|period)|height.*wave|chlorophyll|salinity|discharge|"
    r"albedo|cloud cover|\b(pr|prcp|tp|rh|hurs?|huss?|sic|siconc|swh|wspd|chl)\b"
)
_FRACTION = (
    r"\bfraction|relative humidity|ice (concentration|cover)|cloud cover|albedo|"
    r"\b(rh|hurs?|sic|siconc)\b"
)
_AMOUNT = rf"\b(counts?|number|temp|temperature|pressure)\b|{_NEVER_NEGATIVE}|{_DIRECTION}"
_CONCENTRATION_UNITS = r"pp[mbt]v?|[uµμnm]g ?(/ ?(m\^?3|l)|m\^?-3|l-1)"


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
    return re.sub(r"[_\W\d]+", " ", text.lower())


def _unit(variable: xr.Variable) -> str:
    return str(variable.attrs.get("units", "")).strip().lower()


def named_in(dataset: xr.Dataset, *keys: str) -> set[str]:
    """The variables that some attributes point to, wherever xarray has put those."""
    return {
        name
        for variable in dataset.variables.values()
        for key in keys
        for name in str(variable.attrs.get(key, variable.encoding.get(key) or "")).split()
        if name in dataset.variables
    }


def linked(dataset: xr.Dataset) -> set[str]:
    """The variables that describe others. An ancillary one may be a quantity in its own right."""
    return named_in(dataset, *_LINKS) | {
        name
        for name in named_in(dataset, "ancillary_variables")
        if not re.fullmatch(
            r"(?!.*(flag|number_of|error|uncertainty))\w+",
            str(dataset.variables[name].attrs.get("standard_name", "")),
        )
    }


def is_label(name: Hashable, variable: xr.Variable) -> bool:
    """Whether its name and attributes alone show that a variable is no measurement."""
    attrs = variable.attrs
    located = place(name, variable) in ("lat", "lon")
    return bool(
        variable.dtype.kind not in "iuf"
        or (set(FLAG_KEYS) & set(attrs) and reserved_codes(variable) is None)
        or "cf_role" in attrs
        or (located and not re.search(_DIRECTION, words(name, variable)))
        or attrs.get("axis") in ("X", "Y", "Z")
        or re.search(r"_(bnds|bounds)$", str(name))
        or (variable.ndim == 1 and re.fullmatch(_CALENDAR_FIELD, str(name), re.I))
        or is_time(variable)
    )


def has_no_unit(variable: xr.Variable) -> bool:
    return bool(re.fullmatch(_NO_UNIT, _unit(variable)))


def is_class(name: Hashable, variable: xr.Variable, sample: Array) -> bool:
    """Whether a variable with no unit holds codes: whole numbers, few or named so."""
    seen, text = sample[np.isfinite(sample)], words(name, variable)
    if (seen != np.rint(seen)).any():
        return False
    if re.search(_CODE, f"{text} {_unit(variable)}"):
        return True
    if re.search(_AMOUNT, text):
        return False
    distinct = np.unique(seen)
    if len(distinct) == 1:
        return distinct[0] in (0, 1) and seen.size < sample.size
    return 0 < len(distinct) <= min(20, seen.size / 4)


def find_meaning(
    name: Hashable, variable: xr.Variable, sample: Array, valid: tuple[float, float]
) -> Meaning:
    """`sample` is (time, points), with gaps as NaN."""
    text, unit = words(name, variable), _unit(variable)
    seen = sample[np.isfinite(sample)]
    if not seen.size:
        return Meaning(valid)
    if circle := _circle(text, unit, seen):
        return Meaning(circle=circle)
    low, high = _physical_bounds(text, unit, seen)
    low, high = max(low, valid[0]), high if math.isinf(valid[1]) else valid[1]
    # Series that never move, such as land stored as zeros, say nothing about piling up.
    moving = sample[:, np.fmax.reduce(sample) > np.fmin.reduce(sample)]
    values, counts = np.unique(moving[np.isfinite(moving)], return_counts=True)
    if not values.size:
        return Meaning((low, high), piled=bool((seen == low).all()))  # a dry spell
    on_low = _piles_up(values, counts, low, seen.min())
    on_high = _piles_up(values[::-1], counts[::-1], high, seen.max())
    low = max(low, float(seen.min())) if on_low else low
    high = min(high, float(seen.max())) if on_high else high
    return Meaning((low, high), on_low or on_high)


def _circle(text: str, unit: str, seen: Array) -> tuple[float, float] | None:
    """A direction is an angle that is named so, or that takes up the whole compass."""
    named = re.search(_DIRECTION, text)
    if re.fullmatch(_ANGLE, unit):
        is_direction = named or 330 < np.ptp(seen) <= 360
    else:
        is_direction = named and not unit and seen.min() >= 0 and 180 < seen.max() <= 360
    if not is_direction or re.search(_SPREAD, text):
        return None
    period = 2 * math.pi if unit.startswith("rad") else 360.0
    return (-period / 2 if seen.min() < 0 and seen.max() < 0.75 * period else 0.0), period


def _physical_bounds(text: str, unit: str, seen: Array) -> tuple[float, float]:
    # Noise may cross a physical bound, but not for most values: then the name misleads.
    if np.mean(seen < 0) >= 0.35:
        return -math.inf, math.inf
    if re.search(_SIGNED, text):
        return 0.0 if re.search(_SPREAD, text) and seen.min() >= 0 else -math.inf, math.inf
    positive = re.search(f"{_NEVER_NEGATIVE}|{_SPREAD}", text)
    low = 0.0 if positive or re.fullmatch(_CONCENTRATION_UNITS, unit) else -math.inf
    full = 100.0 if unit in ("%", "percent") or np.mean(seen > 1.5) > 0.01 else 1.0
    is_share = re.search(_FRACTION, text) and not re.search(r"(mole|mass) fraction", text)
    return low, full if is_share and np.mean(seen > full) < 0.35 else math.inf


def _piles_up(values: Array, counts: Array, bound: float, extreme: float) -> bool:
    """Whether many observations rest on the bound, or on the first of the distinct values."""
    spread = abs(values[-1] - values[0])
    if math.isfinite(bound) and ((away := np.abs(values - bound) / spread) <= 1e-4).any():
        # Packing moves a zero a little, and a model's arithmetic scatters it a very little.
        resting = max(counts[away <= 1e-4].max(), counts[away <= 1e-7].sum())
        return bool(resting > max(1, 0.01 * counts.sum()))
    # Without a known bound, tell a wall from a step's plateau or a sampled wave's crest.
    wall = len(values) > 10 and counts[0] > 4 * counts[1:].max() and values[0] == extreme
    return bool(wall and counts[0] > 0.05 * counts.sum())
