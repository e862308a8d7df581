"""`ulmda assimilate` and `ulmda forecast`."""

from pathlib import Path
from typing import Annotated

import typer

from ulmda.cli.options import Group, Overwrite, Scheduler, Settings, TimeDim, Workers

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE", help="NetCDF files or Zarr stores that form one series."),
]
Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="OUT", help="The NetCDF file or .zarr store to write."),
]
Variables = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="A variable to take. Repeatable. [default: every measured one]"
    ),
]
Method = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="auto, pointwise, spacetime, dynamics, enkf, etkf, denkf, letkf, "
        "persistence or climatology. [default: auto]",
    ),
]
Config = Annotated[
    Path | None, typer.Option(metavar="YAML", help="A file of settings, which --set overrides.")
]
Memory = Annotated[
    str, typer.Option(metavar="SIZE", help="The memory to work in. Larger inputs are streamed.")
]


def assimilate(
    files: Files,
    output: Output,
    var: Variables = None,
    method: Method = None,
    settings: Settings = None,
    config: Config = None,
    step: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Give the analysis at this step, such as 10min, 6h or 1month."
        ),
    ] = None,
    group: Group = None,
    time_dim: TimeDim = None,
    overwrite: Overwrite = False,
    memory: Memory = "1GB",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Remove noise, fill gaps and give error bars."""
    from ulmda.api.products import analysis_of
    from ulmda.cli.invocation import Invocation

    call = Invocation(
        files, output, var, method, settings, config, group, time_dim, overwrite, memory
    )
    with call.opened(workers, scheduler) as obs:
        call.finish(analysis_of(call.request(obs), step))


def forecast(
    files: Files,
    output: Output,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="How many steps to forecast.")
    ] = None,
    var: Variables = None,
    method: Method = None,
    settings: Settings = None,
    config: Config = None,
    step: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="The length of a step, such as 6h. [default: the record's]"
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIME", help="A date or time to forecast, in place of --steps. Repeatable."
        ),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Keep a live feed's state here: made on the first run, updated on later ones.",
        ),
    ] = None,
    group: Group = None,
    time_dim: TimeDim = None,
    overwrite: Overwrite = False,
    memory: Memory = "1GB",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Forecast the steps after the record, with error bars."""
    from ulmda.api.products import forecast_of
    from ulmda.cli.invocation import Invocation

    call = Invocation(
        files, output, var, method, settings, config, group, time_dim, overwrite, memory
    )
    with call.opened(workers, scheduler) as obs:
        if state is None:
            call.finish(forecast_of(call.request(obs), steps, step, at))
        else:
            call.feed(obs, state, steps, step, at)
