"""Progress on the terminal, and users' text made safe for it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def plain(text: object) -> str:
    """One line with no control characters."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in str(text))


@contextmanager
def progress() -> Iterator[None]:
    """A bar for the variable in hand and its tiles, and a notice when code is compiled."""
    from dask.callbacks import Callback
    from numba.core import event
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("reading", total=None)

    class Stage(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            bar.update(task, description=plain(record.getMessage()), completed=0)

    class Compiling(event.Listener):
        said = False

        def on_start(self, started: event.Event) -> None:
            if not self.said:
                self.said = True
                console.print(
                    "Compiling numerical code. Later runs start at once.", highlight=False
                )

        def on_end(self, ended: event.Event) -> None:
            pass

    def count(key: Any, result: Any, graph: Any, state: dict, worker: Any) -> None:
        done = len(state["finished"])
        left = sum(len(state[stage]) for stage in ("ready", "waiting", "running"))
        bar.update(task, completed=done, total=done + left + 1)

    log, stage = logging.getLogger("ulmda"), Stage()
    with (
        bar,
        Callback(posttask=count),
        event.install_listener("numba:compile", Compiling()),
        ExitStack() as stack,
    ):
        log.setLevel(logging.INFO)
        log.addHandler(stage)
        stack.callback(log.removeHandler, stage)
        yield
