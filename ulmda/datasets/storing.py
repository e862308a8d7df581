"""Computes dask arrays into places that only this process writes to."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
import numpy as np

from ulmda.fields import Array, Region


def active_client() -> Any | None:
    """The dask.distributed client in use, unless this is one of its workers or it is overruled."""
    if "distributed" not in sys.modules or dask.config.get("scheduler", None) != "dask.distributed":
        return None
    from distributed import default_client

    return default_client()


def compute_here(tasks: Any) -> Any:
    """Compute tasks that write to this process's memory or files, as other processes could not."""
    elsewhere = dask.config.get("scheduler", None) in ("processes", "multiprocessing")
    return dask.compute(tasks, scheduler="threads" if elsewhere else None, optimize_graph=False)[0]


def store(
    arrays: Sequence[Any],
    targets: Sequence[Any],
    extras: Any = None,
    lock: AbstractContextManager | None = None,
) -> Any:
    """Copy each array to its target chunk by chunk, and compute `extras` in the same pass."""
    from dask.array.core import slices_from_chunks

    def put(block: Array, target: Any, region: Region) -> None:
        with lock or nullcontext():
            target[region] = block

    client = active_client()
    if client is None:
        sources = [_copying(array, target, put) for array, target in zip(arrays, targets)]
        return compute_here((sources, extras))[1]

    from distributed import as_completed

    blocks = [block for array in arrays for block in array.to_delayed(optimize_graph=False).flat]
    places = [
        (t, region)
        for array, t in zip(arrays, targets)
        for region in slices_from_chunks(array.chunks)
    ]
    last, *futures = client.compute([dask.delayed(extras), *blocks], optimize_graph=False)
    waiting: dict[Any, list] = {}
    for future, place in zip(futures, places):
        waiting.setdefault(future.key, []).append(place)
    finished = as_completed(futures)
    del futures  # A chunk leaves the cluster's memory with its last future.
    for future in finished:
        for place in waiting.pop(future.key, ()):
            put(future.result(), *place)
    return last.result()


def _copying(array: Any, target: Any, put: Any) -> Any:
    starts = [np.cumsum((0, *sizes)).tolist() for sizes in array.chunks]

    def copy(block: Array, block_id: tuple[int, ...]) -> Array:
        put(block, target, tuple(slice(s[i], s[i + 1]) for s, i in zip(starts, block_id)))
        return np.empty((1,) * block.ndim, bool)

    meta = np.empty((0,) * array.ndim, bool)
    return array.map_blocks(
        copy, chunks=(1,) * array.ndim, meta=meta, name=f"store-{id(target)}-{array.name}"
    )
