"""Failures that the user can act on. The command line prints each as one line."""


class InputError(ValueError):
    """A file, setting or request cannot be used. The message names the cause."""


class DivergedError(InputError):
    """A filter or a model blew up."""
