"""The ULM along time, for many series at once."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from ulmda.fields import Array


class Smoothed(NamedTuple):
    mean: Array
    std: Array
    noise_std: Array
    """The noise level of each series."""
    length: Array
    """The kernel length of each series, in steps."""


def smooth_series(
    times: Array,
    values: Array,
    weights: Array | None = None,
    noise_std: float | Array | None = None,
) -> Smoothed:
    """Smooth each column of `values` (time, series) with settings of its own."""
    seen = np.isfinite(values)
    filled = np.zeros(values.shape)
    for j in np.flatnonzero(seen.any(0)):
        filled[:, j] = np.interp(times, times[seen[:, j]], values[seen[:, j], j])
    centre, spread = filled.mean(0), filled.var(0) + 1e-200
    waves = dct(filled - centre, axis=0, norm="ortho")
    found = (waves[len(waves) // 2 :] ** 2).mean(0) / np.maximum(seen.mean(0), 0.01) ** 2
    noise = (found if noise_std is None else np.square(noise_std)) + 1e-10 * spread
    lengths = np.geomspace(0.5, 500, 30)
    omega = np.pi * np.arange(len(times)) / len(times)
    spectra = 3.7 * lengths[:, None] / (1 + (omega * lengths[:, None]) ** 2 / 3) ** 4
    totals = (s[:, None] * spread + noise for s in spectra)
    best = np.argmin([(np.log(t) + waves**2 / t).sum(0) for t in totals], axis=0)
    gain = 1 - noise / (spectra[best].T * spread + noise)
    empty = np.where(seen.any(0), 0, np.nan)
    mean = idct(waves * gain, axis=0, norm="ortho") + centre + empty
    std = np.sqrt(noise * gain.mean(0)) * np.where(seen, 1, 1.5) + empty
    kind = values.dtype
    return Smoothed(mean.astype(kind), std.astype(kind), np.sqrt(noise), lengths[best])
