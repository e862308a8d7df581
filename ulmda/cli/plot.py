"""`ulmda plot`."""

from pathlib import Path
from typing import Annotated

import typer

from ulmda.cli.options import Group, TimeDim
from ulmda.cli.terminal import plain


def plot(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="An analysis, a forecast or raw data.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FIGURE", help="The .png, .pdf or .svg to write."),
    ],
    var: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A variable to draw. Repeatable. [default: the first six]"
        ),
    ] = None,
    obs: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="The observations. Repeatable. [default: the result's inputs]"
        ),
    ] = None,
    group: Group = None,
    time_dim: TimeDim = None,
) -> None:
    """Draw an analysis or a forecast with its observations."""
    from ulmda.datasets.writing import check_output
    from ulmda.experiment.figures import overview

    check_output(output, [file, *(obs or ())], overwrite=True)
    notes = overview.plot(file, output, var or (), obs or (), group, time_dim)
    print(*map(plain, [*notes, f"Wrote {output}"]), sep="\n")
