"""Drawing the deformation map."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from experiments.form_inspection.inspection import Inspection


def draw(result: Inspection, points: np.ndarray, path: Path) -> None:
    """The map on the surface's own coordinates, and beside it the probes where they were taken."""
    reach = max(np.nanmax(abs(result.deformation)), result.tolerance)
    colours: dict[str, Any] = {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=reach)}
    dots = {"s": min(22, 6000 / len(points)), "edgecolors": "0.3", "linewidths": 0.3, **colours}
    figure = Figure(figsize=(11, 4.8), layout="constrained")
    figure.suptitle(
        f"{result.surface.name.capitalize()}: minimum zone {result.minimum_zone:.3g} "
        f"at {100 * result.confidence:g}% confidence"
    )
    flat = figure.add_subplot(1, 2, 1, title="Fitted map, with the measured deviations as dots")
    mesh = flat.pcolormesh(*np.moveaxis(result.grid, -1, 0), result.deformation, **colours)
    flat.scatter(result.chart[:, 0], result.chart[:, 1], c=result.deviations, **dots)
    flat.set(xlabel=result.surface.labels[0], ylabel=result.surface.labels[1])
    figure.colorbar(mesh, ax=flat, label="normal deviation (the file's unit)")
    solid = figure.add_subplot(1, 2, 2, projection="3d", title="The map in the measuring frame")
    solid.scatter(*points.T, c=result.fitted, depthshade=False, **dots)
    solid.set(xlabel="x", ylabel="y", zlabel="z")
    solid.locator_params(nbins=4)
    solid.set_aspect("equal", adjustable="datalim")
    figure.savefig(path, dpi=120)
