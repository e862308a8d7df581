import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

from benchmarks.models import plain_qg_step
from ulmda.errors import InputError
from ulmda.models import KuramotoSivashinsky, Lorenz96, QuasiGeostrophic, TwoScaleLorenz96

MODELS = [Lorenz96(7), TwoScaleLorenz96(5, 3), KuramotoSivashinsky(32), QuasiGeostrophic()]


def run(model, state, steps):
    for _ in range(steps):
        state = model.step(state)
    return state


def spun_up(model, steps):
    return run(model, model.initial(np.random.default_rng(0)), steps)


def integrate(tendency, state, time):
    solution = solve_ivp(
        lambda _, x: tendency(x), (0, time), state, "DOP853", rtol=1e-10, atol=1e-10
    )
    return solution.y[:, -1]


def advection(x):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1)


@pytest.mark.parametrize(("dt", "tolerance"), [(0.01, 1e-4), (0.2, 0.05)])
def test_lorenz96_solves_its_equation(dt, tolerance):
    model = Lorenz96(11, 9.0, dt)
    state = spun_up(model, 200)
    exact = integrate(lambda x: advection(x) - x + 9, state, dt)
    np.testing.assert_allclose(model.step(state), exact, atol=tolerance)


def test_two_scale_solves_its_equations():
    model = TwoScaleLorenz96(
        6, 4, forcing=9, coupling=0.8, time_ratio=7, amplitude_ratio=5, dt=0.01
    )
    state = spun_up(model, 200)

    def tendency(flat):
        x, y = flat.reshape(6, 5)[:, 0], flat.reshape(6, 5)[:, 1:].ravel()
        slow = advection(x) - x + 9 - 0.8 * 7 / 5 * y.reshape(6, 4).sum(1)
        fast = 7 * 5 * advection(y[::-1])[::-1] - 7 * y + 0.8 * 7 / 5 * np.repeat(x, 4)
        return np.column_stack([slow, fast.reshape(6, 4)]).ravel()

    exact = integrate(tendency, state.ravel(), 0.01)
    np.testing.assert_allclose(model.step(state).ravel(), exact, atol=1e-4)


def test_kuramoto_sivashinsky_solves_its_equation():
    model = KuramotoSivashinsky(32)
    state = spun_up(model, 400)
    k = 2 * np.pi * np.fft.rfftfreq(32, 22 / 32)

    def tendency(u):
        return np.fft.irfft((k**2 - k**4) * np.fft.rfft(u) - 0.5j * k * np.fft.rfft(u**2))

    np.testing.assert_allclose(model.step(state), integrate(tendency, state, 0.25), atol=1e-3)
    assert 0.5 < state.std() < 2


@pytest.mark.parametrize("size", [33, 65, 129])
def test_qg_equals_plain_numpy(size):
    model = QuasiGeostrophic(size)
    state = 10 * model.initial(np.random.default_rng(1))
    np.testing.assert_allclose(model.step(state), plain_qg_step(size)(state), atol=1e-11)


def test_qg_outlasts_the_burst_that_breaks_plain_rk4():
    state = run(QuasiGeostrophic(), np.zeros((33, 33)), 20_000)
    assert 3 < state.std() < 15


def test_qg_edges_are_zero_whatever_a_filter_puts_there():
    state = QuasiGeostrophic().step(np.random.default_rng(0).normal(size=(33, 33)))
    assert state[1:-1, 1:-1].all()
    assert not state[[0, -1]].any() and not state[:, [0, -1]].any()


def test_dapper_references(shared_data):
    lorenz = np.load(shared_data / "reference/enkf_reference.npz")
    stepped = run(Lorenz96(dt=0.05), lorenz["l96_x0"], 100)
    np.testing.assert_allclose(stepped, lorenz["l96_x100"], rtol=0, atol=1e-9)
    qg = xr.load_dataset(shared_data / "reference/qg129_reference.nc")
    stepped = run(QuasiGeostrophic(129), qg["psi_0"].values, 100)
    np.testing.assert_allclose(stepped, qg["psi_converged_100"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_members_step_apart_and_the_input_is_kept(model):
    rng = np.random.default_rng(0)
    states = np.array([[model.initial(rng) for _ in range(3)] for _ in range(2)])
    states[0, 0] = np.nan
    before = states.copy()
    stepped = model.step(states)
    np.testing.assert_array_equal(states, before)
    np.testing.assert_allclose(stepped[1, 2], model.step(states[1, 2]), atol=1e-13)
    assert np.isnan(stepped[0, 0]).any() and np.isfinite(stepped[0, 1:]).all()
    with pytest.raises(InputError, match="model's shape"):
        model.step(states[..., 1:])
