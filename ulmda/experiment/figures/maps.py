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


class Panel(NamedTuple):
    title: str
    rows: int | slice
    """The time steps that it shows."""
    y: Axis


def draw_maps(figure: SubFigure, subject: Subject, point: Point) -> None:
    """A map at one time, through the point's level. A lone space axis is drawn against time."""
    field = subject.field
    scattered = field.grid.positions is not None
    shown = _horizontal(subject, scattered)
    cut = tuple(slice(None) if dim in shown else at for dim, at in zip(field.dims[1:], point))
    x, y = _coordinates(subject, shown, scattered)
    ours, theirs = _snapshots(subject, y) if scattered or len(shown) > 1 else _histories(subject)
    sources = [(theirs, subject.obs), (ours, field.values)]
    layers = [(panel, np.asarray(v[(panel.rows, *cut)])) for panel, v in sources if v is not None]

    grid = figure.subplots(1, len(layers) + (subject.std is not None), squeeze=False)[0]
    colours = _colours(np.concatenate([values.ravel() for _, values in layers]), "RdYlBu_r")
    if circle := field.traits.meaning.circle:
        colours = {"cmap": "twilight", "vmin": circle[0], "vmax": sum(circle)}
    for axes, (panel, values) in zip(grid, layers):
        image = _paint(axes, panel, values, x, colours)
    figure.colorbar(image, ax=list(grid[: len(layers)]), label=subject.label)
    if subject.std is not None:
        std, panel = (
            np.asarray(subject.std[(ours.rows, *cut)]),
            ours._replace(title="standard error"),
        )
        image = _paint(grid[-1], panel, std, x, _colours(std, "Purples") | {"vmin": 0})
        figure.colorbar(image, ax=grid[-1])
    grid[0].set(ylabel=ours.y.label, box_aspect=0.6 if len(grid) == 1 else None)
    levels = [f"{dim} index {at}" for dim, at in zip(field.dims[1:], point) if dim not in shown]
    if levels:
        figure.suptitle(", ".join(levels), fontsize=8)


def _snapshots(subject: Subject, y: Axis) -> tuple[Panel, Panel]:
    step, row = subject.moment()
    ours = Panel(f"{subject.kind}, {subject.when(subject.series.numbers[step])}", step, y)
    if row is None:
        return ours, ours
    return ours, Panel(f"observed, {subject.when(subject.obs_times[row])}", row, y)


def _histories(subject: Subject) -> tuple[Panel, Panel]:
    last = slice(-MOST_CELLS, None)
    steps, rows = np.arange(len(subject.series.numbers)), np.arange(len(subject.obs_times))
    observed = subject.recent() if subject.is_forecast else last
    if subject.is_forecast:
        steps, rows = steps + 1, rows + 1 - observed.stop
    return (
        Panel(subject.kind, last, Axis("step", steps[last])),
        Panel("observed", observed, Axis("step", rows[observed])),
    )


def _horizontal(subject: Subject, scattered: bool) -> tuple[Hashable, ...]:
    """The one or two dimensions that a map spans."""
    dims = subject.field.dims[1:]
    if scattered:
        return dims[-1:]
    dataset = subject.series.dataset
    long = [dim for dim in dims if dataset.sizes[dim] > 1]
    placed = [dim for dim in long if place(dim, dataset[dim].variable)]
    return tuple(placed if len(placed) == 2 else long[-2:])


def _coordinates(
    subject: Subject, dims: tuple[Hashable, ...], scattered: bool
) -> tuple[Axis, Axis]:
    """Longitude and latitude, or x and y, at every cell; else the indices."""
    dataset = subject.series.dataset
    found: dict[str, Axis] = {}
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
                x = Axis(x.label, np.unwrap(x.values, 300, period=360, axis=axis))
            if scattered or (len(dims) == 2 and _smooth(x.values) and _smooth(y.values)):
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
    return {"cmap": name, "vmin": low, "vmax": high if high > low else low + (abs(low) / 100 or 1)}


def _paint(axes: Axes, panel: Panel, values: Array, x: Axis, colours: dict[str, Any]) -> Any:
    axes.set(title=panel.title, xlabel=x.label, facecolor="0.85")
    axes.locator_params(nbins=4)
    longest = MOST_CELLS**2 if values.ndim == 1 else MOST_CELLS
    cells = tuple(slice(None, None, 1 + size // (longest + 1)) for size in values.shape)
    across, up = x.values, panel.y.values
    if values.ndim == 1:
        axes.update_datalim(np.stack([across, up], axis=1))  # stations with no value count too
        size = np.clip(30_000 / len(values), 3, 60)
        return axes.scatter(
            across[cells], up[cells], size, values[cells], linewidths=0, rasterized=True, **colours
        )
    if across.ndim == 1:
        extent = (across[0] - 0.5, across[-1] + 0.5, up[0] - 0.5, up[-1] + 0.5)
        return axes.imshow(values[cells], aspect="auto", origin="lower", extent=extent, **colours)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # on curved grids' edges
        return axes.pcolormesh(across[cells], up[cells], values[cells], rasterized=True, **colours)
