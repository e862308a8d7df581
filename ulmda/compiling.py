"""How this package's loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiling(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's decorator, with the GIL released and the code cached on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Neither the install nor the home folder can be written.
            return njit(nogil=True, **options)(function)

    return decorate


# All of fastmath but the promise of finite values: gaps and blow-ups must show as NaN.
compiled = compiling(error_model="numpy", fastmath={"contract", "reassoc", "nsz"})
