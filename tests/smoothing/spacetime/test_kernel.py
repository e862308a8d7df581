"""The pieces of the space-time ULM against their definitions."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from ulmda.smoothing.spacetime.axes import Basis, Waves, line, scattered
from ulmda.smoothing.spacetime.error_bars import posterior_variance
from ulmda.smoothing.spacetime.kernel import NEGLIGIBLE, Kernel
from ulmda.smoothing.spacetime.rotation import learn_modes
from ulmda.smoothing.spacetime.spectrum import Cells, Spectrum
from ulmda.smoothing.spacetime.tuning import Problem


def white(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def falling(shape, top=100.0):
    factors = [1 / (1 + (8 * np.arange(size) / size) ** 4) for size in shape]
    return (top * reduce(np.multiply.outer, factors)).astype(np.float32)


def exact_posterior(kernel, values, weights):
    modes = reduce(np.kron, [axis.modes.astype(float) for axis in kernel.basis.axes])
    prior = modes.T @ (modes / kernel.signal.reshape(-1, 1))
    covariance = np.linalg.inv(prior + np.diag(weights.ravel()) / kernel.noise)
    mean = covariance @ (weights * values).ravel() / kernel.noise
    return mean.reshape(values.shape), np.diag(covariance).reshape(values.shape)


@pytest.mark.parametrize(
    "axis",
    [
        line(7),
        line(8, True),
        line(9, True),
        Waves(12, False, 12),
        Waves(12, True, 12),
        scattered(white(20, 2)),
        scattered(np.zeros((4, 2))),
    ],
)
def test_modes_are_orthonormal(axis):
    unit = np.eye(axis.size, dtype=np.float32)
    modes = axis.analyse(unit, 0)
    np.testing.assert_allclose(modes @ modes.T, unit, atol=1e-5)
    np.testing.assert_allclose(axis.synthesise(modes, 0), unit, atol=1e-5)
    np.testing.assert_allclose(np.abs(modes[0]), axis.size**-0.5, atol=1e-5)


@pytest.mark.parametrize(
    ("axis", "edges"),
    [(line(40, True), "wrap"), (Waves(40, True, 40), "wrap"), (Waves(40, False, 40), "reflect")],
)
def test_blur_is_gaussian(axis, edges):
    values = white(3, 40)
    expected = gaussian_filter1d(values, 2.0, mode=edges)
    np.testing.assert_allclose(axis.blur(values, 1, 2.0), expected, atol=1e-3)


@pytest.fixture(scope="module")
def gappy():
    shape = (16, 8, 6)
    kernel = Kernel(Basis([line(16), line(8, True), line(6)]), falling(shape) + 0.03, 1.0)
    weights = np.random.default_rng(1).choice(np.float32([0, 0.5, 1, 1, 1, 3]), shape)
    weights[5:9, 2:7] = 0
    return kernel, kernel.colour(white(*shape)) + white(*shape, seed=2), weights


@pytest.mark.parametrize(("negligible", "tolerance"), [(0, 0.01), (NEGLIGIBLE, 0.15)])
def test_solver_matches_the_dense_posterior(gappy, monkeypatch, negligible, tolerance):
    monkeypatch.setattr("ulmda.smoothing.spacetime.kernel.NEGLIGIBLE", negligible)
    kernel, values, weights = gappy
    mean = replace(kernel).solve(values, weights, np.zeros_like(values), 100, gaps=True)
    exact, variance = exact_posterior(*gappy)
    assert np.sqrt(np.mean((mean - exact) ** 2 / variance)) < tolerance


def test_error_bars_match_the_dense_posterior(gappy):
    kernel, values, weights = gappy
    problem = Problem(values, weights, np.ones_like(values))
    twins = [problem.twin(kernel, white(2, *values.shape, seed=k), None, 30) for k in range(20)]
    squares = np.mean([twin.error**2 for twin in twins], axis=0)
    variance = posterior_variance(problem, kernel, squares, np.zeros_like(values))
    ratio = np.sqrt(variance / exact_posterior(*gappy)[1])
    assert 0.8 < np.quantile(ratio, 0.05) < np.quantile(ratio, 0.95) < 1.35


def test_spectrum_and_noise_are_recovered():
    signal = falling((60, 40, 30))
    spectrum = Spectrum((signal + 0.25) * white(*signal.shape) ** 2, None)
    assert spectrum.noise == pytest.approx(0.25, rel=0.05)
    ratio = (spectrum.signal() / signal)[signal > 0.5]
    assert np.median(ratio) == pytest.approx(1, abs=0.2)


def test_modes_turn_only_on_evidence():
    shape = (20, 40, 40)
    kernel = Kernel(Basis([line(size) for size in shape]), falling(shape), 0.1)
    field = kernel.colour(white(*shape)) + 0.1**0.5 * white(*shape, seed=1)
    kept = learn_modes(kernel, field, 0 * field, Cells(shape)).basis.axes[0].modes
    assert np.abs(kept @ line(20).modes.T).max(axis=1).mean() > 0.97

    pattern = white(20, seed=2) / np.linalg.norm(white(20, seed=2))
    field += 30 * pattern[:, None, None] * field[0]
    assert (
        abs(learn_modes(kernel, field, 0 * field, Cells(shape)).basis.axes[0].modes[0] @ pattern)
        > 0.97
    )
