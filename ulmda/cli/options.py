"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from ulmda.errors import InputError

Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A setting, with its value in YAML. Repeatable."
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Group = Annotated[str | None, typer.Option(metavar="NAME", help="The NetCDF group to read.")]
TimeDim = Annotated[
    str | None, typer.Option(metavar="NAME", help="The time dimension, where it is ambiguous.")
]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Local threads. [default: all cores]")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask.distributed cluster.")
]


@contextmanager
def compute_on(workers: int | None, scheduler: str | None) -> Iterator[None]:
    import dask

    if scheduler is None:
        with dask.config.set(num_workers=workers):
            yield
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout="10s")
    except (OSError, ValueError):
        raise InputError(f"no dask scheduler answers at {scheduler}") from None
    with client:
        yield


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """`KEY=VALUE` pairs as a mapping of dotted keys."""
    if not settings:
        return {}
    from ruamel.yaml import YAML, YAMLError

    parsed = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        try:
            if not (key.strip() and equals):
                raise ValueError
            parsed[key.strip()] = YAML(typ="safe", pure=True).load(text)
        except (YAMLError, ValueError, RecursionError):
            raise InputError(
                f"--set takes KEY=VALUE with a YAML value, not {setting[:80]!r}"
            ) from None
    return parsed
