"""The ULM estimators beside scikit-learn's: python -m benchmarks.learning [PART]...

The parts are million, accuracy and tuning.
"""

import resource
import sys

import numpy as np
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.timing import report, seconds
from ulmda import ULMClassifier, ULMRegressor


def accuracy() -> None:
    def score(model: object, name: str) -> float:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=5).mean()

    for name in ("digits", "wine", "breast_cancer"):
        print(f"{name}: accuracy {score(ULMClassifier(), name):.1%}, SVC {score(SVC(), name):.1%}")
    print(f"diabetes: R² {score(ULMRegressor(), 'diabetes'):.3f}")


def tuning() -> None:
    """Friedman's first function of 10 features, with noise of 1. Both use one kernel."""
    X, truth = datasets.make_friedman1(8000, random_state=0)
    X, y = StandardScaler().fit_transform(X), truth + np.random.default_rng(0).normal(size=8000)
    train, test = slice(4000), slice(4000, None)
    gamma = 0.25 / X.shape[1]
    ours = ULMRegressor(length=(2 * gamma) ** -0.5, C=np.logspace(-2, 8, 20))
    ridge = TransformedTargetRegressor(
        KernelRidge(kernel="rbf", gamma=gamma), transformer=StandardScaler()
    )
    peer = GridSearchCV(ridge, {"regressor__alpha": np.logspace(-6, 1, 20)}, cv=5)
    times = seconds(*(lambda m=m: m.fit(X[train], y[train]) for m in (ours, peer)), repeats=1)
    report("C among 20 values", times[0], "GridSearchCV over KernelRidge", times[1])
    (mean, std), theirs = ours.predict(X[test], return_std=True), peer.predict(X[test])
    print(f"test RMSE {rmse(y[test], mean):.3f}, KernelRidge {rmse(y[test], theirs):.3f}")
    print(f"95% intervals cover {np.mean(abs(mean - truth[test]) < 1.96 * std):.0%} of the truth")


def million() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_010_000, 4))
    truth = np.sin(X[:, 0] * X[:, 1]) + X[:, 2] * np.tanh(X[:, 3])
    y = truth + rng.normal(0, 0.3, len(X))
    for rows in (100_000, 1_000_000):
        model = ULMRegressor()
        (spent,) = seconds(lambda m=model, n=rows: m.fit(X[:n], y[:n]), repeats=1)
        error = rmse(truth[-10_000:], model.predict(X[-10_000:]))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kB on Linux
        print(f"{rows:,} rows, noise 0.3: {spent:.1f} s, error {error:.3f}, peak {peak:.2f} GB")


def main() -> None:
    parts = {"million": million, "accuracy": accuracy, "tuning": tuning}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
