"""A ceiling on the noise: whatever earlier values can predict is not noise.

The priors favour slow signals, so they would take a cycle of a few steps for noise.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ulmda.fields import Array
from ulmda.smoothing.pointwise.series import Series

_ORDER = 6
_VALUES = 2**12
_LEAST_SERIES = 8


def unpredictable_share(series: Series, noise: Array) -> float:
    """The share of the noise variance that an autoregression leaves, if clearly less than all."""
    noise = noise * series.exposure
    columns = np.flatnonzero(series.tunable & (noise > 1e-6 * series.spread))
    if not len(columns) or len(series.steps) < 3 * _ORDER:
        return 1.0
    most = max(_LEAST_SERIES, _VALUES // len(series.steps))
    columns = columns[:: 1 + (len(columns) - 1) // most]
    scaled = (series.values[:, columns] - series.centre[columns]) / np.sqrt(noise[columns])
    windows = sliding_window_view(scaled.T, _ORDER + 1, axis=1)[:, :: 1 + scaled.size // _VALUES]
    whole = ~np.isnan(windows).any(axis=2)
    enough = whole.sum(axis=1) >= 2 * _ORDER
    if not enough.any():
        return 1.0
    windows, count = np.where(whole[..., None], windows, 0)[enough], whole[enough].sum()
    # The last entry of the triangular factor is the norm of the least-squares residual.
    residuals = np.asarray(np.linalg.qr(windows, mode="r"))[:, -1, -1]
    freedom = count - _ORDER * len(windows)
    share = float(residuals @ residuals / freedom)
    # Second differences tell whether these windows merely happen to be quiet ones.
    expected = min(1, np.square(np.diff(windows[..., -3:], 2)).sum() / (6 * count))
    return share if share < 0.9 * expected * np.exp(-4 * np.sqrt(2 / freedom)) else 1.0
