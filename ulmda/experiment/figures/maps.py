"""Observations, estimate and error side by side: on grids, at stations and on meshes."""

import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from ulmda.datasets.axes import place
from ulmda.experiment.figures.subject import Point, Subject
from ulmda.fields import Array

MOST_CELLS = 600
"""Along each side of a map."""


class Axis(NamedTuple):
    label: str
    values: Array


def draw_maps(figure: SubFigure, subject: Subject, point: Point) -> None:
    """A map at one time, through the point's level. A lone space axis is drawn against time."""
    dims, shape = subject.field.dims[1:], subject.field.grid.shape
    scattered = subject.field.grid.positions is not None
    shown = _horizontal(subject, scattered)
    cut = tuple(slice(None) if dim in shown else at for dim, at in zip(dims, point))
    step: Any
    step, obs_step = subject.moment()
    notes = [subject.when(subject.series.numbers[step])]
    obs_notes = [] if obs_step is None else [subject.when(subject.obs_times[obs_step])]
    x, y = _coordinates(subject, shown)
    obs_y = y
    if len(shown) == 1 and not scattered:
        step = slice(-MOST_CELLS, None)
        y = Axis("step", np.arange(len(subject.series.numbers))[step])
        obs_step = subject.recent() if subject.is_forecast else step
        before = subject.recent().stop if subject.is_forecast else 0
        obs_y = Axis("step", np.arange(len(subject.obs_times))[obs_step] - before)
        notes, obs_notes = [], []

    mean = np.asarray(subject.field.values[(step, *cut)])
    panels = [(", ".join([subject.kind, *notes]), mean, y)]
    if subject.obs is not None:
        panels.insert(
            0, (", ".join(["observed", *obs_notes]), subject.obs[(obs_step, *cut)], obs_y)
        )
    grid = figure.subplots(1, len(panels) + (subject.std is not None), squeeze=False)[0]
    colours = _colours(np.concatenate([np.ravel(values) for _, values, _ in panels]), "RdYlBu_r")
    if circle := subject.field.traits.meaning.circle:
        colours = {"cmap": "twilight", "vmin": circle[0], "vmax": sum(circle)}
    for axes, (title, values, rows) in zip(grid, panels):
        image = _paint(axes, title, np.asarray(values), x, rows, scattered, colours)
    figure.colorbar(image, ax=list(grid[: len(panels)]), label=subject.label)
    if subject.std is not None:
        std = np.asarray(subject.std[(step, *cut)])
        image = _paint(
            grid[-1], "standard error", std, x, y, scattered, _colours(std, "Purples") | {"vmin": 0}
        )
        figure.colorbar(image, ax=grid[-1])
    grid[0].set_ylabel(y.label)
    levels = [
        f"{dim} index {at}" for dim, at, n in zip(dims, point, shape) if dim not in shown and n > 1
    ]
    if levels:
        figure.suptitle(", ".join(levels), fontsize=8)


def _horizontal(subject: Subject, scattered: bool) -> tuple[Hashable, ...]:
    """The one or two dimensions that a map spans."""
    dims = subject.field.dims[1:]
    if scattered:
        return dims[-1:]
    dataset = subject.series.dataset
    long = [dim for dim in dims if dataset.sizes[dim] > 1]
    placed = [dim for dim in long if place(dim, dataset[dim].variable)]
    return tuple(placed if len(placed) == 2 else long[-2:])


def _coordinates(subject: Subject, dims: tuple[Hashable, ...]) -> tuple[Axis, Axis]:
    """Longitude and latitude, or x and y, at every cell; else the dimensions' own numbers."""
    dataset, found = subject.series.dataset, {}
    sizes = {dim: dataset.sizes[dim] for dim in dims}
    for name, variable in dataset.variables.items():
        if (kind := place(name, variable)) and variable.dtype.kind in "iuf":
            variable = variable.isel({subject.series.dim: 0}, missing_dims="ignore")
            if variable.ndim and set(variable.dims) <= set(dims):
                values = variable.set_dims(sizes).transpose(*dims).values.astype(float)
                radians = str(variable.attrs.get("units")).startswith("rad")
                found.setdefault(kind, Axis(str(name), np.degrees(values) if radians else values))
    for across, up in (("lon", "lat"), ("x", "y")):
        if across in found and up in found:
            x, y = found[across], found[up]
            for axis in range(2 if across == "lon" and len(dims) == 2 else 0):
                x = Axis(x.label, np.unwrap(x.values, period=360, axis=axis))
            if len(dims) == 1 or (_smooth(x.values) and _smooth(y.values)):
                return x, y
    axes = [Axis(str(dim), np.arange(sizes[dim])) for dim in dims]
    return axes[-1], axes[0]


def _smooth(values: Array) -> bool:
    """Whether cells drawn at these coordinates would not fold over a pole or a seam."""
    if not np.isfinite(values).all():
        return False
    steps = np.concatenate([np.abs(np.diff(values, axis=axis)).ravel() for axis in (0, 1)])
    return bool(steps.max() <= 10 * np.quantile(steps, 0.9))


def _colours(values: Array, name: str) -> dict[str, Any]:
    seen = values[np.isfinite(values)]
    low, high = np.quantile(seen, [0.005, 0.995]) if seen.size else (0, 1)
    return {"cmap": name, "vmin": low, "vmax": high if high > low else None}


def _paint(
    axes: Axes,
    title: str,
    values: Array,
    x: Axis,
    y: Axis,
    scattered: bool,
    colours: dict[str, Any],
) -> Any:
    axes.set(title=title, xlabel=x.label, facecolor="0.85")
    if scattered:
        part = slice(None, None, 1 + len(values) // MOST_CELLS**2)
        size = np.clip(30_000 / len(values), 1, 60)
        axes.update_datalim(np.stack([x.values, y.values], axis=1))
        at = x.values[part], y.values[part]
        return axes.scatter(*at, size, values[part], linewidths=0, rasterized=True, **colours)
    cells = tuple(slice(None, None, 1 + n // (MOST_CELLS + 1)) for n in values.shape)
    at = np.meshgrid(x.values, y.values) if x.values.ndim == 1 else (x.values, y.values)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # on curved grids' edges
        return axes.pcolormesh(
            at[0][cells], at[1][cells], values[cells], rasterized=True, **colours
        )
