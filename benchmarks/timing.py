"""Side-by-side timing on one thread."""

import time
from collections.abc import Callable

import dask
from threadpoolctl import threadpool_limits


def seconds(*jobs: Callable[[], object], repeats: int = 5) -> list[float]:
    """The best CPU time of each job. They take turns, so that they meet the same machine."""
    best = [float("inf")] * len(jobs)
    with threadpool_limits(1), dask.config.set(scheduler="synchronous"):
        for _ in range(repeats):
            for index, job in enumerate(jobs):
                began = time.process_time()
                job()
                best[index] = min(best[index], time.process_time() - began)
    return best


def report(name: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{name}: {ours / theirs:.3g} times the time of {peer} ({ours:.3g} s, {theirs:.3g} s)")
