from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ulmda import InputError
from ulmda.learning.diagnostics import condition_bounds, generalisation_bound, largest_C
from ulmda.learning.kernels import Gaussian
from ulmda.learning.quadratic import (
    Coefficients,
    solve_cg,
    solve_general,
    solve_optimal,
    solve_symmetric,
)
from ulmda.learning.solver import NormalEquations, solve


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows, C = draw(st.integers(1, 40)), 10 ** draw(st.floats(-2, 3))
    X = rng.normal(size=(rows, 2))
    delta_alpha, weights = rng.uniform(0.5, 2, (2, rows))
    y, c_alpha, c_xi = rng.normal(size=(3, rows))
    terms = Coefficients(delta_alpha, C * weights, rng.uniform(0.5, 2), c_alpha, c_xi, rng.normal())
    return Gaussian(rng.uniform(0.3, 3))(X, X), y + 3, terms


def direct(K, y, terms):
    """(α, ξ, b) from the Karush-Kuhn-Tucker system of problem 3.21."""
    rows = len(y)
    quadratic, linear = (
        np.hstack([np.broadcast_to(alpha, rows), np.broadcast_to(xi, rows), b])
        for alpha, xi, b in (astuple(terms)[:3], astuple(terms)[3:])
    )
    A = np.column_stack([K, -np.eye(rows), np.ones(rows)])
    system = np.block([[2 * np.diag(quadratic), A.T], [A, np.zeros((rows, rows))]])
    return np.linalg.solve(system, np.hstack([-linear, y]))[: 2 * rows + 1]


def assert_agrees(found, expected):
    np.testing.assert_allclose(np.hstack(found), expected, rtol=0, atol=1e-8)


@given(problems())
def test_every_solver_agrees_with_the_direct_solution(problem):
    K, y, terms = problem
    assert_agrees(solve_general(K, y, terms), direct(K, y, terms))
    assert_agrees(solve_cg(sparse.csr_array(K), y, terms), direct(K, y, terms))
    C = terms.delta_xi[0]
    balanced = replace(terms, delta_xi=C / terms.delta_alpha)
    assert_agrees(solve_symmetric(K, y, balanced), direct(K, y, balanced))
    about_midrange = Coefficients(delta_xi=C, c_b=-(y.min() + y.max()))
    assert_agrees(solve_optimal(K, y, C), direct(K, y, about_midrange))
    fit = solve(K, y, C, terms.delta_xi / C)
    about_mean = Coefficients(delta_xi=terms.delta_xi, c_b=-2 * np.average(y, 0, terms.delta_xi))
    assert_agrees([fit.alpha, fit.predict(K) - y, fit.bias], direct(K, y, about_mean))


@given(problems())
def test_condition_numbers_keep_their_bounds(problem):
    K, _, terms = problem
    terms = replace(terms, delta_xi=terms.delta_xi[0] / terms.delta_alpha)
    G, identity = terms.delta_alpha[:, None] ** -0.5 * K * terms.delta_xi**0.5, np.eye(len(K))
    dual = K / terms.delta_alpha @ K + np.diag(1 / terms.delta_xi) + 1 / terms.delta_b
    actual = [np.linalg.cond(matrix) for matrix in (dual, identity + G @ G.T, identity + G)]
    assert np.less_equal(actual, condition_bounds(K, terms)).all()
    at_limit = condition_bounds(K, Coefficients(delta_xi=largest_C(K, digits=3)))
    assert np.sqrt(at_limit.symmetric) == pytest.approx(1e3)


@pytest.fixture
def curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 9, 30)
    return Gaussian()(x, np.arange(10)), np.sin(x) + rng.normal(0, 0.1, 30), rng.uniform(1, 3, 30)


def test_leave_one_out_is_that_of_refitting_and_chooses_C(curve):
    K, y, w = curve

    def refitted(C):
        rest = ~np.eye(len(y), dtype=bool)
        guesses = [solve(K[r], y[r], C, w[r]).predict(row) for r, row in zip(rest, K)]
        return np.average((y - guesses) ** 2, weights=w)

    errors = {C: refitted(C) for C in (1e5, 0.01, 10)}
    fit = solve(K, y, list(errors), w)
    assert min(errors, key=errors.get) == fit.C
    assert fit.loo_error == pytest.approx(errors[fit.C])


def test_std_is_that_of_the_equivalent_gaussian_process(curve):
    K, y, w = curve
    fit, prior = solve(K, y, 5, w), 5 * (K @ K.T + 1)
    posterior = prior - prior @ np.linalg.solve(prior + np.diag(1 / w), prior)
    np.testing.assert_allclose(fit.std(K) ** 2, fit.noise_var * posterior.diagonal())
    design = np.column_stack([K, np.ones(len(K))])
    np.testing.assert_allclose(design @ fit.covariance @ design.T, posterior, atol=1e-9)


def test_outputs_batches_units_and_offsets_change_nothing(curve):
    K, y, w = curve
    alone, equations = solve(K, y, weights=w), NormalEquations()
    targets = np.column_stack([y, 1e3 * y + 1e9, np.full(30, 7.0)])
    for batch in (slice(11), slice(11, None)):
        equations.add(K[batch], targets[batch], w[batch])
    fit = equations.solve(None, K, targets, w)
    expected = np.outer(alone.predict(K), [1, 1e3, 0]) + np.array([0, 1e9, 7])
    np.testing.assert_allclose(fit.predict(K), expected, rtol=1e-9)
    np.testing.assert_allclose(fit.std(K), np.outer(alone.std(K), [1, 1e3, 0]), rtol=1e-6)


def test_constant_targets():
    assert_agrees(solve_optimal(np.eye(2), [4, 4], 10), [0, 0, 0, 0, 4])


def test_generalisation_bound_is_equation_2_34_on_normalised_data():
    x = np.linspace(-2, 2, 50)
    K, y = Gaussian()(x, x), np.sign(x - 0.5)
    alpha, slack, bias = solve_optimal(K, y, 1)
    size = np.sqrt(alpha @ K @ alpha) + abs(bias)
    term = 4 / np.sqrt(50) * (1 + (1 + 3 / 8**0.5 * np.sqrt(np.log(40))) * size)
    assert generalisation_bound(K, y, alpha, bias) == pytest.approx(abs(slack).mean() + term)


@pytest.mark.parametrize(
    "use",
    [
        lambda: solve(np.eye(2), [1, np.nan]),
        lambda: solve(np.eye(2), [1, 2, 3]),
        lambda: solve(np.eye(2), [1, 2], C=0),
        lambda: solve(np.eye(2), [1, 2], weights=[0, 0]),
        lambda: solve(np.eye(2), [1, 2], weights=[1, -1]),
        lambda: Coefficients(delta_alpha=[1, 0]),
        lambda: solve_general(np.eye(2), [1, 2, 3], Coefficients()),
        lambda: solve_symmetric(np.eye(2), [1, 2], Coefficients(delta_xi=[1, 2])),
        lambda: solve_optimal(-3 * np.eye(2), [1, 2], 1),
        lambda: solve_optimal(-0.5 * np.eye(2), [1, 2], 1),
    ],
)
def test_bad_problems_are_refused(use):
    with pytest.raises(InputError):
        use()
