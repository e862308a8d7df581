"""Time stamps of every form as plain numbers, and back."""

import re
import warnings
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import cftime
import numpy as np
import xarray as xr

from ulmda.errors import InputError
from ulmda.fields import Array

_DAYS_IN_YEAR = {"360_day": 360.0, "noleap": 365.0, "all_leap": 366.0, "julian": 365.25}
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_CALENDARS |= {"360": "360_day", "365": "noleap", "no_leap": "noleap"}
_SPELLINGS = {
    "nanoseconds": "ns|nanosec(ond)?s?",
    "microseconds": "us|microsec(ond)?s?",
    "milliseconds": "ms|msecs?|millisec(ond)?s?",
    "seconds": "s|secs?|seconds?",
    "minutes": "mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|weeks?",
    "months": "mo|mons?|(calendar.)?months?",
    "years": r"y|a|yrs?|(calendar.|common.|decimal.)?years?( a\.?d\.?)?",
}
SECONDS = dict(zip(_SPELLINGS, [1e-9, 1e-6, 1e-3, 1, 60, 3600, 86400, 604800]))
MONTHS = {"months": 1, "years": 12}
_DIGITS = {"days": r"days?\s+as\s+%Y%m%d|yyyymmdd$", "months": r"months?\s+as\s+%Y%m|yyyymm$"}


def unit_name(text: str) -> str | None:
    text = text.strip().lower()
    return next((name for name, forms in _SPELLINGS.items() if re.fullmatch(forms, text)), None)


def is_dated(variable: xr.Variable) -> bool:
    if variable.dtype.kind == "O":
        return variable.size > 0 and isinstance(variable.values.flat[0], cftime.datetime)
    units = str(variable.attrs.get("units", ""))
    dated = re.search(r"\sas\s+%Y|^yyyymm|\ssince\s+-?\d+-\d", units, re.I)
    unit, *origin = re.split(r"\ssince\s", units, flags=re.I)  # Rain may be in "mm since 9 am".
    return variable.dtype.kind == "M" or bool(dated or (origin and unit_name(unit)))


def _iso(origin: str) -> str | None:
    """An origin in the form that cftime reads. UDUNITS also allows `2020-01` and `20200101`."""
    forms = (r"(\d{4})(\d\d)(\d\d)", r"(-?\d+)(?:[-/](\d\d?))?(?:[-/](\d\d?))?")
    for form in forms:
        if date := re.fullmatch(form + r"([^-/\d].*)?", origin.strip()):
            return f"{date[1]}-{date[2] or '01'}-{date[3] or '01'}{date[4] or ''}"
    return None


def add_months(date: cftime.datetime, months: int) -> cftime.datetime:
    """The same day of a later month. The last day of a month stays the last."""
    year, month = divmod(date.year * 12 + date.month - 1 + months, 12)
    first = date.replace(year=year, month=month + 1, day=1)
    at_end = date.day == date.daysinmonth
    return first.replace(day=first.daysinmonth if at_end else min(date.day, first.daysinmonth))


@dataclass(frozen=True)
class Clock:
    """How a variable stores time. Its numbers count `unit` from `origin`, if it is dated."""

    form: Literal["numbers", "datetime64", "timedelta64", "cftime", "digits"]
    unit: str | None = None
    origin: str | None = None
    calendar: str = "standard"

    @classmethod
    def of(cls, variable: xr.Variable) -> "Clock":
        if variable.dtype.kind == "m":
            return cls("timedelta64", "seconds")
        if variable.dtype.kind == "M":
            stamps = np.sort(variable.values[~np.isnat(variable.values)].astype("M8[D]"))
            origin = str(stamps[len(stamps) // 2]) if len(stamps) else "1970-01-01"
            return cls("datetime64", "seconds", origin, "proleptic_gregorian")
        if variable.dtype.kind == "O" and is_dated(variable):
            first = variable.values.flat[0]
            return cls("cftime", "seconds", f"{first.year:04d}-01-01", first.calendar)
        calendar = str(variable.attrs.get("calendar", "standard")).strip().lower()
        calendar = _CALENDARS.get(calendar, calendar)
        units = str(variable.attrs.get("units", ""))
        for unit, pattern in _DIGITS.items():
            if re.match(pattern, units.strip(), re.I):
                return cls("digits", unit, "1970-01-01", calendar)
        if calendar == "none":
            return cls("numbers")
        unit, *rest = re.split(r"\s+(?:since|as)\s+", units, maxsplit=1, flags=re.I)
        start = _iso("".join(rest))
        if calendar == "standard" and re.match("0+-", start or ""):
            calendar = "proleptic_gregorian"  # the only Gregorian calendar with a year 0
        clock = cls("numbers", unit_name(unit), start, calendar)
        try:
            if clock.unit and clock.origin:
                clock.dates(np.zeros(1))
                return clock
        except (ValueError, TypeError):
            pass  # The numbers still order the record, though they name no date.
        return cls("numbers", clock.unit)

    @property
    def seconds(self) -> float | None:
        """The length of one unit, where it is known."""
        if self.unit in MONTHS:
            return self.year * MONTHS[self.unit] / 12
        return SECONDS.get(self.unit or "")

    @property
    def year(self) -> float:
        return 86400 * _DAYS_IN_YEAR.get(self.calendar, 365.2425)

    def numbers(self, stamps: Array) -> Array:
        """Float64, NaN where a stamp is missing or names no date."""
        if self.form == "datetime64":
            return (stamps - np.datetime64(str(self.origin))) / np.timedelta64(1, "s")
        if self.form == "timedelta64":
            return stamps / np.timedelta64(1, "s")
        if self.form == "cftime":
            return self.from_dates(stamps)
        if self.form == "digits":
            return np.vectorize(self._from_digits, otypes=[float])(stamps)
        return np.asarray(stamps, float)

    def stamps(self, numbers: Array) -> Array:
        if self.form in ("datetime64", "timedelta64"):
            elapsed = np.rint(numbers * 1e6).astype("m8[us]")
            return elapsed if self.origin is None else np.datetime64(self.origin) + elapsed
        if self.form == "cftime":
            return self.dates(numbers)
        if self.form == "digits":
            return np.vectorize(self._to_digits, otypes=[float])(numbers)
        return numbers

    def dates(self, numbers: Array) -> Array:
        """cftime dates, for a clock that has an origin."""
        if self.unit not in MONTHS:
            return self._cftime(cftime.num2date, numbers * SECONDS[str(self.unit)])
        origin = self._cftime(cftime.num2date, 0)

        def date(months: float) -> cftime.datetime:
            whole = add_months(origin, int(months // 1))
            return whole + timedelta(days=months % 1 * whole.daysinmonth)

        return np.vectorize(date, otypes=[object])(np.round(numbers * MONTHS[self.unit], 6))

    def from_dates(self, dates: Array) -> Array:
        if self.unit not in MONTHS:
            seconds = np.asarray(self._cftime(cftime.date2num, dates), float)
            return seconds / SECONDS[str(self.unit)]
        origin = self._cftime(cftime.num2date, 0)

        def months(date: cftime.datetime) -> float:
            whole = (date.year - origin.year) * 12 + date.month - origin.month
            days = (date - add_months(origin, whole)) / timedelta(days=1)
            return whole + days / date.daysinmonth

        return np.vectorize(months, otypes=[float])(dates) / MONTHS[self.unit]

    def convert(self, numbers: Array, source: "Clock") -> Array:
        """Another clock's numbers on this one."""
        if (source.unit, source.origin, source.calendar) == (self.unit, self.origin, self.calendar):
            return numbers
        if self.origin is None and source.origin is None and self.seconds and source.seconds:
            return numbers * source.seconds / self.seconds
        calendars = {
            clock.calendar.replace("proleptic_gregorian", "standard") for clock in (self, source)
        }
        if self.origin is None or source.origin is None or len(calendars) > 1:
            raise InputError(f"times in {source} cannot be joined to times in {self}")
        known = np.isfinite(numbers)
        converted = np.full(numbers.shape, np.nan)
        converted[known] = self.from_dates(
            np.array([*map(self._own, source.dates(numbers[known]))])
        )
        return converted

    def read(self, times: Any) -> Array:
        """Numbers for times as a user gives them: dates, ISO text, or the file's own numbers."""
        given = np.atleast_1d(np.asarray(times))
        if given.dtype.kind in "iuf" and self.form in ("numbers", "digits"):
            return self.numbers(given)
        if given.dtype.kind == "m" and self.origin is None and self.seconds:
            return given / np.timedelta64(1, "s") / self.seconds
        if given.dtype.kind == "U" and all(re.fullmatch(r"-?\d+\.?\d*", text) for text in given):
            if self.origin is None:
                return given.astype(float)
            if self.form == "digits":
                return self.numbers(given.astype(float))
        if self.origin is None or given.dtype.kind in "iufm":
            raise InputError(
                f"times must be {'dates' if self.origin else 'numbers'}, as in the data"
            )
        try:
            texts = given.astype("M8[us]") if given.dtype.kind == "M" else given
            dates = [cftime.num2date(0, f"days since {text}", self.calendar) for text in texts]
        except (ValueError, TypeError) as error:
            raise InputError(f"times must be dates such as 2020-01-31T12:00: {error}") from None
        return self.from_dates(np.array(dates))

    def __str__(self) -> str:
        if self.origin is None:
            return self.unit or "plain numbers"
        return f"{self.unit} since {self.origin} ({self.calendar} calendar)"

    def _cftime(self, convert: Any, values: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=cftime.CFWarning):  # years BC
            return convert(values, f"seconds since {self.origin}", self.calendar)

    def _own(self, date: cftime.datetime) -> cftime.datetime:
        return date if date.calendar == self.calendar else date.change_calendar(self.calendar)

    def _from_digits(self, stamp: float) -> float:
        try:
            digits = int(stamp) * 100 + 1 if self.unit == "months" else int(stamp)
            date = cftime.datetime(
                digits // 10000, digits // 100 % 100, digits % 100, calendar=self.calendar
            )
        except (ValueError, OverflowError):
            return np.nan
        return float(self.from_dates(np.array([date]))[0]) + stamp % 1

    def _to_digits(self, number: float) -> float:
        whole, part = divmod(round(number, 8), 1)
        date = self.dates(np.array([whole]))[0]
        month = date.year * 100 + date.month
        return (month if self.unit == "months" else month * 100 + date.day) + part
