"""Finds the values that a file says, or shows, are not observations."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from ulmda.fields import Array

RANGE_KEYS = ("valid_range", "valid_min", "valid_max")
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
            bad |= abs(values - fill) <= 2e-7 * abs(fill)
        return bad


def find_validity(variable: xr.Variable, sample: Array) -> tuple[Validity, list[str]]:
    encoding = variable.encoding
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    if stored.kind == "i" and str(encoding.get("_Unsigned")).lower() == "true":
        stored = np.dtype(f"u{stored.itemsize}")
    fills, notes = [], []
    if stored.kind in "iu" and stored.itemsize > 1 and "_FillValue" not in encoding:
        fills.append(float(default_fillvals[stored.str[1:]]) * scale + offset)
    seen = sample[np.isfinite(sample) & ~Validity(fills=tuple(fills)).rejects(sample)]
    for fill in _sentinels(seen):
        fills.append(fill)
        notes.append(f"{fill:g} is taken as a fill value")
        seen = seen[seen != fill]
    unlimited = Validity(fills=tuple(fills))
    try:
        limits = declared_range(variable.attrs)
    except ValueError:
        return unlimited, [*notes, "its valid range is not two numbers, so it is ignored"]
    # CF states the range in the stored type, but many files give it unpacked, as floats.
    kinds = {np.asarray(variable.attrs[k]).dtype.kind for k in RANGE_KEYS if k in variable.attrs}
    if kinds & set("iu" if stored.kind in "iu" else "f"):
        if stored.kind == "u" and "_Unsigned" in encoding:
            limits[np.isfinite(limits)] %= 2 ** (8 * stored.itemsize)
        limits = np.sort(limits * scale + offset)
    slack = 0.01 * abs(scale) if stored.kind in "iu" else 0.0
    validity = Validity(float(limits[0]), float(limits[1]), tuple(fills), slack)
    if seen.size and validity.rejects(seen).all():
        return unlimited, [*notes, "its valid range rejects every value, so it is ignored"]
    return validity, notes


def declared_range(attrs: dict) -> Array:
    ends = (attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf))
    return np.array(attrs.get("valid_range", ends), float).reshape(2)


def _sentinels(seen: Array) -> list[float]:
    """The values at either end that look like marks for a gap, and lie far from all the rest."""
    values, counts = np.unique(seen, return_counts=True)
    marked = [index for index in (0, 1, -2, -1) if len(values) > 1 and _is_mark(values[index])]
    rest = np.delete(values, marked)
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
