"""Finding the periodic part of a variable: calendar cycles, tides and other sharp spectral lines.

A wave counts when its power stands far above that of the frequencies beside it. So slow weather
is not mistaken for a season, as it would be if the residuals were taken to be white.
"""

from itertools import pairwise

import numpy as np

from ulmda.fields import Array, Record, stride
from ulmda.forecasting.climate import Climate, fit_waves, wave_columns, wave_values
from ulmda.forecasting.leads import columns, mean_square, variance

_SERIES = 16
_MOST_WAVES = 16
_HARMONICS = 6
_LONGEST_SPAN = 2**17
# Power over its background. A line found by searching has had many more chances.
_CYCLE_RATIO, _OVERTONE_RATIO, _SEARCH_RATIO = 2.0, 4.0, 30.0


def fit_climate(record: Record, search: bool = False) -> Climate:
    """The harmonics of the record's cycles that stand out and, with `search`, any other line."""
    sample = record.sample(2**18, steps=2**16)
    block = max(sample, key=lambda part: np.isfinite(part.values).sum())
    total = variance(sample)
    if not (total and (search or record.cycles)) or len(block.times) < 8:
        return Climate((), (), total)
    # Patches of the same times together say more about the whole grid.
    alike = [columns(part.values) for part in sample if np.array_equal(part.times, block.times)]
    recent = block.times > block.times[-1] - _LONGEST_SPAN
    times, values = block.times[recent], _some_series(np.hstack(alike)[recent])
    if not values.size:
        return Climate((), (), total)
    lines = _Lines(times, values)
    before = lines.residual_square
    lines.add_calendar(record.cycles)
    if search:
        lines.add_peaks()
    return Climate(*lines.shrunk(record.cycles), total * lines.residual_square / before)


def _some_series(values: Array) -> Array:
    """A few well-observed series that vary, centred and of about unit size."""
    counts = np.isfinite(values).sum(axis=0)
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    usable = np.flatnonzero(varies & (counts >= max(8, counts[varies].max(initial=0) / 2)))
    chosen = values[:, np.random.default_rng(0).permutation(usable)[:_SERIES]].astype(float)
    chosen -= np.nanmean(chosen, axis=0)
    return chosen / np.sqrt(mean_square([chosen]))


class _Lines:
    """A growing set of frequencies, with the residuals of their least-squares fit."""

    frequencies: Array
    waves: Array
    residuals: Array
    from_calendar: int
    """How many of the first frequencies the calendar gave."""
    fixed: int
    """How many of them may not be refined."""

    def __init__(self, times: Array, values: Array) -> None:
        self.times = times - (times[0] + times[-1]) / 2
        self.slots = np.rint(times - times[0]).astype(int)
        self.span = int(self.slots[-1]) + 1
        self.seen, self.values = np.isfinite(values).astype(float), np.nan_to_num(values)
        self.shortest = 2 * stride(times, self.seen > 0)
        self.count = self.seen.sum(axis=0).mean()
        self._fit(np.empty(0))

    @property
    def residual_square(self) -> float:
        return float(np.square(self.residuals).sum() / self.seen.sum())

    def add_calendar(self, cycles: tuple[float, ...]) -> None:
        for harmonic in range(1, _HARMONICS + 1):
            for period in cycles:
                if self.span >= 0.95 * period and self.shortest * harmonic <= period:
                    expected = _CYCLE_RATIO if harmonic == 1 else _OVERTONE_RATIO
                    self._try(harmonic / period, expected * (1 if self.span >= 1.9 * period else 3))
        self.from_calendar = self.fixed = len(self.frequencies)

    def add_peaks(self) -> None:
        while len(self.frequencies) < _MOST_WAVES and self.residual_square > 1e-14:
            self._release()
            power = self._periodogram(padding=4)
            grid = np.arange(len(power)) / (4 * self.span)
            # Three turns at least, or a wave cannot be told from a swing.
            ratio = np.where(
                grid * self.span >= 3, power / _background(power[::4], grid * self.span), 0
            )
            tall = np.where((ratio > _SEARCH_RATIO / 4) & (grid * self.shortest <= 1), power, 0)
            peaks = np.flatnonzero((tall > np.roll(tall, 1)) & (tall >= np.roll(tall, -1)))
            tallest = peaks[np.argsort(-power[peaks])[:3]]
            if not any(self._try(grid[peak], _SEARCH_RATIO, refine=True) for peak in tallest):
                break

    def shrunk(self, cycles: tuple[float, ...]) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Periods, and the penalties that shrink each wave by the background's share of it."""
        size = len(self.frequencies)
        squares = np.square(self.waves[1:]).mean(axis=1)
        power = (squares[:size] + squares[size:]) * self.count / 4
        spectrum, bins = self._periodogram(), self.frequencies * self.span
        # The top of a broad resonance is no line: it leaves power beside it, and will not last.
        beside = np.rint(bins)[:, None].astype(int) + np.r_[-5:-1, 2:6]
        shoulders = np.median(spectrum[beside.clip(1, len(spectrum) - 1)], axis=1) / np.log(2)
        lasting = self.from_calendar > np.arange(size)
        lasting |= power > _SEARCH_RATIO * shoulders
        # A year and a day are expected. Other waves were picked for their size, which flatters it.
        expected = np.isin(self.frequencies, 1 / np.array(cycles))
        floor = _background(spectrum, bins) * np.where(expected, 1, _OVERTONE_RATIO)
        kept = lasting & (power > floor)
        penalties = self.count / 2 * floor[kept] / (power - floor)[kept] + 1e-6
        return tuple((1 / self.frequencies[kept]).tolist()), tuple(penalties.tolist())

    def _release(self) -> None:
        """Let the calendar's frequencies move if that helps much: a tide may lie beside one."""
        if not self.fixed:
            return
        state, before = (self.frequencies, self.waves, self.residuals), self.residual_square
        fixed, self.fixed = self.fixed, 0
        for _ in range(3):
            self._refine()
        floor = _background(self._periodogram(), state[0][:fixed] * self.span).max()
        if (before - self.residual_square) * self.count / 2 <= _SEARCH_RATIO * floor:
            self.fixed, (self.frequencies, self.waves, self.residuals) = fixed, state

    def _try(self, frequency: float, ratio: float, refine: bool = False) -> bool:
        """Add a frequency if it is distinct, affordable and strong."""
        kept, before = self.frequencies, self.residual_square
        if 4 * len(kept) + 6 > self.count or (abs(kept - frequency) * self.span < 0.7).any():
            return False
        state = self.waves, self.residuals
        self._fit(np.append(kept, frequency))
        for _ in range(3 * refine):
            self._refine()
        power = (before - self.residual_square) * self.count / 2
        # One band may be low by chance, and a search would find it.
        bins = self.frequencies[-1] * self.span * (np.array([0.7, 1, 1.4]) if refine else 1)
        if power > ratio * _background(self._periodogram(), bins).max():
            return True
        self.frequencies, (self.waves, self.residuals) = kept, state
        return False

    def _fit(self, frequencies: Array) -> None:
        self.frequencies, periods = frequencies, 1 / frequencies
        penalties = np.full(len(periods), 1e-6)
        self.waves = fit_waves(self.times, periods, penalties, self.values, self.seen)
        self.residuals = self.seen * (self.values - wave_values(self.times, periods, self.waves))

    def _refine(self) -> None:
        """One Gauss-Newton step on the frequencies that the calendar does not give."""
        cosines, sines = np.split(wave_columns(self.times, 1 / self.frequencies)[:, 1:], 2, axis=1)
        even, odd = np.split(self.waves[1:].T, 2, axis=1)
        # A first few series hold enough to place a line, and bound the memory.
        some = slice(max(1, 2**16 // len(self.times)))
        slopes = cosines[:, None] * odd[some] - sines[:, None] * even[some]
        slopes *= (2 * np.pi * self.times[:, None] * self.seen[:, some])[:, :, None]
        slopes = slopes.reshape(-1, len(self.frequencies))[:, self.fixed :]
        step = np.linalg.lstsq(slopes.T @ slopes, slopes.T @ self.residuals[:, some].ravel())[0]
        step = np.r_[np.zeros(self.fixed), step].clip(-0.25 / self.span, 0.25 / self.span)
        self._fit(self.frequencies + step)

    def _periodogram(self, padding: int = 1) -> Array:
        """Of the residuals, averaged over the series, and scaled to the variance of white noise."""
        lattice = np.zeros((self.values.shape[1], self.span))
        lattice[:, self.slots] = self.residuals.T
        transform = np.fft.rfft(lattice, padding * self.span)
        return (np.square(transform.real) + np.square(transform.imag)).mean(axis=0) / self.count


def _background(power: Array, bins: Array) -> Array:
    """The smooth level of a periodogram at fractional bins, from medians over narrow bands."""
    edges = [1]
    while edges[-1] < len(power):
        edges.append(edges[-1] + min(max(6, edges[-1] // 3), 32 + len(power) // 64))
    edges[max(len(edges) - 2, 1) :] = [len(power)]
    bands = list(pairwise(edges))
    # The median of exponential variables is ln 2 times their mean.
    levels = [np.sort(power[a:b])[(b - a) // 2] / np.log(2) + 1e-30 for a, b in bands]
    places, logs = np.log([(a + b - 1) / 2 for a, b in bands]), np.log(levels)
    wanted = np.log(np.maximum(bins, 1))
    # A spectrum that rises towards the lowest band goes on rising within it.
    slope = np.clip((logs[0] - logs[1]) / (places[1] - places[0]), 0, 2) if len(bands) > 1 else 0
    return np.exp(np.interp(wanted, places, logs) + slope * (places[0] - wanted).clip(0))
