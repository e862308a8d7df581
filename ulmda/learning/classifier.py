"""The ULM as a scikit-learn classifier: regression on the columns of a code (section 2.4.2)."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ulmda.errors import InputError
from ulmda.learning.kernels import KernelFunction
from ulmda.learning.regressor import ULMEstimator, ULMRegressor, checked_weights


class ULMClassifier(ClassifierMixin, ULMEstimator):
    """Separates classes by ULMs fitted to ±1. The other parameters are those of `ULMRegressor`.

    Parameters
    ----------
    multi_class : "ovr" (one against all), "dag" (the decision DAG over pairs), or an
        error-correcting code: a row of −1, 0 and 1 for each class, in sorted order
    class_weight : None, "balanced" or a weight for each label

    Attributes
    ----------
    classes_ : the sorted labels
    code_ : the target of each class (row) for each function (column); 0 leaves the class out
    estimators_ : the regressors. Functions that leave out the same classes share one.
    """

    def __init__(
        self,
        kernel: str | KernelFunction = "gaussian",
        *,
        length: float | None = None,
        C: ArrayLike | None = None,
        multi_class: str | ArrayLike = "ovr",
        class_weight: str | dict[Any, float] | None = None,
        centres: ArrayLike | None = None,
        max_centres: int = 2000,
        radius: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            kernel,
            length=length,
            C=C,
            centres=centres,
            max_centres=max_centres,
            radius=radius,
            random_state=random_state,
        )
        self.multi_class = multi_class
        self.class_weight = class_weight

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self._start(y)
        return self._learn("fit", X, y, sample_weight)

    @available_if(ULMEstimator._can_stream)
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows. The first call needs `classes`, all the labels that will ever come."""
        first = not hasattr(self, "classes_")
        if first and classes is None:
            raise InputError("classes must be passed on the first call to partial_fit")
        if self.class_weight == "balanced":
            raise InputError("one batch cannot balance the classes: give class_weight as a dict")
        X, y = validate_data(self, X, y, reset=first)
        check_classification_targets(y)
        if first:
            self._start(classes)
        return self._learn("partial_fit", X, y, sample_weight)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """A score for each class, highest for the one predicted; for two, that of the second."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        if len(self.classes_) == 2:
            return self._outputs(X) @ (self.code_[1] - self.code_[0]) / 2
        if not isinstance(self.multi_class, str):
            return _decode(self._outputs(X), self.code_)
        return self._outputs(X) if self.multi_class == "ovr" else self._walk_dag(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def _start(self, labels: Any) -> None:
        classes = np.unique(labels)
        self.code_ = _code(self.multi_class, len(classes))
        self.classes_ = classes
        patterns, group = np.unique(self.code_ != 0, axis=1, return_inverse=True)
        self._regressor_of = group.ravel()
        settings = {name: getattr(self, name) for name in ULMRegressor().get_params()}
        self.estimators_ = [ULMRegressor(**settings) for _ in patterns.T]

    def _learn(self, how: str, X: Any, y: Any, sample_weight: ArrayLike | None) -> Self:
        unknown = np.setdiff1d(y, self.classes_)
        if unknown.size:
            raise InputError(f"the label {unknown[0]} is not among the classes first given")
        weights = checked_weights(sample_weight, len(y))
        if self.class_weight is not None:
            weights = weights * self._class_weights(y)
        labels = np.searchsorted(self.classes_, y)
        for index, regressor in enumerate(self.estimators_):
            targets = self.code_[:, self._regressor_of == index][labels]
            share = weights * (targets[:, 0] != 0)
            if share.any():
                getattr(regressor, how)(X, targets, share)
        return self

    def _class_weights(self, y: np.ndarray) -> np.ndarray:
        given = self.class_weight
        if isinstance(given, dict):  # a batch may lack some classes
            given = {label: given.get(label, 1.0) for label in np.unique(y)}
        return compute_sample_weight(given, y)

    def _outputs(self, X: Any) -> np.ndarray:
        outputs = np.zeros((len(X), self.code_.shape[1]))
        for index, regressor in enumerate(self.estimators_):
            if regressor.__sklearn_is_fitted__():  # else it has met no row yet, and abstains
                outputs[:, self._regressor_of == index] = regressor.predict(X)
        return outputs

    def _walk_dag(self, X: Any) -> np.ndarray:
        """Play the first class left against the last. A class scores the rounds it survives."""
        count = len(self.classes_)
        first, last = np.zeros(len(X), dtype=int), np.full(len(X), count - 1)
        scores = np.full((len(X), count), count - 1.0)
        # Widest pairs first, so that a row meets its nodes in order.
        pairs = sorted(enumerate(combinations(range(count), 2)), key=lambda p: p[1][0] - p[1][1])
        for column, (low, high) in pairs:
            here = np.flatnonzero((first == low) & (last == high))
            regressor = self.estimators_[self._regressor_of[column]]
            high_wins = np.zeros(len(here), dtype=bool)
            if len(here) and regressor.__sklearn_is_fitted__():
                high_wins = regressor.predict(X[here])[:, 0] > 0
            scores[here, np.where(high_wins, low, high)] = count - 1 - (high - low)
            first[here] += high_wins
            last[here] -= ~high_wins
        return scores


def _code(scheme: str | ArrayLike, classes: int) -> np.ndarray:
    if classes < 2:
        raise InputError("a classifier needs two classes or more, but y has one class")
    identity = np.eye(classes)
    if not isinstance(scheme, str):
        return _checked_code(np.asarray(scheme, dtype=float), classes)
    if scheme not in ("ovr", "dag"):
        raise InputError(f"multi_class must be 'ovr', 'dag' or a code matrix, not {scheme!r}")
    if scheme == "ovr" and classes > 2:
        return 2 * identity - 1
    return np.column_stack([high - low for low, high in combinations(identity, 2)])


def _checked_code(code: np.ndarray, classes: int) -> np.ndarray:
    if code.ndim != 2 or len(code) != classes or not np.isin(code, (-1, 0, 1)).all():
        raise InputError(f"the code needs a row of -1, 0 and 1 for each of the {classes} classes")
    if len(np.unique(code, axis=0)) < classes or (np.ptp(code, axis=0) < 2).any():
        raise InputError("the code needs distinct rows, and both -1 and 1 in every column")
    return code


def _decode(outputs: np.ndarray, code: np.ndarray) -> np.ndarray:
    """Minus the distance 2.38. It moves in halves, so margins under a quarter only break ties."""
    distance = (code.shape[1] - np.sign(outputs) @ code.T) / 2
    margin = outputs @ code.T
    return margin / (4 * (1 + abs(margin))) - distance
