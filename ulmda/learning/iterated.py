"""Algorithm 2.2: a sum of small ULMs, each fitted to what the ones before it left."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ulmda.learning.kernels import Gaussian, require_count
from ulmda.learning.regressor import ULMRegressor
from ulmda.learning.stream import wide_length
from ulmda.learning.thinning import clear_neighbourhoods


class IteratedULMRegressor(RegressorMixin, BaseEstimator):
    """Fits batch after batch to the residuals, until held-out rows are predicted well enough.

    Parameters
    ----------
    estimator : the regressor of each stage. None is `ULMRegressor()`, which finds a new length.
    batch_size : the most rows in a stage, and in the held-out set
    radius : rows of a batch are this far apart, by the first stage's kernel if it is given as a
        function and else by a wide Gaussian (algorithm 2.1)
    tol : stop at this held-out RMS error
    max_stages : the most batches tried. One that does not lower the held-out error is dropped.

    Attributes
    ----------
    stages_ : the fitted regressors, whose predictions add up
    errors_ : the held-out RMS error after each stage of `fit`
    """

    def __init__(
        self,
        estimator: ULMRegressor | None = None,
        *,
        batch_size: int = 500,
        radius: float = 0.0,
        tol: float = 0.0,
        max_stages: int = 10,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.batch_size = batch_size
        self.radius = radius
        self.tol = tol
        self.max_stages = max_stages
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        require_count(batch_size=self.batch_size, max_stages=self.max_stages)
        order = check_random_state(self.random_state).permutation(len(X))
        held, rest = np.split(order, [min(self.batch_size, 1 + len(X) // 5)])
        kernel = getattr(self.estimator, "kernel", None)
        kernel = kernel if callable(kernel) else Gaussian(wide_length(X))
        self.stages_: list[ULMRegressor] = []
        self.errors_: list[float] = []
        for _ in range(self.max_stages):
            batch = clear_neighbourhoods(X[rest], kernel, self.radius, self.batch_size)
            self._add_stage(X[rest[batch]], y[rest[batch]])
            error = float(np.sqrt(np.mean(np.square(y[held] - self._sum(X[held])))))
            if self.errors_ and error >= self.errors_[-1]:
                self.stages_.pop()
            else:
                self.errors_.append(error)
            rest = np.delete(rest, batch)
            if error <= self.tol or not len(rest):
                break
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add one stage, fitted to the residuals of these rows."""
        first = not hasattr(self, "stages_")
        X, y = validate_data(self, X, y, reset=first, dtype=np.float64, y_numeric=True)
        if first:
            self.stages_ = []
        self._add_stage(X, y)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._sum(validate_data(self, X, reset=False, dtype=np.float64))

    def _add_stage(self, X: np.ndarray, y: np.ndarray) -> None:
        stage = ULMRegressor() if self.estimator is None else clone(self.estimator)
        self.stages_.append(stage.fit(X, y - self._sum(X)))

    def _sum(self, X: np.ndarray) -> np.ndarray:
        return sum((stage.predict(X) for stage in self.stages_), np.zeros(len(X)))
