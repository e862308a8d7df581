"""The `ulmda` command. Heavy imports wait inside the commands, so that help is instant."""

import atexit
import gc
import signal
import sys

import typer

from ulmda.cli import experiments, files, plot
from ulmda.errors import InputError

app = typer.Typer(
    help="Clean, fill and forecast noisy time series, and compare methods on simulations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    files.assimilate,
    files.forecast,
    plot.plot,
    experiments.score,
    experiments.run,
    experiments.simulate,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("ulmda"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    # Unwinding removes partial files, which the default action would leave behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    # Imports make many lasting objects, and sweeping them took a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        from ulmda.cli.terminal import plain

        sys.exit(f"ulmda: {plain(str(error) or 'out of memory')}")
