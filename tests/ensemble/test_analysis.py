import numpy as np
import pytest
from scipy.linalg import sqrtm

from ulmda.ensemble.analysis import Departures, analyse_globally, rotate
from ulmda.ensemble.local import analyse_locally
from ulmda.ensemble.localisation import gaspari_cohn, localise

SCHEMES = ["enkf", "etkf", "denkf"]


def departures(members, points, values, std):
    unit = std * np.sqrt(len(members) - 1)
    mean = members.mean(axis=0)[points]
    anomalies = np.ascontiguousarray((members[:, points] - mean) / unit)
    return Departures(points, anomalies, np.atleast_2d((values - mean) / unit))


def problem(scheme, count, size, observed, noise=1.0):
    rng = np.random.default_rng(count + size)
    members = 5 + rng.standard_normal((count, size))
    points = np.sort(rng.choice(size, observed, replace=False))
    std = noise * rng.uniform(0.5, 2, observed)
    values = 5 + rng.standard_normal(observed)
    if scheme == "enkf":
        values = values + std * rng.standard_normal((count, observed))
    return members, points, values, std


def textbook(scheme, members, points, values, std):
    mean = members.mean(axis=0)
    anomalies, covariance = members - mean, np.cov(members.T)
    gain = covariance[:, points] @ np.linalg.inv(
        covariance[np.ix_(points, points)] + np.diag(std**2)
    )
    if scheme == "enkf":
        return members + (values - members[:, points]) @ gain.T
    mean = mean + gain @ (values - mean[points])
    if scheme == "denkf":
        return mean + anomalies - anomalies[:, points] @ gain.T / 2
    scaled = anomalies[:, points] / std / np.sqrt(len(members) - 1)
    return mean + np.linalg.solve(sqrtm(np.eye(len(members)) + scaled @ scaled.T), anomalies)


def test_analyses_match_dapper(shared_data):
    saved = np.load(shared_data / "reference" / "enkf_reference.npz")
    seen = departures(saved["Ef"], saved["obs_idx"], saved["y"], np.sqrt(np.diag(saved["R"])))
    for scheme, key in (("etkf", "Ea_sqrt"), ("denkf", "Ea_denkf")):
        members = saved["Ef"][None]
        analyse_globally(scheme, members, seen)
        np.testing.assert_allclose(members[0], saved[key], rtol=0, atol=1e-12)
    members = saved["Ef"][None]
    analyse_locally("etkf", members, seen, localise((40,), (True,), float(saved["gc_half_width"])))
    np.testing.assert_allclose(members[0], saved["Ea_letkf"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("count", "observed"), [(2, 1), (6, 11), (30, 4), (11, 11)])
@pytest.mark.parametrize(("noise", "tolerance"), [(1.0, 1e-9), (1e-4, 1e-5)])
def test_global_analysis_matches_the_textbook(scheme, count, observed, noise, tolerance):
    members, *observations = problem(scheme, count, 12, observed, noise)
    updated = members[None].copy()
    analyse_globally(scheme, updated, departures(members, *observations))
    expected = textbook(scheme, members, *observations)
    np.testing.assert_allclose(updated[0], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("shape", "periodic", "radius", "noise"),
    [
        ((70,), (False,), 3.0, 1.0),
        ((10,), (True,), 9.0, 1.0),
        ((7, 9), (False, True), 2.5, 1.0),
        ((3, 1, 8), (True, False, False), 1.0, 1.0),
        ((40,), (True,), 2.0, 0.01),  # Too sharp for the recurrence.
    ],
)
def test_local_analysis_is_a_tapered_one_at_each_point(scheme, shape, periodic, radius, noise):
    size = int(np.prod(shape))
    members, points, values, std = problem(scheme, 7, size, size // 3, noise)
    updated = np.stack([members, members])
    seen = departures(members, points, values, std)
    analyse_locally(scheme, updated, seen, localise(shape, periodic, radius), newest=1)
    cells = np.indices(shape).reshape(len(shape), -1).T
    for point in range(size):
        apart = np.abs(cells[points] - cells[point])
        apart = np.where(periodic, np.minimum(apart, shape - apart), apart)
        taper = gaspari_cohn(np.linalg.norm(apart, axis=1), radius)
        near, expected = taper > 0, members
        if near.any():
            wider = std[near] / np.sqrt(taper[near])
            expected = textbook(scheme, members, points[near], values[..., near], wider)
        np.testing.assert_allclose(updated[1, :, point], expected[:, point], rtol=0, atol=1e-7)
    np.testing.assert_allclose(updated[0], updated[1], rtol=0, atol=1e-2)


def test_taper_has_its_known_values():
    weights = gaspari_cohn(np.array([0, 1.5, 3, -3, 4.5, 6, 100]), 3.0)
    np.testing.assert_allclose(weights, [1, 263 / 384, 5 / 24, 5 / 24, 19 / 1152, 0, 0])


def test_rotations_keep_the_moments_and_favour_no_direction():
    rng = np.random.default_rng(0)
    turns = np.tile(np.eye(5), (3000, 1, 1, 1))
    for turn in turns:
        rotate(turn, rng)
    np.testing.assert_allclose(turns @ turns.mT, np.broadcast_to(np.eye(5), turns.shape), atol=1e-9)
    np.testing.assert_allclose(turns.sum(axis=2), 1)
    np.testing.assert_allclose(turns.mean(axis=0), 1 / 5, atol=0.03)
    np.testing.assert_allclose(turns.var(axis=0), 4 / 25, atol=0.02)
