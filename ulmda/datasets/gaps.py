"""Finds the values that a file says, or shows, are not observations."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from ulmda.fields import Array

RANGE_KEYS = ("valid_range", "valid_min", "valid_max")
FLAG_KEYS = ("flag_values", "flag_masks", "flag_meanings")
_HUGE = 9.9e36  # just under NetCDF's default fill value for floats


@dataclass(frozen=True)
class Validity:
    low: float = -np.inf
    high: float = np.inf
    fills: tuple[float, ...] = ()
    """Fill values that the file uses without declaring them."""
    slack: float = 0.0
    """How far the rounding in unpacking may carry a valid value past a limit."""

    def rejects(self, values: Any) -> Any:
        low, high = max(self.low - self.slack, -_HUGE), min(self.high + self.slack, _HUGE)
        bad = (values < low) | (values > high)
        for fill in self.fills:
            bad |= abs(values - fill) <= max(2e-7 * abs(fill), self.slack)
        return bad


def find_validity(variable: xr.Variable, sample: Array) -> tuple[Validity, list[str]]:
    stored = _stored_type(variable)
    marks = [] if (reserved := reserved_codes(variable)) is None else reserved.tolist()
    if stored.kind in "iu" and stored.itemsize > 1 and "_FillValue" not in variable.encoding:
        marks.append(default_fillvals[stored.str[1:]])
    slack = 0.01 * abs(variable.encoding.get("scale_factor", 1)) if stored.kind in "iu" else 0
    base = Validity(fills=tuple(_unpacked(variable, marks).tolist()), slack=float(slack))
    seen = sample[np.isfinite(sample) & ~base.rejects(sample)]
    distinct, counts = np.unique(seen, return_counts=True)
    sentinels = _sentinels(distinct, counts)
    notes = [f"{fill:g} is taken as a fill value" for fill in sentinels]
    base = replace(base, fills=(*base.fills, *sentinels))
    distinct = np.setdiff1d(distinct, sentinels) if sentinels else distinct
    try:
        readings = [replace(base, low=low, high=high) for low, high in _readings(variable)]
    except ValueError:
        return base, [*notes, "its valid range is not two numbers, so it is ignored"]
    fitting = (r for r in readings if r.rejects(distinct).sum() <= distinct.size / 2)
    validity = next(fitting, readings[0])
    if distinct.size and validity.rejects(distinct).all():
        return base, [*notes, "its valid range rejects every value, so it is ignored"]
    return validity, notes


def reserved_codes(variable: xr.Variable) -> Array | None:
    """The `flag_values` of a measurement that keeps some numbers for land or cloud, say."""
    try:
        codes = np.ravel(variable.attrs["flag_values"]).astype(float)
        low, high = declared_range(variable.attrs)
    except (KeyError, ValueError):
        return None
    is_packed = variable.encoding.get("scale_factor", 1) != 1
    return codes if is_packed or ((codes < low) | (codes > high)).all() else None


def _readings(variable: xr.Variable) -> list[list[float]]:
    """What the valid range may mean, the likelier first.

    CF states it in the stored type. In any other type it may as well be unpacked.
    """
    limits = declared_range(variable.attrs)
    packed = sorted(_unpacked(variable, limits).tolist())
    types = {np.asarray(variable.attrs[key]).dtype for key in RANGE_KEYS if key in variable.attrs}
    if types <= {_stored_type(variable), variable.encoding.get("dtype")}:
        return [packed]
    alike = any((kind.kind == "f") == (_stored_type(variable).kind == "f") for kind in types)
    return [packed, limits.tolist()] if alike else [limits.tolist(), packed]


def _stored_type(variable: xr.Variable) -> np.dtype:
    stored = np.dtype(variable.encoding.get("dtype", variable.dtype))
    unsigned = stored.kind == "i" and str(variable.encoding.get("_Unsigned")).lower() == "true"
    return np.dtype(f"u{stored.itemsize}") if unsigned else stored


def _unpacked(variable: xr.Variable, numbers: Any) -> Array:
    numbers, stored = np.array(numbers, float), _stored_type(variable)
    if stored.kind == "u" and "_Unsigned" in variable.encoding:
        numbers[np.isfinite(numbers)] %= 2 ** (8 * stored.itemsize)
    scale, offset = variable.encoding.get("scale_factor", 1), variable.encoding.get("add_offset", 0)
    return numbers * float(scale) + float(offset)


def declared_range(attrs: dict) -> Array:
    ends = (attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf))
    return np.array(attrs.get("valid_range", ends), float).reshape(2)


def _sentinels(values: Array, counts: Array) -> list[float]:
    """Of sorted values, those at either end that look like marks and lie far from the rest."""
    marked = [index for index in (0, 1, -2, -1) if len(values) > 1 and _is_mark(values[index])]
    rest = np.delete(values, marked) if marked else values
    found = {
        float(values[index])
        for index in (marked if rest.size else ())
        if np.abs(rest - values[index]).min() > max(np.ptp(rest), abs(values[index]) / 2)
        and (counts[index] > 1 or not 0 < values[index] < 100)  # One 99 may well be a peak.
    }
    return sorted(found)


def _is_mark(value: float) -> bool:
    """Nines, a vast power of ten, or the end of an integer type."""
    size = abs(value)
    ends = (2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**63)
    return size in ends or bool(re.fullmatch(r"99+(\.9+)?|1e\+[1-3]\d", f"{size:.7g}"))
