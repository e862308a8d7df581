"""The ULM beside the classifiers of Kégl's lecture, on the data sets that scikit-learn ships.

Nested cross-validation: five outer folds measure, three inner folds tune. The ULM tunes itself
by leave-one-out on the same training rows. Times are CPU seconds for all folds, tuning included.
"""

import argparse
import time
import warnings
from typing import Any

from sklearn import datasets
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from ulmda import ULMClassifier

DATA = ("iris", "wine", "breast_cancer", "digits")


def contenders(features: int) -> dict[str, tuple[Any, dict[str, list[Any]]]]:
    """Each classifier, with the settings that the inner folds choose among."""
    widths = [share / features for share in (0.06, 0.25, 1)]
    return {
        "ULM": (ULMClassifier(), {}),
        "Perceptron": (Perceptron(penalty="l2", random_state=0), {"alpha": [0.0, 1e-4, 1e-2]}),
        "Neural network": (
            MLPClassifier((50,), solver="lbfgs", random_state=0),
            {"alpha": [0.01, 1, 10]},
        ),
        "AdaBoost": (
            AdaBoostClassifier(DecisionTreeClassifier(), n_estimators=100, random_state=0),
            {"estimator__max_depth": [1, 3, 6]},
        ),
        "SVM": (SVC(), {"C": [1, 10, 100], "gamma": widths}),
        "Gaussian densities": (
            QuadraticDiscriminantAnalysis(),
            {"reg_param": [0.01, 0.1, 0.3, 0.6]},
        ),
    }


def compare(name: str) -> dict[str, tuple[float, float]]:
    """The error rate and the seconds of each contender."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    outer, inner = (StratifiedKFold(folds, shuffle=True, random_state=0) for folds in (5, 3))
    results = {}
    for label, (classifier, grid) in contenders(X.shape[1]).items():
        model = Pipeline([("scale", StandardScaler()), ("model", classifier)])
        if grid:
            settings = {f"model__{key}": values for key, values in grid.items()}
            model = GridSearchCV(model, settings, cv=inner, error_score="raise")
        began = time.process_time()
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            accuracy = cross_val_score(model, X, y, cv=outer, error_score="raise").mean()
        results[label] = 1 - accuracy, time.process_time() - began
    return results


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    for name in parser.parse_args(arguments).data:
        with threadpool_limits(1):
            for label, (error, seconds) in compare(name).items():
                print(f"{name:14} {label:19} {error:6.1%} {seconds:7.2f} s", flush=True)


if __name__ == "__main__":
    main()
