"""The ULM with a kernel over time and space."""

import math

import numpy as np

from ulmda.fields import Array, Block, Estimate, Record, compact_shape
from ulmda.methods.base import Forecaster, Method, Smoother, Tiling
from ulmda.methods.withholding import FEWEST_WITHHELD, Trial, root_mean_square
from ulmda.smoothing.spacetime.axes import LONGEST_TABLE
from ulmda.smoothing.spacetime.layout import MOST_SCATTERED, fits_lattice
from ulmda.smoothing.spacetime.smoother import FieldFit

SAMPLE = 2**16
WINDOW, COLUMN = 2**20, 3 * 2**20
"""The values that are smoothed at once, and those of a tile's whole series, halos included."""
LONGEST_SIDE = 512
HALO = 6
SPARSE = 0.5
"""With a smaller share observed, the likelihood tends to take noise for signal."""


class SpacetimeSmoother(Smoother):
    """Each tile learns its own kernel, so only what the summary and the tiling need is here."""

    given_noise_std: float | None
    seed: int
    steps: int
    even: bool
    stations: bool
    noise_std: float
    length: float

    @property
    def takes_any_times(self) -> bool:
        return False

    def summary(self) -> dict[str, str | int | float]:
        return {"method": "spacetime", "noise_std": self.noise_std, "length": self.length}

    def tiling(self, shape: tuple[int, ...]) -> Tiling:
        steps, limits = shape[0], [LONGEST_SIDE] * (len(shape) - 1)
        if self.stations:
            limits[-1] = MOST_SCATTERED
        needed = min(steps, max(LONGEST_TABLE // 2, round(16 * self.length)))
        points = max(min(WINDOW // needed, COLUMN // steps), 9)
        sides = compact_shape(tuple(map(min, shape[1:], limits)), points)
        points = math.prod(sides)
        # With many points, modes learned along time are worth more than a long window.
        window = max(needed, LONGEST_TABLE) if points > 2 * LONGEST_TABLE else steps
        window = min(window if self.even else MOST_SCATTERED, WINDOW // points)
        cores, halos = zip(*map(_cut, shape, (window, *sides)))
        return Tiling(cores, halos)

    def smooth(self, block: Block) -> Estimate:
        # A stretch of the record cannot tell land from a point that is observed at other times.
        fit = FieldFit(block, self.given_noise_std, self.seed, len(block.times) < self.steps)
        return Estimate(fit.mean, fit.std())


def _cut(size: int, room: int) -> tuple[int, int]:
    """The core and halo of equal tiles that are at most `room` long."""
    if size <= room:
        return size, 0
    halo = min(max(HALO, room // 16), room // 6)
    return math.ceil(size / math.ceil(size / (room - 2 * halo))), halo


def _length(times: Array, field: Array) -> float:
    """The time in which the field typically changes by its own spread."""
    series = field.reshape(len(times), -1)
    series = series[:, np.isfinite(series).all(axis=0)].astype(float)
    anomalies = series - series.mean(axis=0)
    if not anomalies.any():
        return float(len(times))
    anomalies /= np.abs(anomalies).max()
    rates = np.diff(anomalies, axis=0) / np.maximum(np.diff(times), 1)[:, None]
    return float(np.sqrt(np.mean(anomalies**2) / max(np.mean(rates**2), 1e-30)))


def patches(record: Record, values: int, steps: int) -> list[Block]:
    """A sample of about `values` values, in blocks that are no dearer than tiles."""
    stations = record.grid.shape[-1] if record.grid.positions is not None else 0
    if stations <= MOST_SCATTERED:
        return record.sample(values, min(max(values // SAMPLE, 1), 4), steps)
    steps = min(steps, len(record.times), 256)
    each = min(steps * MOST_SCATTERED * (record.grid.size // stations), values)
    count = min(values // each, (stations - 1) // MOST_SCATTERED, 8)
    return record.sample(count * each, count, steps)


def _sparse(sample: list[Block]) -> bool:
    """Land and empty steps aside. Levels may differ in noise, so they keep the likelihood's."""
    seen = [np.isfinite(block.values).reshape(len(block.times), -1) for block in sample]
    cells = sum(int(s.any(axis=0).sum()) * int(s.any(axis=1).sum()) for s in seen)
    flat = sum(size > 1 for size in sample[0].grid.shape) <= 2
    return flat and sum(map(np.count_nonzero, seen)) < SPARSE * cells


def _withheld_noise(sample: list[Block], seed: int) -> float | None:
    """A noise level that predicts withheld values better than the likelihood's does, if any."""
    trial = Trial.of(sample, seed + 1, scattered=True)  # Not the values that `auto` has hidden.
    if len(trial.values) < FEWEST_WITHHELD:
        return None

    def attempt(noise_std: float | None) -> tuple[float, float]:
        fits = [FieldFit(block, noise_std, seed) for block in trial.blocks]
        rmsd = root_mean_square(trial.errors_of(fit.mean for fit in fits))
        return rmsd, min(fit.noise_std for fit in fits)

    # The noise is a part of the error on withheld values, and often most of it.
    most, found = attempt(None)
    scores: dict[float | None, float] = {None: most}
    if 2 * found < most < math.inf:
        scores |= {share * most: attempt(share * most)[0] for share in (0.95, 0.6)}
    return min(scores, key=scores.__getitem__)


class Spacetime(Method):
    def smoother(self, record: Record) -> SpacetimeSmoother:
        return self.fit(record, patches(record, SAMPLE, 128))[0]

    def fit(self, record: Record, sample: list[Block]) -> tuple[SpacetimeSmoother, list[FieldFit]]:
        """The smoother, and its fit to each block of the sample."""
        noise_std = self.noise_std
        if noise_std is None and record.grid.size > 1 and _sparse(sample):
            noise_std = _withheld_noise(sample, self.seed)
        fits = [FieldFit(block, noise_std, self.seed) for block in sample]
        smoother = SpacetimeSmoother(
            given_noise_std=noise_std,
            seed=self.seed,
            steps=len(record.times),
            even=fits_lattice(record.times),
            stations=record.grid.positions is not None,
            noise_std=float(np.median([fit.noise_std for fit in fits])),
            length=float(np.median([_length(b.times, f.mean) for b, f in zip(sample, fits)])),
        )
        return smoother, fits

    def forecaster(self, record: Record, horizon: int) -> Forecaster:
        from ulmda.methods.blend import fit_blend

        return fit_blend(self, record, horizon)
