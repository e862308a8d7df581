"""Failures that the user can act on. The command line prints each as one line."""

import psutil


class InputError(ValueError):
    """A file, setting or request cannot be used. The message names the cause."""


class DivergedError(InputError):
    """A filter or a model blew up."""


def require_memory(size: float, purpose: str) -> None:
    """Refuse at once a job of `size` bytes that this machine cannot hold."""
    if size > (total := psutil.virtual_memory().total) / 2:
        raise InputError(
            f"{purpose} would need {size / 1e9:,.1f} GB, "
            f"over half of this machine's {total / 1e9:.1f} GB of memory"
        )
