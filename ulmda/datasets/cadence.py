"""The typical step of a record, so that methods can count in steps whatever the calendar."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from ulmda.datasets.clock import MONTHS, SECONDS, Clock, add_months, unit_name
from ulmda.errors import InputError
from ulmda.fields import Array

_JITTER = 0.01  # of a step: stamps rounded to seconds still count as even
_ANCHORS = (0.0, 1.0, 0.5)  # monthly stamps keep their distance from a month's start, end or middle


@dataclass(frozen=True)
class Cadence:
    """Maps a clock's numbers to steps from `origin`: `step` units each, or `months` months."""

    clock: Clock
    origin: float
    step: float
    months: int = 0
    anchor: float = 0.0
    span: int = 1
    """The months in the period that `anchor` is a share of: 3 for the middles of seasons."""

    @classmethod
    def of(cls, clock: Clock, numbers: Array) -> "Cadence":
        """From increasing numbers."""
        gaps = np.diff(numbers)
        if not gaps.size:
            return cls(clock, float(numbers[0]), 1.0)
        step = float(np.quantile(gaps, 0.5, method="lower"))
        # Stamps in float32 wobble round an even step. Where nearly all agree, theirs is the step.
        wobble = 4 * _JITTER if np.mean(gaps == step) > 0.9 else 0.15
        counts = np.rint(gaps / step)
        if np.abs(gaps / step - counts).max() < wobble:
            step = float(gaps.sum() / counts.sum())
        cadence = cls(clock, float(numbers[0]), step)
        if clock.origin is None or clock.unit in MONTHS or cadence.seconds < 27.5 * 86400:
            return cadence
        if np.abs(numbers).max() / step * cadence.seconds > 200_000 * clock.year:
            return cadence  # Dates do not reach so far.
        dates = clock.dates(numbers)
        months = np.diff(_month_index(dates))
        if not months.all():
            return cadence
        typical = int(np.quantile(months, 0.5, method="lower"))
        options = [replace(cadence, anchor=anchor) for anchor in _ANCHORS]
        options += [replace(cadence, anchor=0.5, span=typical)] if 1 < typical <= 12 else []
        spread, best = min((np.ptp(o._offsets(dates)), rank) for rank, o in enumerate(options))
        return cadence if spread > (1.6 if np.ptp(gaps) else 0) else options[best]._monthly(typical)

    @property
    def seconds(self) -> float:
        """The length of a step, or NaN where the clock has no unit."""
        return self.step * (self.clock.seconds or np.nan)

    @property
    def cycles(self) -> tuple[float, ...]:
        """The year and the day in steps, where at least three steps resolve them."""
        periods = (self.clock.year / self.seconds, 86400 / self.seconds)
        return tuple(round(period, 9) for period in periods if period >= 3)

    def steps(self, numbers: Array) -> Array:
        """Increasing numbers as steps."""
        if self.months:
            dates = self.clock.dates(np.append(numbers, self.origin))
            months = _month_index(dates) + self._offsets(dates) / 31
            exact, slack = (months[:-1] - months[-1]) / self.months, 1.7 / 31 / self.months
        else:
            exact, slack = (numbers - self.origin) / self.step, _JITTER
        whole = np.rint(exact)
        np.copyto(whole, exact, where=abs(exact - whole) >= slack)
        return whole if (whole[1:] > whole[:-1]).all() else exact

    def after(self, number: float, counts: Array) -> Array:
        """The numbers that lie whole `counts` of steps after `number`."""
        if not self.months:
            return number + counts * self.step
        date = self.clock.dates(np.array([number]))
        first = date[0].replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        starts = [add_months(first, int(count) * self.months) for count in counts]
        lengths = np.array([start.daysinmonth for start in starts])
        days = self._offsets(date) - self._offsets(np.array(starts))
        days = np.where(days < lengths, days, lengths - 1 + days % 1)
        return self.clock.from_dates(
            np.array([s + timedelta(days=d) for s, d in zip(starts, days)])
        )

    def with_step(self, step: Any) -> "Cadence":
        """For a step in the clock's own numbers, a timedelta, or text such as `6h` or `1 month`."""
        if step is None:
            return self
        if isinstance(step, timedelta | np.timedelta64):
            step = f"{np.timedelta64(step) / np.timedelta64(1, 's')} s"
        match = re.fullmatch(r"\s*([\d.]+(?:e[-+]?\d+)?)?\s*([a-z]*)\s*", str(step), re.I)
        unit = unit_name(match[2]) if match else None
        if (
            not match
            or (match[2] and not unit)
            or not re.search(r"[1-9]", match[1] or (unit and "1") or "")
        ):
            raise InputError(
                f"the step {step!r} is not a positive time such as 10min, 6h, 1D or 1month"
            )
        size = float(match[1] or 1)
        if unit is None and self.clock.form in ("numbers", "digits"):
            return Cadence(self.clock, self.origin, size)
        if unit is None or self.clock.seconds is None:
            need = (
                "a unit, such as 6h" if unit is None else "a plain number: the times have no unit"
            )
            raise InputError(f"the step {step!r} needs to be given with {need}")
        if unit in MONTHS and self.clock.origin and self.clock.unit not in MONTHS:
            if size * MONTHS[unit] % 1:
                raise InputError(f"the step {step!r} is not a whole number of months")
            return self._monthly(int(size * MONTHS[unit]))
        seconds = self.clock.year * MONTHS[unit] / 12 if unit in MONTHS else SECONDS[unit]
        return Cadence(self.clock, self.origin, size * seconds / self.clock.seconds)

    def _monthly(self, months: int) -> "Cadence":
        step = months * self.clock.year / 12 / (self.clock.seconds or np.nan)
        return replace(self, step=step, months=months)

    def _offsets(self, dates: Array) -> Array:
        """Days since the anchor of the period round each date's month."""

        def offset(date: Any) -> float:
            days = date.day - 1 + (date.hour + date.minute / 60 + date.second / 3600) / 24
            if self.span == 1:
                return days - self.anchor * date.daysinmonth
            first = date.replace(day=1)
            start = add_months(first, -(self.span // 2))
            length = (add_months(start, self.span) - start).days
            return days + (first - start).days - self.anchor * length

        return np.array([offset(date) for date in dates])


def _month_index(dates: Array) -> Array:
    return np.array([date.year * 12 + date.month for date in dates])
