"""What all figures share: the style, the panels and safe saving."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from ulmda.datasets.writing import replacing
from ulmda.errors import InputError

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' labels and units may hold dollar signs
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
}


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure, so many inches in size, that is saved whole if the block ends well."""
    form = path.suffix.removeprefix(".").lower()
    if form not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: a figure's name must end in .png, .pdf, .svg or the like")
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width, height), dpi=120, layout="constrained")
        yield figure
        with replacing(path) as partial:
            figure.savefig(partial, format=form)
