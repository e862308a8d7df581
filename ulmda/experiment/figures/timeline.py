"""One point's series: observations, the estimate and its error band, or a forecast's fan."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from ulmda.datasets.clock import Clock
from ulmda.experiment.figures.subject import Point, Subject
from ulmda.fields import Array

MOST_SHOWN = 20_000
CLOSE_UP = 240
BAND = "95% band", (1.96,)
FAN = "50, 80 and 95% bands", (1.96, 1.2816, 0.6745)


def draw_series(axes: Axes, subject: Subject, point: Point, close_up: bool) -> None:
    index, times = (slice(None), *point), subject.series.numbers
    mean = np.asarray(subject.field.values[index])
    # A station of a ragged file has values at its own times only.
    rows = np.flatnonzero(np.isfinite(mean)) if subject.series.ragged else np.arange(len(times))
    if close_up and np.isfinite(mean).any():
        middle = np.searchsorted(rows, np.median(np.flatnonzero(np.isfinite(mean))))
        rows = rows[max(0, middle - CLOSE_UP // 2) :][:CLOSE_UP]
    rows = rows[:: 1 + len(rows) // MOST_SHOWN]
    obs_times, obs = _observations(subject, point, times[rows] if close_up else None)
    along = _time_axis(axes, subject, np.concatenate([times[rows], obs_times]))
    # The line breaks where rows are absent for long: nothing was estimated there.
    steps = np.diff(times[rows])
    breaks = 1 + np.flatnonzero(steps > 30 * np.median(steps) if steps.size else steps)
    x, mean = (
        np.insert(along[: len(rows)], breaks, along[breaks]),
        np.insert(mean[rows], breaks, np.nan),
    )

    if len(obs):
        size = 7 if len(obs) < 80 else 4 if len(obs) < 500 else 1.5
        axes.plot(along[len(rows) :], obs, ".", color="0.25", markersize=size, label="observations")
    if subject.std is not None:
        std = np.insert(np.asarray(subject.std[index])[rows], breaks, np.nan)
        _bands(axes, subject, x, mean, std)
    style = (
        {"marker": "o", "markersize": 2}
        if len(rows) < 40 or subject.std is None
        else {"linewidth": 0.9}
    )
    if subject.field.traits.meaning.circle:  # a line would cross the panel at every turn
        style = {"marker": ".", "markersize": 2.5, "linestyle": ""}
    axes.plot(x, mean, color="C0", label=subject.kind, **style)
    axes.set_ylabel(subject.label)
    axes.set_title(subject.describe(point), loc="left", fontsize=8)


def _observations(subject: Subject, point: Point, within: Array | None) -> tuple[Array, Array]:
    if subject.obs is None:
        return np.empty(0), np.empty(0)
    # Observations that came after the forecast was made are shown too, to check it by.
    part = slice(None)
    if subject.is_forecast:
        end = np.searchsorted(subject.obs_times, subject.series.numbers[-1], "right")
        part = slice(subject.recent().start, end)
    times, values = subject.obs_times[part], np.asarray(subject.obs[(part, *point)])
    kept = np.isfinite(values)
    if within is not None and len(within):
        kept &= (times >= within[0]) & (times <= within[-1])
    rows = np.flatnonzero(kept)
    rows = rows[:: 1 + len(rows) // MOST_SHOWN]
    return times[rows], values[rows]


def _bands(axes: Axes, subject: Subject, x: Array, mean: Array, std: Array) -> None:
    bounds = subject.field.traits.meaning.bounds
    label, widths = FAN if subject.is_forecast else BAND
    for width in widths:
        low, high = (np.clip(mean + s * width * std, *bounds) for s in (-1, 1))
        style: dict[str, Any] = {"color": "C0", "alpha": 0.22, "label": label}
        if len(x) == 1:
            axes.vlines(x, low, high, linewidth=8, **style)
        else:
            axes.fill_between(x, low, high, linewidth=0, **style)


def _time_axis(axes: Axes, subject: Subject, numbers: Array) -> Array:
    """Positions for times, as dates wherever the record has any."""
    clock = subject.series.clock
    if clock.origin is None or not len(numbers):
        axes.set_xlabel(subject.series.dim)
        return numbers
    dates = _gregorian(clock, numbers)
    if dates.min() < np.datetime64("0010") or dates.max() > np.datetime64("9000"):
        axes.set_xlabel(f"{clock.unit} since {clock.origin}")  # beyond what date axes can show
        return numbers
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return dates


def _gregorian(clock: Clock, numbers: Array) -> Array:
    """Dates of any calendar, each at the same share of the same Gregorian month."""
    dates = clock.dates(numbers)
    months = np.array([(date.year - 1970) * 12 + date.month - 1 for date in dates]).astype("M8[M]")
    clocks = [(d.hour * 60 + d.minute) * 60 + d.second + d.microsecond / 1e6 for d in dates]
    shares = [(d.day - 1 + seconds / 86400) / d.daysinmonth for d, seconds in zip(dates, clocks)]
    first, following = months.astype("M8[us]"), (months + np.timedelta64(1, "M")).astype("M8[us]")
    return first + (following - first) * np.array(shares)
