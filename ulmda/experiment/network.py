"""Which values of a field are observed: a fixed network of points, less a share at random."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from ulmda.errors import InputError
from ulmda.fields import Array

FORMS = "a count, a share below 1, a list of indices, or {every: k}"


def generator(seed: int, stream: str) -> np.random.Generator:
    """A stream apart from the others, and from any that a method derives from the same seed."""
    return np.random.default_rng([seed, *stream.encode()])


def network(points: Any, shape: tuple[int, ...], seed: int) -> Array:
    """The mask of the observed points."""
    size = math.prod(shape)
    mask = np.full(shape, points is None)
    match points:
        case None:
            pass
        case {"every": Integral() as stride} if len(points) == 1 and int(stride) > 0:
            mask[(slice(None, None, int(stride)),) * len(shape)] = True
        case Real() if not isinstance(points, bool):
            number = float(points)
            count = max(1, round(number * size)) if 0 < number < 1 else number
            if not 1 <= count <= size or count % 1:
                raise InputError(f"expected a share below 1 or a count up to {size}, not {points}")
            mask.flat[generator(seed, "network").permutation(size)[: int(count)]] = True
        case [_, *_] | np.ndarray():
            for point in points:
                mask.flat[_flat_index(point, shape)] = True
        case _:
            raise InputError(f"expected {FORMS}, not {points!r:.60}")
    return mask


def _flat_index(point: Any, shape: tuple[int, ...]) -> int:
    index, limits = (point, shape) if np.iterable(point) else ([point], (math.prod(shape),))
    try:
        return int(np.ravel_multi_index(tuple(index), limits))
    except (ValueError, TypeError):
        raise InputError(f"{point!r:.60} is not an index, from 0, of the grid {shape}") from None


def thin(values: Array, points: Any, missing: float, seed: int) -> Array:
    """Values (time, *space) with NaN wherever they are not observed."""
    seen = network(points, values.shape[1:], seed)
    if missing:
        seen = seen & (generator(seed, "missing").random(values.shape, np.float32) >= missing)
    return np.where(seen, values, np.nan)
