"""The local analysis: each point has its own, from the tapered observations round it.

With A = I + S diag(taper) Sᵀ, a point's anomalies x become f(A) x + (A⁻¹x)·(S diag(taper) d),
where f is λ^(-1/2), (1 + 1/λ)/2 or 1/λ by scheme. Both matrix functions act on one vector,
so one Chebyshev recurrence gives them, with no factorisation, for a whole patch at once.
"""

import math

import numpy as np

from ulmda.compiling import compiled
from ulmda.ensemble.analysis import Departures, Scheme, analyse_globally
from ulmda.ensemble.localisation import LANES, Localisation
from ulmda.fields import Array

SHRINKAGE = {"enkf": (0.0, 1.0, 0.0), "denkf": (0.5, 0.5, 0.0), "etkf": (0.0, 0.0, 1.0)}
"""The weights of 1, 1/λ and λ^(-1/2) in f."""
TOLERANCE = 1e-10
PAST_TOLERANCE = 1e-4
WIDEST_SPECTRUM = 1000.0
MOST_MEMBERS = 128
"""Beyond these two, solving point by point is cheaper than the recurrence."""


def analyse_locally(
    scheme: Scheme,
    ensembles: Array,
    departures: Departures,
    localisation: Localisation,
    newest: int = 0,
) -> None:
    """Update ensembles (layers, members, size) in place.

    All but the `newest` are a smoother's past, which feeds nothing and needs fewer digits.
    """
    columns = np.full(ensembles.shape[-1] + 1, -1)  # The last answers for beyond the edges.
    columns[departures.points] = np.arange(len(departures.points))
    sources = columns[localisation.neighbours]
    left = np.ones(len(sources), bool)
    if ensembles.shape[1] <= MOST_MEMBERS:
        left = _analyse_patches(
            ensembles,
            departures.anomalies,
            departures.innovations,
            localisation.points,
            sources,
            localisation.taper,
            SHRINKAGE[scheme],
            newest,
        )
    for points, near in zip(localisation.points[left], sources[left]):
        for point, taper in zip(points[points >= 0], localisation.taper.T[points >= 0]):
            used = (near >= 0) & (taper > 0)
            if used.any():
                column = ensembles[..., point, None].copy()
                analyse_globally(scheme, column, _tapered(departures, near[used], taper[used]))
                ensembles[..., point, None] = column


def _tapered(departures: Departures, columns: Array, taper: Array) -> Departures:
    points, anomalies, innovations = (part.take(columns, axis=-1) for part in departures)
    return Departures(points, anomalies * np.sqrt(taper), innovations * np.sqrt(taper))


@compiled
def _analyse_patches(
    ensembles: Array,
    anomalies: Array,
    innovations: Array,
    points: Array,
    sources: Array,
    taper: Array,
    shrinkage: tuple[float, float, float],
    newest: int,
) -> Array:
    """Returns which patches it left alone, as too ill-conditioned."""
    count = len(anomalies)
    left = np.zeros(len(points), np.bool_)
    for patch in range(len(points)):
        sums = _local_sums(anomalies, innovations, sources[patch], taper)
        width = _spectral_bound(sums, count)
        left[patch] = width > WIDEST_SPECTRUM
        if 0 < width <= WIDEST_SPECTRUM:
            fine = _chebyshev_series(width, shrinkage, TOLERANCE)
            rough = _chebyshev_series(width, shrinkage, PAST_TOLERANCE)
            for layer in range(len(ensembles)):
                series = fine if layer == newest else rough
                _update(ensembles[layer], points[patch], sums, series, width)
    return left


@compiled
def _local_sums(anomalies: Array, innovations: Array, sources: Array, taper: Array) -> Array:
    """Rows of LANES: the lower triangle of S diag(taper) Sᵀ, then each S diag(taper) d."""
    count, rows = len(anomalies), len(innovations)
    used = 0
    for source in sources:
        used += source >= 0
    near, weights = np.empty((count + rows, used)), np.empty((used, LANES))
    used = 0
    for i in range(len(sources)):
        if sources[i] >= 0:
            for m in range(count):
                near[m, used] = anomalies[m, sources[i]]
            for m in range(rows):
                near[count + m, used] = innovations[m, sources[i]]
            for lane in range(LANES):
                weights[used, lane] = taper[i, lane]
            used += 1
    products = np.empty((count * (count + 1) // 2 + rows * count, used))
    row = 0
    for m in range(count + rows):
        for n in range(min(m + 1, count)):
            for i in range(used):
                products[row, i] = near[m, i] * near[n, i]
            row += 1
    return np.dot(products, weights)


@compiled
def _spectral_bound(sums: Array, count: int) -> float:
    """The largest Frobenius norm of A - I in the patch."""
    squares = np.zeros(LANES)
    row = 0
    for m in range(count):
        for n in range(m + 1):
            copies = 1.0 if n == m else 2.0
            for lane in range(LANES):
                squares[lane] += copies * sums[row, lane] * sums[row, lane]
            row += 1
    largest = 0.0
    for square in squares:
        largest = max(largest, square)
    return math.sqrt(largest)


@compiled
def _chebyshev_series(
    width: float, shrinkage: tuple[float, float, float], tolerance: float
) -> Array:
    """Coefficients (terms, 2) of f(λ) - 1 and 1/λ, for λ from 1 to 1 + width."""
    decay = width / (math.sqrt(1 + width) + 1) ** 2
    terms = 1 + int(math.log(tolerance) / math.log(decay))
    series = np.zeros((terms, 2))
    for node in range(terms):
        x = math.cos(math.pi * (node + 0.5) / terms)
        inverse = 1 / (1 + width * (x + 1) / 2)
        change = shrinkage[0] + shrinkage[1] * inverse + shrinkage[2] * math.sqrt(inverse) - 1
        previous, current = x, 1.0
        for term in range(terms):
            weight = (2 if term else 1) * current / terms
            series[term, 0] += weight * change
            series[term, 1] += weight * inverse
            previous, current = current, 2 * x * current - previous
    return series


@compiled
def _update(members: Array, points: Array, sums: Array, series: Array, width: float) -> None:
    count = len(members)
    previous, current = np.zeros((count, LANES)), np.zeros((count, LANES))
    change, solved = np.zeros((count, LANES)), np.zeros((count, LANES))
    for m in range(1, count):  # A leaves the vector of ones alone, so any origin will do.
        for lane in range(LANES):
            current[m, lane] = members[m, points[lane]] - members[0, points[lane]]
    for term in range(len(series)):
        if term:
            _recur(sums, current, previous, 2 / width, 2.0 if term > 1 else 1.0)
            previous, current = current, previous
        first, second = series[term, 0], series[term, 1]
        for m in range(count):
            for lane in range(LANES):
                change[m, lane] += first * current[m, lane]
                solved[m, lane] += second * current[m, lane]
    row = count * (count + 1) // 2
    shift = np.zeros(LANES)
    for m in range(count):
        if row < len(sums):  # Members share the first shift unless each has its own innovations.
            for lane in range(LANES):
                shift[lane] = 0.0
            for n in range(count):
                for lane in range(LANES):
                    shift[lane] += sums[row + n, lane] * solved[n, lane]
            row += count
        for lane in range(LANES):
            if points[lane] >= 0:
                members[m, points[lane]] += change[m, lane] + shift[lane]


@compiled
def _recur(sums: Array, current: Array, previous: Array, scale: float, factor: float) -> None:
    """previous = factor * (scale * (A - I) - I) current - previous."""
    count, weight = len(current), factor * scale
    for m in range(count):
        for lane in range(LANES):
            previous[m, lane] = -factor * current[m, lane] - previous[m, lane]
        for n in range(0, count - 3, 4):  # Four columns at once save three stores in four.
            a, b, c, d = _pair(m, n), _pair(m, n + 1), _pair(m, n + 2), _pair(m, n + 3)
            for lane in range(LANES):
                previous[m, lane] += weight * (
                    sums[a, lane] * current[n, lane]
                    + sums[b, lane] * current[n + 1, lane]
                    + sums[c, lane] * current[n + 2, lane]
                    + sums[d, lane] * current[n + 3, lane]
                )
        for n in range(count - count % 4, count):
            a = _pair(m, n)
            for lane in range(LANES):
                previous[m, lane] += weight * sums[a, lane] * current[n, lane]


@compiled
def _pair(m: int, n: int) -> int:
    """The row of a symmetric matrix's entry in its lower triangle."""
    return max(m, n) * (max(m, n) + 1) // 2 + min(m, n)
