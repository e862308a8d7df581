"""A regression for each point, on its own past and the leading modes of the patch it lies in.

It learns what differs from place to place, such as which station lies upwind, and needs a longer
history than the stencil. It is the ULM's ridge regression, solved for a whole patch at once.
"""

import numpy as np

from ulmda.fields import Array, compact_shape
from ulmda.forecasting import State
from ulmda.forecasting.averages import OWN, Past
from ulmda.forecasting.leads import LADDER, fill_gaps, rungs_within

RUNGS = rungs_within(32)
FEWEST_STEPS = 120
MOST_POINTS = 2**17
"""The coefficients take up to 1.6 kB a point."""
_PATCH, _MODES = 36, 12
_SHARED = [0, 2]  # the averages whose modes are regressors
_HISTORY = 4096
_PENALTIES = 10.0 ** np.arange(-6, 2.1, 0.5)


def start_modes(times: Array, anomalies: Array, shape: tuple[int, ...], rungs: int) -> State:
    patches = _patches(shape)
    count, size = patches.shape
    modes = min(_MODES, size)
    loadings = np.zeros((count, size, modes), np.float32)
    coefficients = np.zeros((count, size, rungs, OWN + len(_SHARED) * modes), np.float32)
    for index, patch in enumerate(patches):
        inside = np.flatnonzero(patch >= 0)
        values = anomalies[-_HISTORY:, patch[inside]]
        if np.isfinite(values).any():
            fit = _fit_patch(times[-_HISTORY:], values, modes, rungs)
            loadings[index, inside], coefficients[index, inside] = fit
    return {"patches": patches, "loadings": loadings, "coefficients": coefficients}


def predict_modes(state: State, past: Past) -> Array:
    """Departures (rungs, points) from the mean."""
    patches, coefficients = state["patches"], state["coefficients"]
    design = _regressors(Past(past.channels[patches]), state["loadings"])
    # The place -1 takes what was computed for the padding.
    forecasts = np.empty((len(past.channels) + 1, coefficients.shape[2]))
    forecasts[patches] = (coefficients @ design[..., None])[..., 0]
    return forecasts[:-1].T


def _patches(shape: tuple[int, ...]) -> Array:
    """Flat indices (patches, points) of compact boxes, padded with -1."""
    shape = shape or (1,)
    sides = compact_shape(shape, _PATCH)
    index = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    index = np.pad(index, [(0, -n % side) for n, side in zip(shape, sides)], constant_values=-1)
    boxes = index.reshape([k for n, side in zip(index.shape, sides) for k in (n // side, side)])
    boxes = boxes.transpose(*range(0, boxes.ndim, 2), *range(1, boxes.ndim, 2))
    return boxes.reshape(-1, int(np.prod(sides)))


def _regressors(past: Past, loadings: Array) -> Array:
    """(..., points, columns) for loadings (..., points, modes)."""
    own = past.departures
    # A point in a gap keeps its last averages: fading them would undo what the fit relies on.
    shared = own[..., _SHARED]
    modes = (shared.swapaxes(-1, -2) @ loadings).reshape(*own.shape[:-2], 1, -1)
    return np.concatenate([own, np.broadcast_to(modes, (*own.shape[:-1], modes.shape[-1]))], -1)


def _fit_patch(times: Array, values: Array, modes: int, rungs: int) -> tuple[Array, Array]:
    """Loadings (points, modes) and coefficients (points, rungs, columns)."""
    filled = np.nan_to_num(fill_gaps(times, values)).astype(np.float32)
    centred = filled - filled.mean(axis=0)
    loadings = np.zeros((values.shape[1], modes), np.float32)
    leading = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :modes]
    loadings[:, : leading.shape[1]] = leading

    # Rows are the same for all leads, so one decomposition a point serves them all.
    origins = max(int(np.searchsorted(times, times[-1] - LADDER[RUNGS - 1])), 1)
    past = Past(Past.trace(times, values).channels[:origins])
    later = np.searchsorted(times, times[:origins, None] + LADDER[:rungs] - 0.5)
    seen = np.isfinite(values[:origins]).T[:, :, None]
    design = np.multiply(_regressors(past, loadings).swapaxes(0, 1), seen, order="C")
    targets = (filled.T.take(later, axis=1, mode="clip") - past.mean.T[:, :, None]) * seen
    return loadings, _ridge(design, targets, seen.sum(axis=1))


def _ridge(design: Array, targets: Array, counts: Array) -> Array:
    """For each lead, the penalty with the least Akaike criterion over the patch's points."""
    transposed = design.swapaxes(1, 2)
    spectrum, vectors = np.linalg.eigh((transposed @ design).astype(float))
    spectrum = spectrum.clip(0)
    moments = vectors.swapaxes(1, 2) @ (transposed @ targets)
    totals = np.einsum("ptr,ptr->pr", targets, targets).astype(float) + 1e-30
    penalties = _PENALTIES * totals[:, 0].mean()
    gains = 1 / (spectrum[:, None] + penalties[:, None])
    shares = spectrum[:, None] * gains
    residuals = totals[:, None] - (gains * (2 - shares)) @ np.square(moments)
    # Forecasts at a lead overlap, so they hold that many times fewer independent errors.
    independent = counts[:, None] / np.array(LADDER[: targets.shape[2]])
    misfit = independent * np.log(np.maximum(residuals / totals[:, None], 1e-6))
    best = (misfit + 2 * shares.sum(axis=2, keepdims=True)).sum(axis=0).argmin(axis=0)
    return (gains[:, best] * moments.swapaxes(1, 2)) @ vectors.swapaxes(1, 2)
