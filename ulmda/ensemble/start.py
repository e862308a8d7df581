"""A first ensemble that knows nothing of the truth."""

from collections.abc import Callable

import numpy as np

from ulmda.fields import Array

SPIN_UP = 1000
SAMPLED = 2000


def free_run(step: Callable[[Array], Array], state: Array, count: int) -> Array:
    """`count` states, spread evenly over one run from the flat `state` after a spin-up."""
    members = np.empty((count, state.size))
    rows = np.array(state, float).reshape(1, -1)
    for member in range(count):
        for _ in range(-(-SAMPLED // count) + (0 if member else SPIN_UP)):
            rows = step(rows)
        members[member] = rows[0]
    return members


def scatter(
    values: Array, level: float, spread: float, count: int, rng: np.random.Generator
) -> Array:
    """`count` states scattered round one time's flat `values`, or round `level` in their gaps."""
    noise = rng.standard_normal((count, values.size))
    return np.where(np.isfinite(values), values, level) + spread * (noise - noise.mean(axis=0))


def covers(members: Array, points: Array, values: Array, noise_std: float) -> bool:
    """Whether an ensemble is about as wide as its distance from some early observations."""
    observed = members[:, points]
    variance = observed.var(axis=0, ddof=1).mean()
    misfit = np.mean((values - observed.mean(axis=0)) ** 2)
    narrowest = max((misfit - noise_std**2) / 4, noise_std**2 / 400)
    return bool(
        narrowest <= variance <= 1e4 * (misfit + noise_std**2) and np.isfinite(members).all()
    )
