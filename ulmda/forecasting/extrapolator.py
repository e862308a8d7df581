"""Running a few extrapolation filters over every point, each weighed by its recent errors there.

A point keeps its last values on a lattice of whole steps. While it is unobserved the lattice
stands still and the lead grows; its next observation fills the steps between.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from ulmda.compiling import compiling
from ulmda.fields import Array
from ulmda.forecasting import State
from ulmda.forecasting.chebyshev import Filter

LONGEST_REACH = 128
_ERROR_MEMORY = 24
_HANDICAP = 1.1
"""On the errors of all but the filter that did best overall, which chance should not unseat."""
_FILTERS = 5
Five = tuple[Any, Any, Any, Any, Any]
# These loops allocate nothing, and counting references (_nrt) would cost more than their sums.
_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp"}, "_nrt": False}
_compiled = compiling(**_OPTIONS)
_inlined = numba.njit(forceinline=True, **_OPTIONS)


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
            "errors": np.full((points, _FILTERS), np.inf, np.float32),
        }
        state["errors"][:, : len(self.filters)] = 1
        # All but a point's last observations would be forgotten anyway.
        seen, needed = np.isfinite(values), self.memory + 3 * _ERROR_MEMORY
        seen &= np.cumsum(seen[::-1], axis=0, dtype=np.int32)[::-1] <= needed
        rows = seen.any(axis=1)
        self.advance(state, times[rows], np.where(seen[rows], values[rows], np.nan))
        return state

    def advance(self, state: State, times: Array, values: Array) -> None:
        """Take in float64 values of shape (time, points)."""
        _advance(np.array(times, float), values, *self._parts(state), self.scale, self.noise)

    def predict(self, state: State, times: Array) -> tuple[Array, Array]:
        """Forecasts (time, points), and each point's recent squared error over `scale`²."""
        points = len(state["window"])
        mean, recent = np.empty((len(times), points)), np.empty(points, np.float32)
        _predict(np.array(times, float), mean, recent, *self._parts(state), self.scale)
        return mean, recent

    def _parts(self, state: State) -> tuple[Array, ...]:
        taps = _table(self.filters, self.memory, self.reach, self.noise)
        return state["anchors"], state["window"], state["errors"], taps


@lru_cache(maxsize=16)
def _table(filters: tuple[Filter, ...], memory: int, reach: int, noise: float) -> Array:
    """Taps (whole leads from 0, _FILTERS, memory). Spare places hold zeros."""
    taps = np.zeros((reach + 1, _FILTERS, memory), np.float32)
    for which, each in enumerate(filters):
        taps[:, which] = each.taps(memory, np.arange(reach + 1.0)).clip(-1e12, 1e12)
        # The filtered state lies between the last value and its forecast, by the noise's share.
        ahead = taps[1, which]
        share = min(noise, 1 / (1 + float(ahead @ ahead)))
        taps[0, which] = np.r_[share * (ahead[0] + ahead[1]), share * ahead[2:], 1 - share]
    return np.where(abs(taps) < 1e-12, 0, taps)


@_inlined
def _filtered(taps: Array, lead: int, window: Array, point: int) -> Five:
    """All filters in one pass over the window, so that the sums stay in registers."""
    a = b = c = d = e = np.float32(0)
    row = np.uint64(min(lead, len(taps) - 1))
    for place in range(window.shape[1]):
        value = window[point, place]
        a += taps[row, 0, place] * value
        b += taps[row, 1, place] * value
        c += taps[row, 2, place] * value
        d += taps[row, 3, place] * value
        e += taps[row, 4, place] * value
    return a, b, c, d, e


@_inlined
def _trust(errors: Array, point: int) -> tuple[Five, float]:
    """Each filter's weight, as the eighth power of its precision; and the least error."""
    a, b, c = errors[point, 0], errors[point, 1], errors[point, 2]
    d, e = errors[point, 3], errors[point, 4]
    least = min(a, b, c, d, e)
    a, b, c, d, e = (
        _eighth(least, a),
        _eighth(least, b),
        _eighth(least, c),
        _eighth(least, d),
        _eighth(least, e),
    )
    unit = np.float32(1) / (a + b + c + d + e)
    return (a * unit, b * unit, c * unit, d * unit, e * unit), least


@_inlined
def _eighth(least: Any, error: Any) -> Any:
    ratio = least / error
    return ratio**8 if ratio > 0.1 else np.float32(0)


@_inlined
def _mixed(taps: Array, lead: int, window: Array, trust: Five, point: int) -> float:
    a, b, c, d, e = trust
    total, row = np.float32(0), np.uint64(lead)
    for place in range(window.shape[1]):
        tap = a * taps[row, 0, place] + b * taps[row, 1, place] + c * taps[row, 2, place]
        total += (tap + d * taps[row, 3, place] + e * taps[row, 4, place]) * window[point, place]
    return float(total)


@_inlined
def _forecast(taps: Array, lead: float, window: Array, trust: Five, point: int) -> float:
    lead = min(lead, len(taps) - 1)
    whole = max(int(lead), 0)
    value = _mixed(taps, whole, window, trust, point)
    if lead != whole:
        value += (lead - whole) * (_mixed(taps, whole + 1, window, trust, point) - value)
    return value


@_compiled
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
        trust, least = _trust(errors, point)
        recent[point] = np.nan if np.isnan(base) else least
        for row in range(len(times)):
            lead = 0.0 if np.isnan(base) else times[row] - newest
            mean[row, point] = base + scale * _forecast(taps, lead, window, trust, point)


@_compiled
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
            value = min(max((values[row, point] - anchors[point, 0]) / scale, -1e15), 1e15)
            lead = times[row] - anchors[point, 1]
            steps = int(min(lead + 0.5, 1e15))
            anchors[point, 1] += steps
            expected = _filtered(taps, steps, window, point)
            begin = end = value
            if lead != 1:
                trust = _trust(errors, point)[0]
                forecast = _forecast(taps, float(steps), window, trust, point)
                if lead != steps:
                    # Move the value along the forecast, to the nearest whole step.
                    value += forecast - _forecast(taps, lead, window, trust, point)
                # The longer a gap, the more the value that ends it counts against the forecast.
                doubt = max(1 - noise, 0.05) * steps * np.sqrt(steps)
                begin = _forecast(taps, 0.0, window, trust, point)
                end = value + (forecast - value) * noise / (doubt + noise + 1e-12)
            if steps == 0:
                window[point, size - 1] = (window[point, size - 1] + value) / 2
                continue
            if steps <= 3:
                for which in range(_FILTERS):
                    square = min((value - expected[which]) ** 2, 1e30) + 1e-12
                    errors[point, which] *= 1 - 1 / _ERROR_MEMORY
                    errors[point, which] += square * (_HANDICAP if which else 1.0) / _ERROR_MEMORY
            kept = max(size - steps, 0)
            for place in range(kept):
                window[point, place] = window[point, np.uint64(place + steps)]
            for place in range(kept, size - 1):
                window[point, place] = end + (begin - end) * (size - 1 - place) / steps
            window[point, size - 1] = value
