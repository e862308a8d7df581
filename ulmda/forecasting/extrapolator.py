"""Running a few extrapolation filters over every point, each weighed by its recent errors there.

A point keeps its last values on a lattice of whole steps. While it is unobserved the lattice
stands still and the lead grows; its next observation fills the steps between.
"""

from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np

from ulmda.fields import Array
from ulmda.forecasting.chebyshev import Filter

State = dict[str, Array]
LONGEST_REACH = 128
_ERROR_MEMORY = 24
_FAST = {"contract", "reassoc", "arcp"}


@dataclass(frozen=True)
class Extrapolator:
    filters: tuple[Filter, ...]
    memory: int
    scale: float
    """The unit of the state: about the one-step error, so that float32 serves any data."""
    noise: float = 0.0
    """The variance of the noise, in that unit."""
    reach: int = LONGEST_REACH
    """The lead at which the forecast stops moving."""

    def start(self, times: Array, values: Array) -> State:
        points = values.shape[1]
        state = {
            # The first value, and the time of the newest place in the window.
            "anchors": np.full((points, 2), np.nan),
            "window": np.zeros((points, self.memory), np.float32),
            "errors": np.ones((points, len(self.filters)), np.float32),
        }
        # All but a point's last observations would be forgotten anyway.
        seen = np.isfinite(values)
        needed = self.memory + 3 * _ERROR_MEMORY
        later = np.zeros(points, int)
        for end in range(len(times), 0, -needed):
            rows = slice(max(end - needed, 0), end)
            present = seen[rows].sum(axis=0)
            seen[rows] &= later < needed
            later += present
        rows_used = seen.any(axis=1)
        self.advance(state, times[rows_used], np.where(seen[rows_used], values[rows_used], np.nan))
        return state

    def advance(self, state: State, times: Array, values: Array) -> None:
        """Take in float64 values of shape (time, points)."""
        _advance(np.array(times, float), values, *self._parts(state), self.scale, self.noise)

    def predict(self, state: State, times: Array) -> tuple[Array, Array]:
        """Forecasts (time, points), and each point's recent squared error over `scale`²."""
        points = len(state["window"])
        mean, recent = np.empty((len(times), points)), np.empty(points)
        _predict(np.array(times, float), mean, recent, *self._parts(state), self.scale)
        return mean, recent

    def _parts(self, state: State) -> tuple[Array, ...]:
        taps = _table(self.filters, self.memory, self.reach)
        return state["anchors"], state["window"], state["errors"], taps


@lru_cache(maxsize=16)
def _table(filters: tuple[Filter, ...], memory: int, reach: int) -> Array:
    """Taps (whole leads from 0, filters, memory)."""
    taps = np.stack([each.taps(memory, np.arange(reach + 1.0)) for each in filters], axis=1)
    return np.where(abs(taps) < 1e-12, 0, taps.clip(-1e12, 1e12)).astype(np.float32)


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy", inline="always")
def _filtered(taps: Array, lead: int, which: int, window: Array, point: int) -> float:
    total = np.float32(0)
    for place in range(window.shape[1]):
        total += taps[lead, which, place] * window[point, place]
    return total  # type: ignore[return-value]


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _forecast(taps: Array, lead: float, window: Array, errors: Array, point: int) -> float:
    """The filters' mean, each weighed by the eighth power of its precision."""
    lead = min(lead, len(taps) - 1)
    whole = min(max(int(lead), 0), len(taps) - 1)
    least = errors[point, 0]
    for which in range(errors.shape[1]):
        least = min(least, errors[point, which])
    total = weights = 0.0
    for which in range(errors.shape[1]):
        weight = (least / errors[point, which]) ** 8
        if weight > 1e-3:
            value = _filtered(taps, whole, which, window, point)
            if lead != whole:
                value += (lead - whole) * (_filtered(taps, whole + 1, which, window, point) - value)
            total += weight * value
            weights += weight
    return total / weights


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _predict(
    times: Array,
    mean: Array,
    recent: Array,
    anchors: Array,
    window: Array,
    errors: Array,
    taps: Array,
    scale: float,
) -> None:
    for point in range(len(window)):
        base, newest = anchors[point, 0], anchors[point, 1]
        recent[point] = errors[point, 0]
        for which in range(errors.shape[1]):
            recent[point] = min(recent[point], errors[point, which])
        for row in range(len(times)):
            mean[row, point] = base
            if not np.isnan(base):
                lead = times[row] - newest
                mean[row, point] += scale * _forecast(taps, lead, window, errors, point)


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _advance(
    times: Array,
    values: Array,
    anchors: Array,
    window: Array,
    errors: Array,
    taps: Array,
    scale: float,
    noise: float,
) -> None:
    size = window.shape[1]
    for row in range(len(times)):
        for point in range(len(window)):
            if np.isnan(values[row, point]):
                continue
            if np.isnan(anchors[point, 0]):
                anchors[point, 0], anchors[point, 1] = values[row, point], times[row]
                continue
            value = (values[row, point] - anchors[point, 0]) / scale
            lead = times[row] - anchors[point, 1]
            steps = int(min(lead + 0.5, 1e15))
            if abs(lead - steps) > 1e-6 and steps < len(taps):
                # Move the value along the forecast, to the nearest whole step.
                value += _forecast(taps, float(steps), window, errors, point)
                value -= _forecast(taps, lead, window, errors, point)
            anchors[point, 1] += steps
            if steps == 0:
                window[point, size - 1] = (window[point, size - 1] + value) / 2
                continue
            begin = end = value
            if steps > 1:
                begin, end = _ends_of_gap(taps, steps, window, errors, point, value, noise)
            if 0 < steps <= 3:
                for which in range(errors.shape[1]):
                    miss = value - _filtered(taps, min(steps, len(taps) - 1), which, window, point)
                    square = min(miss * miss, 1e30) + 1e-12
                    errors[point, which] += (square - errors[point, which]) / _ERROR_MEMORY
            kept = max(size - steps, 0)
            for place in range(kept):
                window[point, place] = window[point, np.uint64(place + steps)]
            for place in range(kept, size - 1):
                window[point, place] = end + (begin - end) * (size - 1 - place) / steps
            window[point, size - 1] = value


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _ends_of_gap(
    taps: Array, steps: int, window: Array, errors: Array, point: int, value: float, noise: float
) -> tuple[float, float]:
    """The noise-free values before a gap and at `value`, which ends it."""
    begin = _forecast(taps, 0.0, window, errors, point)
    expected = _forecast(taps, float(steps), window, errors, point)
    # The longer the gap, the more the new value counts against the forecast.
    doubt = max(1 - noise, 0.05) * steps**1.5
    return begin, expected + (value - expected) * doubt / (doubt + noise)
