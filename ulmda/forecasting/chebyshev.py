"""The dissertation's forecast (section 5.2.2) as linear filters, and their tuning on past errors.

The ULM is fitted to the last values of a series, and read at Chebyshev nodes; a Lagrange
polynomial continues those. All of that is linear in the values, so it is one row of taps a lead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from ulmda.errors import InputError
from ulmda.fields import Array, Block
from ulmda.forecasting.leads import columns, fill_gaps
from ulmda.learning.kernels import Gaussian, Matern

MEMORY = 48
_MOST_NODES = 32
_LENGTHS = (1.5, 3.0, 6.0, 8.5, 12.0, 17.0, 24.0, 48.0)
_CS = (*10.0 ** np.arange(-3, 5.1, 0.5), 1e6, 1e8)
# Filters by how much they amplify the variance of noise: from steady to quick.
_AGILITY = (0.12, 0.35, 1.0, 2.5)
_WINDOWS = 12_000


@dataclass(frozen=True)
class Filter:
    kernel: str
    length: float
    C: float
    nodes: int
    """0 evaluates the ULM itself at the future time."""
    window: float
    """The span of the nodes, in steps before the last observation."""

    def taps(self, memory: int, leads: Array) -> Array:
        """Weights (leads, memory) of the last `memory` values, the oldest first."""
        return _taps(self.kernel, self.length, (self.C,), self.nodes, self.window, memory, leads)[0]


def chebyshev_nodes(count: int, window: float) -> Array:
    return window * (np.cos((2 * np.arange(1, count + 1) - 1) * np.pi / (2 * count)) - 1) / 2


def lagrange_weights(nodes: Array, times: Array) -> Array:
    """Equation 5.7: the weight (times, nodes) of each node's value."""
    own = np.eye(len(nodes), dtype=bool)
    factors = (times[:, None, None] - nodes) / (nodes[:, None] - nodes + own)
    return np.where(own, 1, factors).prod(axis=2)


def _kernel_columns(kernel: str, length: float, memory: int, times: Array) -> Array:
    """Centres run three lengths past each end. Sparser ones are scaled to act as one a step."""
    spacing = max(1.0, length / 4)
    centres = np.arange(3 * length // spacing, (1 - memory - 3 * length) / spacing, -1) * spacing
    profile = (Gaussian if kernel == "gaussian" else Matern)(length).profile
    return np.c_[np.sqrt(spacing) * profile(times[:, None] - centres), np.ones(len(times))]


@lru_cache(maxsize=32)
def _decomposed(kernel: str, length: float, memory: int) -> tuple[Array, Array, Array]:
    design = _kernel_columns(kernel, length, memory, np.arange(1.0 - memory, 1))
    return np.linalg.svd(design, full_matrices=False)


def _taps(
    kernel: str,
    length: float,
    Cs: Sequence[float],
    nodes: int,
    window: float,
    memory: int,
    leads: Array,
) -> Array:
    """(Cs, leads, memory): one decomposition serves every C."""
    left, singular, right = _decomposed(kernel, length, memory)
    times = chebyshev_nodes(nodes, window) if nodes else leads
    readings = _kernel_columns(kernel, length, memory, times) @ right.T
    if nodes:
        readings = lagrange_weights(times, leads) @ readings
    gains = singular / (singular**2 + 1 / np.array(Cs)[:, None, None])
    taps = (readings * gains) @ left.T
    # The ULM is fitted to centred values, and their mean is added back.
    return taps + (1 - taps.sum(axis=2, keepdims=True)) / memory


@dataclass(frozen=True)
class Choices:
    """The settings that a user may fix; None is tuned."""

    kernel: str | None = None
    length: float | None = None
    C: float | None = None
    extrapolation: str | None = None
    nodes: int | None = None
    window: float | None = None

    def __post_init__(self) -> None:
        if (self.nodes or 0) > _MOST_NODES:
            raise InputError(f"nodes must be at most {_MOST_NODES}: more only magnify rounding")

    @property
    def memory(self) -> int:
        return int(min(max(MEMORY, 3 * (self.length or 0), (self.window or 0) + 1), 1024))

    def shapes(self) -> list[tuple[str, float, int, float]]:
        """Every (kernel, length, nodes, window) to try."""
        counts = (self.nodes,) if self.nodes else (1, 2, 3)
        windows = (self.window,) if self.window else (1.0, 4.0, 12.0)
        readings = [(0, 0.0)] if self.extrapolation == "direct" else [*product(counts, windows)]
        lengths = (self.length,) if self.length else _LENGTHS
        kernel = self.kernel or "gaussian"
        return [(kernel, length, *reading) for length in lengths for reading in readings]


def tune(sample: Sequence[Block], choices: Choices) -> tuple[Filter, ...]:
    """The filter with the least one-step error, then the best of each other agility."""
    memory, Cs = choices.memory, (choices.C,) if choices.C else _CS
    shapes = choices.shapes()
    leads = np.array([1.0, 4.0])
    taps = np.concatenate([_taps(k, n, Cs, q, w, memory, leads) for k, n, q, w in shapes])
    windows = np.concatenate([_windows(block, memory, _WINDOWS // len(sample)) for block in sample])
    products = windows.T @ windows
    if not products.trace():
        # Nothing to learn from: expect a noisy random walk.
        steps = np.arange(memory + 4)
        products = np.minimum.outer(steps, steps) + np.eye(memory + 4)
    # Many filters tie at one step. The error at the fourth decides among them.
    misses = np.concatenate([taps, np.broadcast_to(-np.eye(4)[[0, 3]], (len(taps), 2, 4))], axis=2)
    squares = np.einsum("kli,kli->kl", misses @ products, misses)
    errors = np.log(squares.clip(1e-14 * products.trace())) @ [1.0, 0.1]
    order = np.argsort(errors, kind="stable")
    agility = np.searchsorted(_AGILITY, np.square(taps[:, 0]).sum(axis=1))
    firsts = np.sort(np.unique(agility[order], return_index=True)[1])
    chosen = [(shapes[index // len(Cs)], Cs[index % len(Cs)]) for index in order[firsts]]
    return tuple(Filter(k, n, float(C), q, w) for (k, n, q, w), C in chosen)


def _windows(block: Block, memory: int, count: int) -> Array:
    """Stretches of `memory` + 4 steps whose last past and first future values were observed."""
    values = columns(block.values)
    seen = np.isfinite(values)
    rows, points = np.nonzero(seen[:-1] & seen[1:] & (np.diff(block.times) < 2)[:, None])
    some = np.random.default_rng(0).permutation(len(rows))[:count]
    rows, points = rows[some], points[some]
    wanted = block.times[rows, None] + np.arange(1 - memory, 5)
    places = np.interp(wanted, block.times, np.arange(len(values)))
    filled, lower = fill_gaps(block.times, values), places.astype(int)
    below, above = (filled[row, points[:, None]] for row in (lower, np.ceil(places).astype(int)))
    windows = below + (places - lower) * (above - below)
    return windows - windows[:, memory - 1, None]
