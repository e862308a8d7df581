from dataclasses import replace

import numpy as np
import pytest

from ulmda.dynamics.belief import Belief, numbers
from ulmda.dynamics.terms import features, monomials, usable_rows
from ulmda.dynamics.transition import Transition
from ulmda.errors import InputError
from ulmda.models import Lorenz96

LORENZ_TERMS = (((-2,), (-1,)), ((-1,), (1,)), ((0,),))


def transition(terms, coefficients, shape, edges, forcing=0.0, **settings):
    plain = {"offset": 0.0, "scale": 1.0, "level": 0.0, "outside": 0.0, "visited": (-50.0, 50.0)}
    forcing, gain = np.full(shape, forcing), np.ones(shape)
    return Transition(terms, np.array(coefficients), forcing, gain, edges, **plain | settings)


def lorenz(dt, **settings):
    return transition(LORENZ_TERMS, [-dt, dt, -dt], (40,), ("periodic",), 8 * dt, dt=dt, **settings)


@pytest.mark.parametrize(("dt", "substeps"), [(0.05, 1), (0.1, 2)])
def test_steps_as_the_simulator_does(dt, substeps):
    states = np.random.default_rng(0).normal(2, 3, (2, 900, 40))
    before = states.copy()
    stepped = lorenz(dt, substeps=substeps).step(states)
    np.testing.assert_allclose(stepped, Lorenz96(dt=dt).step(states), atol=1e-11)
    np.testing.assert_array_equal(states, before)


@pytest.mark.parametrize("edges", [("periodic", "wall"), ("open", "periodic"), ("wall", "open")])
def test_tendency_on_a_plane_matches_padding(edges):
    rng = np.random.default_rng(0)
    terms = tuple(monomials(2, 3, 2))
    model = transition(terms, rng.normal(size=len(terms)), (7, 9), edges, 0.3, outside=0.7)
    padded = states = rng.normal(size=(3, 7, 9))
    modes = {
        "periodic": {"mode": "wrap"},
        "wall": {"mode": "reflect", "reflect_type": "odd"},
        "open": {"constant_values": 0.7},
    }
    for axis, edge in enumerate(edges, 1):
        padded = np.pad(padded, [(2, 2) if k == axis else (0, 0) for k in range(3)], **modes[edge])
    expected = 0.3
    for term, coefficient in zip(terms, model.coefficients):
        factors = [padded[:, 2 + j : 9 + j, 2 + i : 11 + i] for j, i in term]
        expected = expected + coefficient * np.prod(factors, axis=0)
    np.testing.assert_allclose(model.tendency(states), expected, atol=1e-10)
    rows = usable_rows(np.ones(padded.shape, bool), 2, padded.size)
    regressed = features(padded, rows, terms) @ model.coefficients + 0.3
    np.testing.assert_allclose(regressed, expected.ravel(), atol=1e-10)


def test_implicit_term_matches_a_dense_solve():
    model, states = lorenz(0.05), np.random.default_rng(0).normal(2, 3, (5, 40))
    laplacian = np.roll(np.eye(40), 1, 0) + np.roll(np.eye(40), -1, 0) - 2 * np.eye(40)
    expected = np.linalg.solve(np.eye(40) - 0.9 * laplacian, model.tendency(states).T).T
    found = replace(model, implicit=0.9).tendency(states)
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


def test_an_explosive_equation_stays_near_the_range_visited():
    model = transition((((0,),) * 3,), [5.0], (8,), ("open",), visited=(-2.0, 2.0))
    states = np.linspace(-1e200, 1e200, 8)
    for _ in range(3):
        states = model.step(states)
    assert np.abs(states).max() <= 3


def test_prints_in_the_units_of_the_data():
    model = lorenz(0.01)
    assert str(model) == "du[i]/dt = -1 u[i-2] u[i-1] + 1 u[i-1] u[i+1] - 1 u[i] + 8"
    shifted = replace(model, scale=2.0, offset=270.0)
    assert str(shifted).endswith("0.5 u[i-1] u[i+1] - 1 u[i] + 16, where u = value - 270")
    assert "(1 weaker terms)" in model.equation(2)


def test_refuses_states_of_another_grid():
    with pytest.raises(InputError, match="must end in the shape"):
        lorenz(0.01).step(np.zeros(39))


def test_pruning_equals_a_fit_without_the_dropped_terms():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 5)) @ (np.eye(5) + 0.4)
    targets = design @ [1, 0, -2, 0, 0.5] + rng.normal(size=200)
    covariance = np.linalg.inv(design.T @ design)
    model = lorenz(0.01)
    assert len(numbers(model)) == 5
    pruned = Belief(model, covariance @ design.T @ targets, covariance).pruned(3.5)
    expected = np.linalg.lstsq(design[:, [0, 2, 3, 4]], targets)[0]
    assert pruned.terms == LORENZ_TERMS[::2]
    np.testing.assert_allclose(pruned.coefficients, expected[:2])
    np.testing.assert_allclose(pruned.forcing, model.forcing + expected[3])
