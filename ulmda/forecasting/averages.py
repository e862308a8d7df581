"""A point's recent past as a few running averages, from its last value to its mean.

They are the regressors of the lagged regressions. Unlike a row of lagged values they stay few
however long the memory, and gaps and uneven times need no filling.
"""

from typing import NamedTuple

import numpy as np

from ulmda.compiling import compiling
from ulmda.fields import Array

# Time constants in steps. The first average is the last value, and the last is the plain mean.
_SPANS = np.array([1e-9, 0.6, 1.5, 4.0, 12.0, 40.0, 150.0, np.inf])
OWN = len(_SPANS) - 1
_MEAN, _COUNT, _AGE = OWN, OWN + 1, OWN + 2
_STALE_AFTER = 4.0


class Past(NamedTuple):
    """A view of averages of shape (..., points, channels)."""

    channels: Array

    @classmethod
    def empty(cls, points: int) -> "Past":
        return cls(np.zeros((points, _AGE + 1), np.float32))

    @property
    def last(self) -> Array:
        return self.channels[..., 0]

    @property
    def mean(self) -> Array:
        return self.channels[..., _MEAN]

    @property
    def departures(self) -> Array:
        """Each average less the mean, (..., points, OWN)."""
        return self.channels[..., :OWN] - self.channels[..., _MEAN, None]

    @property
    def freshness(self) -> Array:
        """1 where just observed, fading to 0: how far other points may lean on this one."""
        fade = np.exp(-np.minimum(self.channels[..., _AGE] / _STALE_AFTER, 20))
        return fade * (self.channels[..., _COUNT] > 0)

    def advance(self, steps: Array, values: Array) -> None:
        """Take in rows of float64 values, each `steps` after the one before."""
        _run(steps, values, self.channels, self.channels[:0, None].copy(), _SPANS)

    @classmethod
    def trace(cls, times: Array, values: Array) -> "Past":
        """The averages after every row."""
        channels = cls.empty(values.shape[1]).channels
        trace = np.empty((len(times), *channels.shape), np.float32)
        _run(np.diff(times, prepend=times[0]), np.array(values, order="C"), channels, trace, _SPANS)
        return cls(trace)


@compiling(error_model="numpy")
def _run(steps: Array, values: Array, channels: Array, trace: Array, spans: Array) -> None:
    usual = np.empty(len(spans))
    for row in range(len(steps)):
        if row == 0 or steps[row] != steps[row - 1]:
            for span in range(len(spans)):
                usual[span] = -np.expm1(-steps[row] / spans[span])
        for point in range(len(channels)):
            value, age = values[row, point], channels[point, _AGE]
            channels[point, _AGE] += steps[row]
            if not np.isnan(value):
                channels[point, _COUNT] += 1
                least = 1 / channels[point, _COUNT]
                for span in range(len(spans)):
                    rate = -np.expm1(-(age + steps[row]) / spans[span]) if age else usual[span]
                    # The nudge keeps a constant series clear of slow, denormal numbers.
                    change = value + 1e-20 - channels[point, span]
                    channels[point, span] += max(rate, least) * change
                channels[point, _AGE] = 0
            if len(trace):
                for channel in range(channels.shape[1]):
                    trace[row, point, channel] = channels[point, channel]
