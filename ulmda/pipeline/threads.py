"""Keeps BLAS to one thread, since tiles already fill the cores."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can load another."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first thread in sets it and the last one out lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
