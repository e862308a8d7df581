"""An analysis or a forecast at a glance."""

import json
from collections.abc import Sequence
from pathlib import Path

import xarray as xr
from matplotlib.figure import SubFigure

from ulmda.datasets.reading import open_files
from ulmda.datasets.series import Series
from ulmda.errors import InputError
from ulmda.experiment.figures.canvas import drawing
from ulmda.experiment.figures.maps import draw_maps
from ulmda.experiment.figures.subject import Subject
from ulmda.experiment.figures.timeline import CLOSE_UP, draw_series

MOST_VARIABLES = 6


def plot(
    path: Path,
    output: Path,
    variables: Sequence[str] = (),
    obs: Sequence[Path] = (),
    group: str | None = None,
    time_dim: str | None = None,
) -> list[str]:
    """Draw a file, and return notes on what was left out."""
    dataset = _open(path, group, time_dim)
    if "lead" in dataset.dims and "ulmda_product" in dataset.attrs:
        dataset = dataset.isel(lead=0, drop=True)
    series, notes = Series(dataset, time_dim), []
    analysed = [
        str(name)
        for name in dataset
        if f"{name}_std" in dataset and "ulmda_method" in dataset[name].attrs
    ]
    names = series.measured(list(variables) or analysed)
    if not variables and len(names) > MOST_VARIABLES:
        notes.append(f"not drawn (choose with --var): {', '.join(names[MOST_VARIABLES:])}")
        names = names[:MOST_VARIABLES]

    sources = list(obs) or _inputs(dataset, path)
    try:
        observed = (
            Series(
                open_files(sources, group or dataset.attrs.get("ulmda_group"), time_dim), time_dim
            )
            if sources
            else None
        )
        subjects = [Subject.of(series, name, observed) for name in names]
    except InputError as failure:
        if obs:
            raise
        notes.append(f"drawn without observations (name them with --obs): {failure}")
        subjects = [Subject.of(series, name, None) for name in names]
    _draw(subjects, output, path.name)
    return notes


def _open(path: Path, group: str | None, time_dim: str | None) -> xr.Dataset:
    """The file itself if it is a result, which has no groups; `group` is then its input's."""
    try:
        dataset = open_files(path, None, time_dim)
        if group is None or "ulmda_inputs" in dataset.attrs:
            return dataset
    except InputError:
        if group is None:
            raise
    return open_files(path, group, time_dim)


def _inputs(dataset: xr.Dataset, path: Path) -> list[Path]:
    """The files that a result was made from: where they were, or else beside it."""
    named = map(Path, json.loads(dataset.attrs.get("ulmda_inputs", "[]")))
    return [file if file.exists() else path.parent / file.name for file in named]


def _draw(subjects: list[Subject], output: Path, title: str) -> None:
    alone = len(subjects) == 1
    heights = [(6.8 if alone else 2.7) if s.has_map else 3.6 if alone else 2.2 for s in subjects]
    wide = not alone and any(subject.has_map for subject in subjects)
    with drawing(output, 17 if wide else 13, 0.4 + sum(heights)) as figure:
        figure.suptitle(title, x=0.01, ha="left")
        rows = figure.subfigures(len(subjects), squeeze=False, height_ratios=heights)
        for row, subject in zip(rows.flat, subjects):
            _draw_variable(row, subject, alone)
        drawn = [axes.get_legend_handles_labels() for axes in figure.axes]
        keys = {label: handle for pair in drawn for handle, label in zip(*pair)}
        figure.legend(keys.values(), keys, loc="upper right", ncols=3, borderaxespad=0.1)


def _draw_variable(figure: SubFigure, subject: Subject, alone: bool) -> None:
    """Alone, a variable gets three series above its maps; among others, one beside them."""
    points = subject.points(3 if alone else 1)
    gridded = subject.has_map
    if gridded:
        layout = (2, 1) if alone else (1, 2)
        ratios = None if alone else (1, 1.8)
        figure, maps = figure.subfigures(*layout, squeeze=False, width_ratios=ratios).flat
        draw_maps(maps, subject, points[0])
    long = len(subject.series.numbers) > 2 * CLOSE_UP and not subject.is_forecast
    panels = [(point, long and rank > 0) for rank, point in enumerate(points)]
    if long and len(panels) == 1 and (alone or not gridded):
        panels.append((points[0], True))
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (point, close_up) in zip(grid, panels):
        draw_series(axes, subject, point, close_up)
