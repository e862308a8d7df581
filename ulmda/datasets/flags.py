"""Reads quality flags: CF's meanings, ARM's assessments and the Argo and OceanSITES table."""

import re
from typing import Any

import numpy as np
import xarray as xr

from ulmda.datasets.meaning import words

_BAD = r"(?<!not_)(?<!no_)(bad|fail|missing|invalid|reject|erroneous|wrong|no_data|worst|spike)"
_PASSED = r"(?<!not)_(pass(ed)?|ok)$"
_TABLE_2 = {"flag_values": "3 4 9", "flag_meanings": "probably_bad bad missing"}


def marked_bad(dataset: xr.Dataset, name: str) -> xr.Variable | None:
    """Where the quality flags of a variable call it bad."""
    variable = dataset.variables[name]
    if "ulmda_method" in variable.attrs:
        return None  # The flags of an analysis describe the observations behind it.
    names = {f"qc_{name}", *str(variable.attrs.get("ancillary_variables", "")).split()}
    names |= {f"{name}_{end}" for end in ("qc", "qc_agg", "quality_control", "flag", "flags")}
    if re.search(r"\b(sst|sses)\b|temperature", words(name, variable)):
        names.add("quality_level")  # GHRSST's, which says nothing of the wind or the ice
    names = {name.lower() for name in names}
    bad = None
    for key, flags in dataset.variables.items():
        if str(key).lower() in names and set(flags.dims) <= set(variable.dims):
            # ARM states the meaning of its usual bits once, for the whole file.
            attrs = dataset.attrs | flags.attrs if str(key).startswith("qc_") else flags.attrs
            for mask, value in _bad_flags(attrs):
                hit = _raised(flags, mask, value)
                bad = hit if bad is None else bad | hit
    return bad


def _raised(flags: xr.Variable, mask: str | None, value: str | None) -> xr.Variable:
    if flags.dtype.kind not in "iuf":
        return flags.astype("S16") == str(value).encode()
    codes = flags.fillna(0).astype(np.int64) & int(_number(mask or "-1") or 0)
    return (codes != 0 if value is None else codes == _number(value)) & flags.notnull()


def _number(text: str) -> int | None:
    digits = re.match(r"-?\d+", text)
    return int(digits[0]) if digits else None


def _bad_flags(attrs: dict) -> list[tuple[str | None, str | None]]:
    """Pairs of a bit mask (None for all bits) and the bad value under it (None for any)."""
    if "reference table 2" in str(attrs.get("conventions")) and "flag_meanings" not in attrs:
        attrs = _TABLE_2
    found: list[tuple[str | None, str | None]] = [
        (str(1 << int(bit[1]) - 1), None)
        for key, text in attrs.items()
        if (bit := re.fullmatch(r"(?:qc_)?bit_(\d+)_assessment", key))
        and str(text).lower() == "bad"
    ]
    masks, values = (dict(enumerate(_items(attrs.get(k)))) for k in ("flag_masks", "flag_values"))
    for index, item in enumerate(_items(attrs.get("flag_assessments", attrs.get("flag_meanings")))):
        is_bad = re.search(_BAD, item, re.I) and not re.search(_PASSED, item, re.I)
        if is_bad and (index in masks or index in values):
            found.append((masks.get(index), values.get(index)))
    return found


def _items(listed: Any) -> list[str]:
    """The entries of an array, or of text that is split by commas or else by blanks."""
    items = np.ravel([] if listed is None else listed).astype(str).tolist()
    if len(items) == 1:
        items = items[0].split("," if "," in items[0] else None)
    return ["_".join(item.split()) for item in items]
