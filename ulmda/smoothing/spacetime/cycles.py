"""Seasons, days and tides get time modes of their own, which carry them through empty steps."""

from dataclasses import replace

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.spacetime.axes import Table

MOST_CYCLES = 3
FEWEST_TURNS = 3
PROMINENCE = 10.0
"""How far a cycle's power stands above that on either side of it."""
FINE = 8
"""Frequencies tried between one that fits the record and the next."""


def with_cycles(axis: Table, times: Array, anomalies: Array) -> Table:
    """`axis` with the cycles of `anomalies` (time, *space) straight after its constant mode."""
    if len(times) < 8 * FEWEST_TURNS:
        return axis
    turns = np.arange(FINE * len(times) // 2) / FINE
    phases = 2 * np.pi * np.outer(turns, (times - times[0]) / np.ptp(times))
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=1).astype(np.float32)
    series = anomalies.reshape(len(times), -1)
    flat = waves.reshape(-1, len(times))
    power = np.sum(flat @ (series @ series.T) * flat, axis=1).reshape(-1, 2).sum(axis=1)
    cycles = waves[_peaks(power)].reshape(-1, len(times))
    if not len(cycles):
        return axis
    # Each wave takes the place of the mode that is most like it.
    kept = list(range(1, len(times)))
    for wave in cycles:
        kept.pop(int(np.argmax(np.abs(axis.modes[kept] @ wave))))
    modes = np.linalg.qr(np.vstack([axis.modes[:1], cycles, axis.modes[kept]]).T)[0].T
    return replace(axis, modes=np.ascontiguousarray(modes))


def _peaks(power: Array) -> list[int]:
    inner = np.arange(FEWEST_TURNS * FINE, len(power) - 1)
    tops = inner[(power[inner] > power[inner - 1]) & (power[inner] >= power[inner + 1])]
    found: list[int] = []
    for top in tops[np.argsort(-power[tops])][: 10 * MOST_CYCLES]:
        sides = power[max(top - 6 * FINE, 0) : top - FINE], power[top + FINE : top + 6 * FINE]
        background = max(float(np.median(side)) for side in sides if len(side))
        apart = all(abs(top - other) > 2 * FINE for other in found)
        if apart and power[top] > PROMINENCE * background:
            found.append(int(top))
    return found[:MOST_CYCLES]
