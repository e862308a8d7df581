"""The global analysis: one mixture of the members serves every point.

With S the observed anomalies in units of noise_std * sqrt(members - 1), each scheme adds
D Sᵀ(I + SSᵀ)⁻¹ times the anomalies, and differs only in the members' innovations D.
The work is done among the members or among the observations, whichever are fewer.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ulmda.compiling import compiled
from ulmda.fields import Array

Scheme = Literal["enkf", "etkf", "denkf"]
_NO_PROJECTION = np.empty((0, 0))


class Departures(NamedTuple):
    """The ensemble against the observations, in units of noise_std * sqrt(members - 1)."""

    points: Array
    """Flat indices of the observed points."""
    anomalies: Array
    """Shape (members, observations)."""
    innovations: Array
    """Observations less the mean: one row, or a perturbed row for each member."""


def analyse_globally(scheme: Scheme, ensembles: Array, departures: Departures) -> None:
    """Update ensembles (layers, members, size) in place."""
    _, anomalies, innovations = departures
    if anomalies.shape[0] <= anomalies.shape[1]:
        _mix(ensembles, _among_members(scheme, anomalies, innovations), _NO_PROJECTION)
    else:
        _mix(ensembles, _among_observations(scheme, anomalies, innovations), anomalies.T.copy())


def rotate(ensembles: Array, rng: np.random.Generator) -> None:
    """Mix the members in place by a uniformly random rotation that keeps mean and covariance."""
    count = ensembles.shape[1]
    normals = rng.standard_normal(count * (count - 1) // 2)
    _mix(ensembles, _random_turn(normals, count), _NO_PROJECTION)


def _among_members(scheme: Scheme, anomalies: Array, innovations: Array) -> Array:
    gram = anomalies.dot(anomalies.T)
    pulls = innovations.dot(anomalies.T)
    if scheme == "etkf":
        # Squaring the root would save this solve, but lose the mean under sharp observations.
        return _add_identity(_inverse_root(gram), -1.0) + _divide(pulls, gram)
    return _divide(pulls - (gram if scheme == "enkf" else 0.5 * gram), gram)


def _among_observations(scheme: Scheme, anomalies: Array, innovations: Array) -> Array:
    gram = anomalies.T.dot(anomalies)
    if scheme == "etkf":
        shrunk = _divide(anomalies.copy(), _inverse_root(gram))
    else:
        shrunk = anomalies if scheme == "enkf" else 0.5 * anomalies
    return _divide(innovations - shrunk, gram)


def _add_identity(matrix: Array, times: float) -> Array:
    matrix.ravel()[:: len(matrix) + 1] += times
    return matrix


def _divide(rows: Array, gram: Array) -> Array:
    """rows (I + gram)⁻¹. It overwrites both."""
    return lapack.dposv(_add_identity(gram, 1.0).T, rows.T, True, True, True)[1].T


@compiled
def _inverse_root(gram: Array) -> Array:
    """The symmetric (I + gram)^(-1/2), by scaled Newton-Schulz iterations.

    At the sizes of an ensemble, a dozen products cost a fraction of one eigendecomposition.
    """
    size, squares = len(gram), 0.0
    for value in gram.ravel():
        squares += value * value
    top = 1 + math.sqrt(squares)
    root, inverse, product = gram.copy(), np.zeros((size, size)), gram.copy()
    for i in range(size):
        root[i, i] = product[i, i] = gram[i, i] + 1
        inverse[i, i] = 1.0
    low = 1.0  # The square roots of the eigenvalues of `product` lie from low to sqrt(top).
    while True:
        scale = math.sqrt(3 / (top + low * math.sqrt(top) + low * low))
        for i in range(size):
            for j in range(size):
                product[i, j] *= -0.5 * scale**3
            product[i, i] += 1.5 * scale
        inverse = np.dot(product, inverse)
        low, top = 0.5 * scale * low * (3 - (scale * low) ** 2), 1.0
        if not low < 1 - 1e-11:
            return inverse
        root = np.dot(root, product)
        product = np.dot(inverse, root)


@compiled
def _mix(ensembles: Array, weights: Array, projection: Array) -> None:
    """Add weights @ projection @ anomalies to each layer."""
    layers, count, size = ensembles.shape
    anomalies = np.empty((count, size))
    for layer in range(layers):
        members = ensembles[layer]
        for m in range(count):  # The weights sum to zero, so any member will do as the origin.
            for j in range(size):
                anomalies[m, j] = members[m, j] - members[0, j]
        change = np.dot(weights, np.dot(projection, anomalies) if len(projection) else anomalies)
        for m in range(count):
            for j in range(size):
                members[m, j] += change[m, j]


@compiled
def _random_turn(normals: Array, count: int) -> Array:
    """Q - I, for Q drawn uniformly from the orthogonal matrices that keep the vector of ones.

    Reflection k takes axis k to a random direction among the first k + 1 axes, which builds a
    uniform matrix of one size less. Reflecting the last axis onto the ones then turns it into Q.
    """
    turn, normal = np.zeros((count, count)), np.empty(count)
    used = 0
    for k in range(count):
        turn[k, k] = 1.0
        length = 0.0
        for i in range(k + 1):
            normal[i] = normals[used + i] if k < count - 1 else 1.0
            length += normal[i] * normal[i]
        used += k + 1
        normal[k] -= math.sqrt(length)
        _reflect(turn, normal, k + 1)
    turn = turn.T.copy()
    _reflect(turn, normal, count)
    for k in range(count):
        turn[k, k] -= 1.0
    return turn


@compiled
def _reflect(matrix: Array, normal: Array, size: int) -> None:
    """Reflect the columns of the leading `size` by `size` block in the plane across `normal`."""
    along, length = np.zeros(size), 0.0
    for i in range(size):
        length += normal[i] * normal[i]
        for j in range(size):
            along[j] += normal[i] * matrix[i, j]
    for i in range(size if length > 0 else 0):
        share = 2 * normal[i] / length
        for j in range(size):
            matrix[i, j] -= share * along[j]
