import tracemalloc

import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from ulmda import InputError, ULMClassifier, ULMRegressor
from ulmda.learning.coordinate_kernels import Hamming
from ulmda.learning.iterated import IteratedULMRegressor
from ulmda.learning.kernels import Gaussian
from ulmda.learning.polynomial_kernels import Polynomial
from ulmda.learning.solver import solve
from ulmda.learning.thinning import clear_neighbourhoods

TABLE_2_1 = [[0, -1, -1, -1, 1], [1, -1, 0, 1, 1], [1, -1, -1, -1, 0], [-1, 1, 1, 0, -1]]
LINE = np.linspace(0, 1, 200)[:, None]


def wave(rows, frequency=6):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows, 1))
    return X, np.sin(frequency * X[:, 0]) + rng.normal(0, 0.1, rows)


def error(model, frequency=6):
    return np.sqrt(np.mean((model.predict(LINE) - np.sin(frequency * LINE[:, 0])) ** 2))


def blobs():
    return datasets.make_blobs(160, centers=4, cluster_std=1.5, random_state=0)


@pytest.mark.parametrize(
    "estimator",
    [
        ULMRegressor(),
        ULMRegressor("precomputed"),
        ULMClassifier(),
        ULMClassifier("precomputed", multi_class="dag"),
        IteratedULMRegressor(),
    ],
    ids=repr,
)
def test_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits"])
def test_defaults_are_within_a_point_of_an_svc(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=5).mean()
        for model in (ULMClassifier(), SVC())
    )
    assert ours > theirs - 0.01


def test_defaults_on_diabetes():
    model = make_pipeline(StandardScaler(), ULMRegressor())
    assert cross_val_score(model, *datasets.load_diabetes(return_X_y=True), cv=5).mean() >= 0.48


@pytest.mark.parametrize(
    ("model", "data"), [(ULMRegressor(), wave(80)), (ULMClassifier(), blobs())]
)
def test_search_over_kernels_in_a_pipeline(model, data):
    pipeline = make_pipeline(StandardScaler(), model)
    kernels = [Gaussian(1e-4), Gaussian() + 0.1 * Polynomial()]
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__kernel": kernels}).fit(*data)
    assert search.best_index_ == 1


@pytest.mark.parametrize("kernel", ["gaussian", "matern"])
def test_the_length_follows_fine_detail(kernel):
    assert error(ULMRegressor(kernel).fit(*wave(300, 60)), 60) < 0.06


def test_error_bars_cover_the_truth_and_widen_away_from_the_data():
    X, y = wave(200)
    model = ULMRegressor().fit(X, y)
    mean, std = model.predict(LINE, return_std=True)
    assert np.mean(abs(mean - np.sin(6 * LINE[:, 0])) < 2 * std) > 0.85
    assert std.mean() < 0.03
    assert model.predict([[50]], return_std=True)[1] >= y.std()


def test_named_callable_and_precomputed_kernels_agree():
    X, y = wave(40)
    kernel = Gaussian(0.3)
    expected = solve(kernel(X, X), y).predict(kernel(LINE, X))
    for model in (ULMRegressor(length=0.3), ULMRegressor(lambda a, b: kernel(a, b))):
        np.testing.assert_allclose(model.fit(X, y).predict(LINE), expected, atol=1e-7)
    model = ULMRegressor("precomputed").fit(kernel(X, X), y)
    np.testing.assert_allclose(model.predict(kernel(LINE, X)), expected, atol=1e-7)


def test_copies_of_rows_do_not_cause_overfitting():
    X, y = wave(60)
    assert error(ULMRegressor().fit(np.tile(X, (2, 1)), np.tile(y, 2))) < 0.06


def test_categories_that_recur_are_learned():
    X = np.random.default_rng(0).integers(2, size=(100, 2))
    parity = X.sum(axis=1) % 2
    assert ULMClassifier(Hamming(2)).fit(X, parity).score(X, parity) == 1


@pytest.mark.parametrize("X", [[[1.0]], [[1.0], [1.0]], [[0.0], [1e-30]], [[0.0], [1e30]]])
@pytest.mark.filterwarnings("error")
def test_tiny_and_constant_data(X):
    mean, std = ULMRegressor().fit(X, np.full(len(X), 3.0)).predict(X, return_std=True)
    assert (mean == 3).all()
    assert (std == 0).all()


@pytest.mark.parametrize("rows", [90, 30_000])
def test_partial_fit_gives_the_fit_to_all_rows(rows):
    X, y = wave(rows)
    model = ULMRegressor(length=0.2, C=10, centres=LINE[::20])
    for batch in np.array_split(np.arange(rows), 7):
        model.partial_fit(X[batch], y[batch]).predict(LINE)
    columns = Gaussian(0.2)(X, LINE[::20])
    np.testing.assert_allclose(model.solution_.alpha, solve(columns, y, 10).alpha, atol=1e-7)
    with pytest.raises(InputError, match="shape"):
        model.partial_fit(X, np.column_stack([y, y]))


def test_many_sorted_rows_are_thinned_in_bounded_memory():
    X, y = wave(300_000, 30)
    order = X[:, 0].argsort()
    tracemalloc.start()
    model = ULMRegressor(length=0.01, max_centres=1000).fit(X[order], y[order])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error(model, 30) < 0.01
    assert peak < len(X) * len(model.centres_) * 8 / 2


def test_clearing_is_algorithm_2_1():
    X, kernel = np.random.default_rng(0).normal(size=(600, 2)), Gaussian() + Polynomial(1)
    K, left, kept = kernel(X, X), list(range(600)), []
    while left:
        kept.append(i := left.pop(0))
        left = [j for j in left if K[i, i] + K[j, j] - 2 * K[i, j] > 0.4**2]
    assert clear_neighbourhoods(X, kernel, 0.4).tolist() == kept
    assert clear_neighbourhoods(X, kernel, 0.4, limit=9).tolist() == kept[:9]


def test_a_radius_thins_the_centres():
    model = ULMRegressor(length=0.2, radius=0.3).fit(*wave(400))
    assert np.diff(np.sort(model.centres_[:, 0])).min() > 0.3 * 0.2
    assert error(model) < 0.03


def test_stages_add_up_and_stop_at_the_tolerance():
    X, y = wave(2000)
    timid = ULMRegressor(length=0.1, C=0.003)
    model = IteratedULMRegressor(timid, batch_size=100, radius=0.01, tol=0.15).fit(X, y)
    assert model.errors_[-1] <= 0.15 < model.errors_[-2]
    before = error(model)
    assert error(model.partial_fit(X[:300], y[:300])) < before < 0.15


def test_the_dag_eliminates_the_first_or_the_last_class():
    X, y = blobs()
    probes = np.random.default_rng(0).uniform(-8, 12, (200, 2))
    wins = {
        (i, j): ULMClassifier(length=2).fit(X[np.isin(y, (i, j))], y[np.isin(y, (i, j))])
        for i in range(4)
        for j in range(i + 1, 4)
    }
    expected = []
    for probe in probes:
        i, j = 0, 3
        while i < j:
            i, j = (i, j - 1) if wins[i, j].predict([probe]) == i else (i + 1, j)
        expected.append(i)
    assert ULMClassifier(length=2, multi_class="dag").fit(X, y).predict(probes).tolist() == expected


def test_a_code_with_zeros_decodes_by_equation_2_38():
    X, y = blobs()
    code = np.array(TABLE_2_1)
    signs = [
        np.sign(ULMRegressor(length=2, C=1).fit(X[t != 0], t[t != 0]).predict(X)) for t in code[y].T
    ]
    distances = (5 - np.transpose(signs) @ code.T) / 2
    predicted = ULMClassifier(length=2, C=1, multi_class=code).fit(X, y).predict(X)
    assert (distances[np.arange(len(y)), predicted] == distances.min(axis=1)).all()
    assert np.mean(predicted == y) > 0.7


@pytest.mark.parametrize("scheme", ["ovr", "dag", TABLE_2_1])
def test_classes_may_arrive_one_after_another(scheme):
    X, y = blobs()
    model, whole = (ULMClassifier(multi_class=scheme, class_weight={0: 2}) for _ in range(2))
    for label in range(4):
        model.partial_fit(X[y == label], y[y == label], classes=range(4)).predict(X)
    assert (model.predict(X) == whole.fit(X, y).predict(X)).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "rbf"},
        {"kernel": Gaussian(), "length": 2},
        {"length": -1},
        {"C": "large"},
        {"radius": -1},
        {"max_centres": 0},
        {"centres": [[1.0]]},
        {"kernel": "precomputed"},
        {"multi_class": "ovo"},
        {"multi_class": TABLE_2_1[:3]},
        {"multi_class": [[1], [1], [-1], [-1]]},
    ],
    ids=str,
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        ULMClassifier(**settings).fit(*blobs())


def test_centres_beyond_memory_are_refused():
    with pytest.raises(InputError, match="GB"):
        ULMRegressor(max_centres=10**6).fit(*wave(10))
