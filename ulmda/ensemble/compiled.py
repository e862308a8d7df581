"""How this package's loops are compiled."""

from numba import njit

# All of fastmath but the promise of finite values: gaps and blow-ups must show as NaN.
compiled = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"}
)
