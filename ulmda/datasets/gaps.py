"""Finds the values that a file says, or shows, are not observations."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from ulmda.fields import Array

RANGE_KEYS = ("valid_range", "valid_min", "valid_max")
_BAD = r"(?<!not_)(?<!no_)(bad|fail|missing|invalid|reject|erroneous|wrong|no_data|worst|spike)"
_SENTINELS = (
    -99999,
    -32768,
    -32767,
    -9999,
    -9999.9,
    -999,
    -999.9,
    -99.9,
    -99.99,
    9999,
    99999,
    1e20,
    -1e20,
    1e30,
    -1e30,
    1e35,
)
_HUGE = 9.9e36  # just under NetCDF's default fill value for floats


@dataclass(frozen=True)
class Validity:
    low: float = -np.inf
    high: float = np.inf
    fills: tuple[float, ...] = ()
    """Fill values that the file uses without declaring them."""

    def rejects(self, values: Any) -> Any:
        bad = (values < max(self.low, -_HUGE)) | (values > min(self.high, _HUGE))
        for fill in self.fills:
            bad |= abs(values - fill) <= 2e-7 * abs(fill)
        return bad


def find_validity(variable: xr.Variable, sample: Array) -> tuple[Validity, list[str]]:
    attrs, encoding = variable.attrs, variable.encoding
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    fills, notes = [], []
    if stored.kind in "iu" and stored.itemsize > 1 and "_FillValue" not in encoding:
        fills.append(float(default_fillvals[stored.str[1:]]) * scale + offset)
    seen = sample[np.isfinite(sample) & ~Validity(fills=tuple(fills)).rejects(sample)]
    for extreme in {seen.min(), seen.max()} if seen.size else ():
        rest = seen[seen != extreme]
        is_sentinel = rest.size and np.isclose(extreme, _SENTINELS, rtol=2e-7).any()
        if is_sentinel and np.abs(rest - extreme).min() > max(np.ptp(rest), abs(extreme) / 2):
            fills.append(float(extreme))
            notes.append(f"{extreme:g} is taken as a fill value")
            seen = rest

    declared = attrs.get(
        "valid_range", (attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf))
    )
    try:
        limits = np.array(declared, float).reshape(2)
    except ValueError:
        return Validity(fills=tuple(fills)), [
            *notes,
            "its valid range is not two numbers, so it is ignored",
        ]
    # CF states the range in the stored type, but many files give it unpacked, as floats.
    if any(np.asarray(attrs[key]).dtype.kind == stored.kind for key in RANGE_KEYS if key in attrs):
        if str(encoding.get("_Unsigned")).lower() == "true":
            limits[np.isfinite(limits)] %= 2 ** (8 * stored.itemsize)
        limits = np.sort(limits * scale + offset)
        if (scale, offset) != (1, 0):
            limits += np.array([-0.01, 0.01]) * abs(scale)  # unpacking rounds
    validity = Validity(float(limits[0]), float(limits[1]), tuple(fills))
    if seen.size and validity.rejects(seen).all():
        return Validity(fills=tuple(fills)), [
            *notes,
            "its valid range rejects every value, so it is ignored",
        ]
    return validity, notes


def marked_bad(dataset: xr.Dataset, name: str) -> xr.Variable | None:
    """Where the quality flags of a variable call it bad."""
    variable = dataset.variables[name]
    if "ulmda_method" in variable.attrs:
        return None  # The flags of an analysis describe the observations behind it.
    usual = {
        f"qc_{name}",
        *(f"{name}_{end}" for end in ("qc", "quality_control", "flag")),
        "quality_level",
    }
    names = {
        n.lower() for n in usual | set(str(variable.attrs.get("ancillary_variables", "")).split())
    }
    bad = None
    for key, flags in dataset.variables.items():
        if (
            str(key).lower() in names
            and set(flags.dims) <= set(variable.dims)
            and flags.dtype.kind in "iuf"
        ):
            for mask, value in _bad_flags({**dataset.attrs, **flags.attrs}):
                codes = flags.fillna(0).astype(np.int64) & mask
                hit = (codes != 0 if value is None else codes == value) & flags.notnull()
                bad = hit if bad is None else bad | hit
    return bad


def _bad_flags(attrs: dict) -> list[tuple[int, int | None]]:
    """Pairs of a bit mask and the bad value under it (None for any), from CF or ARM attributes."""
    bits = [
        re.fullmatch(r"(?:qc_)?bit_(\d+)_assessment", k)
        for k, v in attrs.items()
        if str(v).lower() == "bad"
    ]
    found: list[tuple[int, int | None]] = [(1 << int(bit[1]) - 1, None) for bit in bits if bit]
    meanings = attrs.get("flag_assessments", attrs.get("flag_meanings", ""))
    masks, values = (
        [
            int(n)
            for n in re.findall(
                r"-?\d+(?:\.0*)?", str(np.ravel(attrs.get(key, [])).tolist()).replace(".0", "")
            )
        ]
        for key in ("flag_masks", "flag_values")
    )
    for index, meaning in enumerate(" ".join(np.ravel(meanings).astype(str)).lower().split()):
        if re.search(_BAD, meaning) and index < max(len(masks), len(values)):
            found.append(
                (
                    masks[index] if index < len(masks) else -1,
                    values[index] if index < len(values) else None,
                )
            )
    return found
