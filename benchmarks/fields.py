"""Made-up observations of any size."""

import numpy as np


def drifting_field(times: np.ndarray, shape: tuple[int, ...], gaps: str, dtype: str) -> np.ndarray:
    """Travelling waves with noise of 0.3. `gaps` is `none`, or 30% at `random` or under `cloud`."""
    axes = np.ix_(times, *map(np.arange, shape))

    def waves(seed: int, count: int) -> np.ndarray:
        rng, total = np.random.default_rng(seed), np.zeros((len(times), *shape), "f4")
        for _ in range(count):
            phases = [(rng.normal(0, 0.12) * axis % (2 * np.pi)).astype("f4") for axis in axes]
            total += np.sin(sum(phases, np.float32(rng.uniform(0, 7))))
        return total / np.float32(np.sqrt(count / 2))

    rng = np.random.default_rng(int(times[0]))
    values = waves(0, 8).astype(dtype)
    values += 0.3 * rng.standard_normal(values.shape, np.dtype(dtype))
    if gaps != "none":
        values[waves(1, 5) > 0.55 if gaps == "cloud" else rng.random(values.shape) < 0.3] = np.nan
    return values
