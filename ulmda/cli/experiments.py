"""`ulmda run`, `ulmda simulate` and `ulmda score`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from ulmda.cli.options import (
    Group,
    Overwrite,
    Scheduler,
    Settings,
    Workers,
    compute_on,
    parse_settings,
)
from ulmda.cli.terminal import plain, progress
from ulmda.errors import InputError

CONFIG = typer.Argument(metavar="CONFIG", help="A YAML file, or a name from `ulmda run --list`.")


def run(
    config: Annotated[str | None, CONFIG] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The folder to write. [default: results/CONFIG]"
        ),
    ] = None,
    settings: Settings = None,
    listing: Annotated[bool, typer.Option("--list", help="List the bundled configs.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Compare methods on a simulation or a file."""
    if listing:
        from ulmda.experiment.document import read_yaml
        from ulmda.experiment.plan import bundled

        for name, path in bundled().items():
            print(f"{name:13}{read_yaml(path).data['description']}")
        return
    if config is None:
        raise InputError("name a config: a YAML file, or one from `ulmda run --list`")
    from rich.console import Console

    from ulmda.experiment import runner
    from ulmda.experiment.tables import print_scores

    folder = output or Path("results", Path(config).stem)
    with compute_on(workers, scheduler), progress():
        log = logging.getLogger("ulmda")
        log.info(config)
        log.setLevel(logging.WARNING)  # the bar counts methods, whose own stages would reset it
        table = runner.run(config, folder, parse_settings(settings))
    print_scores(table, Console())
    print(plain(f"Wrote {folder}"))
    if (table["status"] == "failed").all():
        raise InputError("every method failed")


def simulate(
    config: Annotated[str, CONFIG],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="The NetCDF file to write.")
    ],
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's truth and noisy observations of it."""
    from ulmda.datasets.writing import check_output, write
    from ulmda.experiment import twin

    check_output(output, [Path(config)], overwrite)
    with progress():
        logging.getLogger("ulmda").info(config)
        dataset = twin.simulate(config, parse_settings(settings))
        write(dataset, output)
    sizes = ", ".join(f"{dim} {size:,}" for dim, size in dataset["obs"].sizes.items())
    print(plain(f"Wrote {output}: truth and obs ({sizes})"))


def score(
    estimate: Annotated[
        Path, typer.Argument(metavar="ESTIMATE", help="An analysis, a forecast or a hindcast.")
    ],
    truth: Annotated[Path, typer.Option(metavar="FILE", help="The file to compare with.")],
    var: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The variable to score. [default: every estimate]"),
    ] = None,
    truth_var: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: truth, or else the same name]")
    ] = None,
    group: Group = None,
) -> None:
    """Compare an estimate with a truth."""
    from ulmda import api
    from ulmda.datasets.reading import open_files

    scores = api.score(open_files(estimate), open_files(truth, group), var, truth_var)
    table = (scores if scores.dims else scores.expand_dims("row")).to_dataframe()
    table = table.reset_index(drop=not scores.dims)
    table = table.map(lambda cell: plain(cell) if isinstance(cell, str) else cell)
    print(
        table.rename(columns=plain).to_string(index=False, na_rep="-", float_format="{:.4g}".format)
    )
