"""The global analysis: one mixture of the members serves every point.

With S the observed anomalies in units of noise_std * sqrt(members - 1), each scheme adds
D Sᵀ(I + SSᵀ)⁻¹ times the anomalies, and differs only in the members' innovations D.
The work is done among the members or among the observations, whichever are fewer.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ulmda.fields import Array

Scheme = Literal["enkf", "etkf", "denkf"]


class Departures(NamedTuple):
    """The ensemble against the observations, in units of noise_std * sqrt(members - 1)."""

    points: Array
    """Flat indices of the observed points."""
    anomalies: Array
    """Shape (members, observations)."""
    innovations: Array
    """Observations less the mean: one row, or a perturbed row for each member."""


def analyse_globally(scheme: Scheme, ensembles: Array, departures: Departures) -> None:
    """Update ensembles (..., members, size) in place."""
    anomalies = departures.anomalies
    # The weights sum to zero, so any member will do as the origin that keeps digits.
    change = ensembles - ensembles[..., :1, :]
    if anomalies.shape[0] <= anomalies.shape[1]:
        ensembles += _among_members(scheme, anomalies, departures.innovations) @ change
    else:
        weights = _among_observations(scheme, anomalies, departures.innovations)
        ensembles += weights @ (anomalies.T @ change)


def _among_members(scheme: Scheme, anomalies: Array, innovations: Array) -> Array:
    gram = anomalies @ anomalies.T
    if scheme == "etkf":
        root = _inverse_root(gram)
        root += innovations @ anomalies.T @ root @ root
        return _add_identity(root, -1.0)
    pulls = innovations @ anomalies.T - (gram if scheme == "enkf" else 0.5 * gram)
    return _divide(pulls, _add_identity(gram, 1.0))


def _among_observations(scheme: Scheme, anomalies: Array, innovations: Array) -> Array:
    gram = anomalies.T @ anomalies
    if scheme == "etkf":
        shrunk = _divide(anomalies, _add_identity(_inverse_root(gram), 1.0))
    else:
        shrunk = anomalies if scheme == "enkf" else 0.5 * anomalies
    return _divide(innovations - shrunk, _add_identity(gram, 1.0))


def _add_identity(matrix: Array, times: float) -> Array:
    matrix.ravel(order="K")[:: len(matrix) + 1] += times
    return matrix


def _divide(rows: Array, matrix: Array) -> Array:
    """rows @ inv(matrix), for a positive definite matrix."""
    root = lapack.dtrtri(lapack.dpotrf(matrix.T)[0], overwrite_c=True)[0]
    return rows @ root @ root.T


def _inverse_root(gram: Array) -> Array:
    """The symmetric (I + gram)^(-1/2), by scaled Newton-Schulz iterations.

    At the sizes of an ensemble, a dozen products cost a fraction of one eigendecomposition.
    """
    top = 1.0 + math.sqrt(np.vdot(gram, gram))
    identity = np.eye(len(gram))
    root, inverse = (gram + identity) / top, identity / math.sqrt(top)
    low = 1.0 / math.sqrt(top)  # The square roots of the iterated spectrum lie in [low, 1].
    product = root
    while True:
        scale = math.sqrt(3.0 / (1.0 + low + low * low))
        factor = (1.5 * scale) * identity - (0.5 * scale**3) * product
        inverse = factor @ inverse
        low = 0.5 * scale * low * (3.0 - (scale * low) ** 2)
        if not low < 1.0 - 1e-11:
            return inverse
        root = root @ factor
        product = (inverse @ root) * math.sqrt(top)


def rotate(ensembles: Array, rng: np.random.Generator) -> None:
    """Mix the members in place by a uniformly random rotation that keeps mean and covariance."""
    count = ensembles.shape[-2]
    packed, scales = lapack.dgeqrf(rng.standard_normal((count - 1, count - 1)).T)[:2]
    turn = lapack.dorgqr(packed, scales)[0] * np.sign(packed.diagonal())
    basis = np.eye(count, count - 1, -1) - 1.0 / (count + math.sqrt(count))
    basis[0] = -1.0 / math.sqrt(count)  # Orthonormal columns that each sum to zero.
    mixture = basis @ _add_identity(turn, -1.0) @ basis.T
    ensembles += mixture @ (ensembles - ensembles[..., :1, :])
