import math
import subprocess
import sys
from itertools import combinations, product

import numpy as np
import pytest
from scipy.linalg import expm
from sklearn.gaussian_process import kernels as reference

from ulmda import InputError
from ulmda.learning.coordinate_kernels import (
    Diffusion,
    Hamming,
    InverseMaximum,
    Minimum,
    Ratio,
    Remainder,
)
from ulmda.learning.kernels import Gaussian, Matern
from ulmda.learning.polynomial_kernels import AllSubsets, Anova, Bilinear, Polynomial

METRIC = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 0.4]])
SCALES = np.array([0.5, 1, 2])
SIZES = (2, 3, 4)
CATEGORIES = np.array(list(product(*map(range, SIZES))))


def subsets(x, z, degree):
    return sum(math.prod(terms) for terms in combinations(SCALES * x * z, degree))


def matern(nu):
    return lambda x, z: reference.Matern(0.7, nu=nu)([x], [z]).item()


def assert_is_kernel(matrix, expected):
    np.testing.assert_allclose(matrix, expected, rtol=1e-10, atol=1e-12)
    assert np.linalg.eigvalsh(matrix).min() > -1e-12 * matrix.max()


@pytest.mark.parametrize(
    ("kernel", "definition"),
    [
        (Gaussian(0.7), lambda x, z: math.exp(-(x - z) @ (x - z) / 0.98)),
        (Gaussian(1, METRIC), lambda x, z: math.exp(-(x - z) @ METRIC @ (x - z) / 2)),
        (Gaussian(1, SCALES), lambda x, z: math.exp(-SCALES @ (x - z) ** 2 / 2)),
        *[(Matern(0.7, nu=nu), matern(nu)) for nu in (0.5, 1.5, 2.5)],
        (Bilinear(METRIC), lambda x, z: x @ METRIC @ z),
        (Polynomial(3, 0.5, METRIC), lambda x, z: (0.5 + x @ METRIC @ z) ** 3),
        (AllSubsets(SCALES), lambda x, z: sum(subsets(x, z, degree) for degree in range(4))),
        *[(Anova(d, SCALES), lambda x, z, d=d: subsets(x, z, d)) for d in (1, 2, 3)],
        (Minimum(), lambda x, z: math.prod(map(min, x, z))),
        (InverseMaximum(2), lambda x, z: math.prod(map(max, x, z)) ** -2),
        (Ratio(), lambda x, z: math.prod(map(min, x, z)) / math.prod(map(max, x, z))),
        (Remainder(2), lambda x, z: math.prod(2 - max(pair) for pair in zip(x, z))),
        (1 + 3 * Bilinear() * Bilinear() + Bilinear(), lambda x, z: 1 + 3 * (x @ z) ** 2 + x @ z),
    ],
)
def test_kernel_matches_its_definition(kernel, definition):
    X = np.random.default_rng(0).uniform(0.1, 2, (12, 3))
    expected = np.array([[definition(x, z) for z in X] for x in X])
    assert_is_kernel(kernel(X, X), expected)
    np.testing.assert_allclose(kernel(X[:5], X[3:]), expected[:5, 3:])


def test_kernels_on_categories_match_their_definitions():
    mismatches = (CATEGORIES[:, None] != CATEGORIES).sum(axis=2)
    features = 0.3**mismatches
    assert_is_kernel(Hamming(SIZES, 0.3)(CATEGORIES, CATEGORIES), features @ features.T)
    edges = (mismatches == 1).astype(float)
    heat = expm(0.3 * (edges - np.diag(edges.sum(axis=1))))
    assert_is_kernel(Diffusion(SIZES, 0.3)(CATEGORIES, CATEGORIES), heat / heat[0, 0])


def test_many_features_far_from_the_origin():
    X = np.random.default_rng(0).normal(size=(9, 40))
    np.testing.assert_allclose(Gaussian(5)(X + 1e7, X + 1e7), reference.RBF(5)(X), atol=1e-8)


@pytest.mark.parametrize("kernel", [Gaussian(2), *(Matern(2, nu=nu) for nu in (0.5, 1.5, 2.5))])
def test_profile_and_slope(kernel):
    offsets = np.array([-3, -0.4, 0.1, 5])
    np.testing.assert_allclose(kernel.profile(offsets), kernel(offsets, [0])[:, 0])
    difference = (kernel.profile(offsets + 1e-6) - kernel.profile(offsets - 1e-6)) / 2e-6
    np.testing.assert_allclose(kernel.slope(offsets), difference, atol=1e-8)
    assert kernel.profile(1e4) == 0


@pytest.mark.parametrize(
    "use",
    [
        lambda: Gaussian(0),
        lambda: Matern(nu=2),
        lambda: -1 * Gaussian(),
        lambda: Gaussian(1, [[1, 2], [2, 1]])([[0, 0]], [[1, 1]]),
        lambda: Bilinear([1, 2])([1], [1]),
        lambda: Polynomial(1.5),
        lambda: Polynomial(offset=-1),
        lambda: AllSubsets(-1)([1], [1]),
        lambda: Ratio()([0], [1]),
        lambda: Remainder(1)([2], [1]),
        lambda: Hamming(3, sigma=1),
        lambda: Diffusion([2, 2])([1], [1]),
    ],
)
def test_what_is_no_kernel_is_refused(use):
    with pytest.raises(InputError):
        use()


def test_the_core_loads_without_scikit_learn():
    code = "import sys, ulmda.learning.solver; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
