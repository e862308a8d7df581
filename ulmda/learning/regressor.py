"""The ULM as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ulmda.errors import InputError
from ulmda.learning.kernels import KernelFunction, Radial, require_count
from ulmda.learning.solver import Solution, solve
from ulmda.learning.stream import RADIAL_FAMILIES, Machine, Rows, Stream, batches


class ULMEstimator(BaseEstimator):
    """The settings that regressor and classifier share. `ULMRegressor` describes them."""

    def __init__(
        self,
        kernel: str | KernelFunction = "gaussian",
        *,
        length: float | None = None,
        C: ArrayLike | None = None,
        centres: ArrayLike | None = None,
        max_centres: int = 2000,
        radius: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.length = length
        self.C = C
        self.centres = centres
        self.max_centres = max_centres
        self.radius = radius
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _can_stream(self) -> bool:
        return self.kernel != "precomputed"


class ULMRegressor(MultiOutputMixin, RegressorMixin, ULMEstimator):
    """Fits Σ αⱼ k(x, centreⱼ) + b by minimising |α|² + b² + C Σ weight · error² on centred targets.

    Parameters
    ----------
    kernel : "gaussian", "matern", "precomputed", a `Kernel` or any function of (X, centres)
    length : the length of a named kernel. None finds one by leave-one-out.
    C : the weight of the errors, or candidates for it. None finds one by leave-one-out.
    centres : where the kernels sit. None puts them on the training rows.
    max_centres : with more rows than this the centres are thinned. Every row is still fitted.
    radius : keep centres this far apart in the kernel's own distance (algorithm 2.1).
    random_state : draws the rows on which large problems are tuned and centred.

    Attributes
    ----------
    kernel_, centres_, C_ : the settings used
    solution_ : `alpha`, `bias`, `noise_var`, `loo_error` and the posterior `covariance`
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._learn(X, y, sample_weight, first=True)
        self._machine()  # bad settings should fail here, not at the first prediction
        return self

    @available_if(ULMEstimator._can_stream)
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows. Kernel and centres are fixed once there have been more than 10,000."""
        self._learn(X, y, sample_weight, first=not self.__sklearn_is_fitted__())
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The estimate, and with `return_std` also its standard deviation, without the noise."""
        machine = self._machine()
        X = validate_data(self, X, reset=False, dtype=np.float64)
        mean, std = [], []
        for batch in batches(len(X), len(machine.centres)):
            columns = machine.kernel(X[batch], machine.centres)
            mean.append(machine.solution.predict(columns))
            if return_std:
                std.append(_std(machine, columns))
        return (np.concatenate(mean), np.concatenate(std)) if return_std else np.concatenate(mean)

    @property
    def kernel_(self) -> KernelFunction:
        return self._machine().kernel

    @property
    def centres_(self) -> np.ndarray:
        return self._machine().centres

    @property
    def solution_(self) -> Solution:
        return self._machine().solution

    @property
    def C_(self) -> float:
        return self.solution_.C

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _machine(self) -> Machine:
        check_is_fitted(self)
        return self._state.machine() if isinstance(self._state, Stream) else self._state

    def _learn(self, X: Any, y: Any, sample_weight: ArrayLike | None, first: bool) -> None:
        X, y = validate_data(
            self, X, y, reset=first, dtype=np.float64, multi_output=True, y_numeric=True
        )
        weights = checked_weights(sample_weight, len(X))
        used = np.flatnonzero(weights)
        rows = Rows(X, check_array(y, dtype=np.float64, ensure_2d=False), weights).take(used)
        require_count(max_centres=self.max_centres)
        if self._can_stream():
            stream = self._new_stream() if first else self._state
            assert isinstance(stream, Stream)
            stream.add(rows)
            self._state: Stream | Machine = stream
            return
        if X.shape[0] != X.shape[1]:
            raise InputError(f"a precomputed kernel must be a square matrix, not {X.shape}")
        centres = np.sort(
            check_random_state(self.random_state).permutation(used)[: self.max_centres]
        )
        solution = solve(rows.X[:, centres], rows.y, self.C, rows.weights)
        self._state = Machine(_pick_columns, centres, solution)

    def _new_stream(self) -> Stream:
        kernel = self.kernel
        if callable(kernel):
            if self.length is not None:
                raise InputError("length applies to named kernels: give it to the kernel itself")
        elif kernel not in RADIAL_FAMILIES:
            names = ", ".join([*RADIAL_FAMILIES, "precomputed"])
            raise InputError(f"kernel must be a function or one of {names}, not {kernel!r}")
        elif self.length is not None:
            kernel = RADIAL_FAMILIES[kernel](self.length)
        centres = None if self.centres is None else check_array(self.centres, dtype=np.float64)
        if centres is not None and centres.shape[1] != self.n_features_in_:
            raise InputError(f"centres need {self.n_features_in_} features, as X has")
        rng = check_random_state(self.random_state)
        return Stream(kernel, self.C, centres, self.max_centres, self.radius, rng)


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=float)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {rows} rows")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError("sample weights must be finite, not negative and not all zero")
    return np.broadcast_to(weights, rows)


def _pick_columns(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return X[:, centres]


def _std(machine: Machine, columns: np.ndarray) -> np.ndarray:
    std = machine.solution.std(columns)
    if not isinstance(machine.kernel, Radial):
        return std
    # Far from all centres the posterior is sure of the bias, for want of a kernel to doubt with.
    # The targets' own spread takes over there.
    remoteness = (1 - columns.max(axis=1)) ** 2
    return np.hypot(std, np.multiply.outer(remoteness, np.sqrt(machine.solution.target_var)))
