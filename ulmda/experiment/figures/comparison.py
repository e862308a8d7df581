"""The figures of a run. The first three are our versions of the dissertation's 5.2 to 5.5."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullFormatter

from ulmda.experiment.config import STAGES
from ulmda.experiment.figures.canvas import drawing
from ulmda.experiment.tables import over_seeds, swept_keys

FIGURES = ("fields", "point", "error_time", "error_lead", "error_sweep", "cost")
SHOWN_STEPS = 200


def draw_comparisons(results: xr.Dataset, table: pd.DataFrame, folder: Path) -> None:
    paths = {name: folder / f"{name}.png" for name in FIGURES}
    for path in paths.values():  # an earlier run's figure must not pass for this one's
        path.unlink(missing_ok=True)
    summary, keys = over_seeds(table), swept_keys(table)
    first = summary[summary[keys].eq(summary[keys].iloc[0]).all(axis=1)]
    case = ", ".join(f"{key} = {first[key].iloc[0]}" for key in keys)
    stages: list[str] = [stage for stage in STAGES if stage in results]
    with drawing(paths["point"], 11, 1 + 2.3 * len(stages)) as figure:
        _point(figure, results, stages)
    with drawing(paths["error_time"], 11, 1 + 2.3 * len(stages)) as figure:
        _error_against_time(figure, results, stages)
    with drawing(paths["cost"], 2 + 3.3 * len(stages), 3.6) as figure:
        _cost(figure, first, stages)
        figure.suptitle(case)
    if results["obs"].ndim > 1 and stages[0] != "forecast":
        with drawing(paths["fields"], 12, 7) as figure:
            _fields(figure, results, stages[0])
    if "forecast" in stages:
        with drawing(paths["error_lead"], 7.5, 4.2) as figure:
            _error_against_lead(figure, first)
            figure.suptitle(case)
    if keys:
        with drawing(paths["error_sweep"], 2 + 3.3 * len(stages), 3.4 * len(keys)) as figure:
            _error_against_sweep(figure, summary, keys, stages)


def _styles(labels: Any) -> dict[str, dict[str, Any]]:
    """The look of each method, the same in every figure."""
    colours, dashes = colormaps["tab10"], ("-", "--", ":", "-.")
    ranked = enumerate(dict.fromkeys(map(str, labels)))
    return {
        label: {"color": colours(i % 10), "linestyle": dashes[i // 10 % 4]} for i, label in ranked
    }


def _legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, list(styles), loc="outside right upper")


def _logarithmic(axes: Axes, which: str, values: Any) -> None:
    """A log scale with plain numbers on it, where the values span enough to need one."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values) & (values > 0)]
    if values.size and values.max() > 4 * values.min():
        axes.set(**{f"{which}scale": "log"})
        axis = getattr(axes, f"{which}axis")
        marks = (1, 2, 5) if values.max() < 300 * values.min() else (1,)
        axis.set_major_locator(LogLocator(subs=marks))
        axis.set_major_formatter(FormatStrFormatter("%g"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def _title(stage: str, lead: Any) -> str:
    return f"forecast, lead {int(lead)}" if stage == "forecast" else stage


def _shortest_lead(summary: pd.DataFrame, stage: str) -> tuple[pd.DataFrame, str]:
    staged = summary[summary["stage"] == stage]
    return staged[staged["lead"] == staged["lead"].min()], _title(stage, staged["lead"].min())


def _target(results: xr.Dataset) -> xr.DataArray:
    return results["truth" if "truth" in results else "withheld"]


def _fields(figure: Figure, results: xr.Dataset, stage: str) -> None:
    """Observations beside the estimates: along time for one space axis, else the last map."""
    panels = [("observations", results["obs"]), (str(_target(results).name), _target(results))]
    panels += [(f"{row.label.item()}, {stage}", row) for row in results[stage]]
    obs = results["obs"]
    part = slice(2 * SHOWN_STEPS) if obs.ndim == 2 else (-1, *(n // 2 for n in obs.shape[1:-2]))
    shown = obs.values[part]
    seen = shown[np.isfinite(shown)]
    low, high = np.quantile(seen, [0.002, 0.998]) if seen.size else (0, 1)
    columns = -(-len(panels) // round(max(1, (len(panels) / 1.5) ** 0.5)))
    grid = figure.subplots(-(-len(panels) // columns), columns, squeeze=False).ravel()
    for axes, (title, field) in zip(grid, panels):
        values = field.values[part]
        options = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        image = axes.imshow(values, vmin=low, vmax=high, cmap="RdYlBu_r", **options)
        rows = "test step" if obs.ndim == 2 else f"{obs.dims[-2]} index"
        axes.set(title=title, xlabel=f"{obs.dims[-1]} index", ylabel=rows)
        axes.label_outer()
    for axes in grid[len(panels) :]:
        axes.remove()
    figure.colorbar(image, ax=list(grid[: len(panels)]), shrink=0.6)


def _point(figure: Figure, results: xr.Dataset, stages: list[str]) -> None:
    """The estimates at one well-observed point that is about as lively as most."""
    results = results.isel({results["obs"].dims[0]: slice(SHOWN_STEPS)})
    obs = results["obs"].values
    columns = pd.DataFrame(obs.reshape(len(obs), -1))
    spread = columns.loc[:, columns.count() >= columns.count().max() / 2].std().fillna(0)
    flat = spread.sort_values().index[int(0.8 * len(spread))]
    at = dict(zip(results["obs"].dims[1:], map(int, np.unravel_index(flat, obs.shape[1:]))))
    point, styles = results.isel(at), _styles(results["label"].values)
    marks: dict[str, dict[str, Any]] = {
        "observations": {"color": "0.65", "marker": ".", "markersize": 4, "linestyle": ""},
        str(_target(results).name): {"color": "black", "linewidth": 2},
    }
    if "withheld" in marks:
        marks["withheld"] |= {"marker": "x", "linestyle": ""}
    for axes, stage in zip(figure.subplots(len(stages), squeeze=False).flat, stages):
        for values, style in zip((point["obs"], _target(point)), marks.values()):
            axes.plot(values.values, **style)
        axes.set(xlim=(-1, len(obs)), ylim=axes.get_ylim())  # a diverged filter may leave the frame
        estimates, steps, lead = point[stage], np.arange(len(obs)), 0
        if stage == "forecast":
            estimates, lead = estimates.isel(lead=0), point["lead"].values[0]
            steps = estimates["origin"].values + lead
        for values, style in zip(estimates.values, styles.values()):
            dots = {"marker": "o", "markersize": 3.5, "linestyle": ""} if lead else {}
            # Persistence repeats the observations, and its line would hide all the others.
            if lead or not np.allclose(values, point["obs"].values, equal_nan=True):
                axes.plot(steps, values, **style | dots)
        axes.set(title=_title(stage, lead))
    axes.set(xlabel="test step")
    figure.suptitle(", ".join(f"{dim} index {index}" for dim, index in at.items()))
    _legend(figure, marks | styles)


def _error_against_time(figure: Figure, results: xr.Dataset, stages: list[str]) -> None:
    styles = _styles(results["label"].values)
    for axes, stage in zip(figure.subplots(len(stages), squeeze=False).flat, stages):
        errors = results[f"{stage}_rmsd"].isel(lead=0, missing_dims="ignore")
        for values, style in zip(errors.values, styles.values()):
            steps = np.flatnonzero(np.isfinite(values))
            axes.plot(steps, values[steps], **style, linewidth=0.9)
        axes.set(title=_title(stage, errors.coords.get("lead", 0)), ylabel="RMSD")
        _logarithmic(axes, "y", errors)
    axes.set(xlabel="test step")
    _legend(figure, styles)


def _curves(axes: Axes, rows: pd.DataFrame, x: str, styles: dict[str, dict[str, Any]]) -> None:
    """Each method's RMSD against a column, with its spread over seeds."""
    for label, part in rows.groupby("method", sort=False):
        numeric = pd.api.types.is_numeric_dtype(part[x])
        part = part.sort_values(x) if numeric else part.astype({x: str})
        bars = part["rmsd_std"].fillna(0).clip(upper=0.9 * part["rmsd"])
        axes.errorbar(part[x], part["rmsd"], bars, marker="o", markersize=4, **styles[str(label)])
    axes.set(xlabel=x, ylabel="RMSD")
    _logarithmic(axes, "y", rows["rmsd"])


def _error_against_lead(figure: Figure, summary: pd.DataFrame) -> None:
    axes, styles = figure.subplots(), _styles(summary["method"])
    _curves(axes, summary[summary["stage"] != "smoothed"], "lead", styles)
    axes.set(xlabel="lead in steps (0 is the filtered state)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, styles)


def _error_against_sweep(
    figure: Figure, summary: pd.DataFrame, keys: list[str], stages: list[str]
) -> None:
    """A row for each swept key, with the other keys at their first values."""
    styles = _styles(summary["method"])
    for row, key in zip(figure.subplots(len(keys), len(stages), squeeze=False), keys):
        others = summary[[other for other in keys if other != key]]
        along = summary[others.eq(others.iloc[0]).all(axis=1)]
        for axes, stage in zip(row, stages):
            rows, title = _shortest_lead(along, stage)
            _curves(axes, rows, key, styles)
            axes.set(title=title)
    _legend(figure, styles)


def _cost(figure: Figure, summary: pd.DataFrame, stages: list[str]) -> None:
    styles = _styles(summary["method"])
    styles = {
        k: s | {"marker": "os^D"[i // 10 % 4], "linestyle": ""}
        for i, (k, s) in enumerate(styles.items())
    }
    for axes, stage in zip(figure.subplots(1, len(stages), squeeze=False).flat, stages):
        rows, title = _shortest_lead(summary, stage)
        for label, seconds, rmsd in zip(rows["method"], rows["seconds"], rows["rmsd"]):
            axes.plot(seconds, rmsd, **styles[label], markersize=8)
        axes.set(title=title, xlabel="CPU seconds", ylabel="RMSD")
        _logarithmic(axes, "x", rows["seconds"])
        _logarithmic(axes, "y", rows["rmsd"])
    _legend(figure, styles)
