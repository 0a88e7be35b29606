"""Exact least squares as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np

from streamfit._kernel.models.solve import Solution
from streamfit.batch import Column, Floats
from streamfit.errors import DataError, MissingPackageError, UsageError
from streamfit.inference.fit import Fit
from streamfit.models.accumulator import Accumulator

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise MissingPackageError(
        "streamfit.sklearn needs scikit-learn 1.6 or later: pip install 'streamfit[sklearn]'"
    ) from error

__all__ = ["LinearRegression"]


class LinearRegression(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares from running sums, so that `partial_fit` in chunks equals `fit`.

    Parameters
    ----------
    fit_intercept : bool, default=True
        If false, the fit passes through zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Zero for a feature that is constant or a combination of earlier ones.
    intercept_ : float
    rank_ : int
        The number of features that are independent.
    accumulator_ : streamfit.Accumulator
        The running sums.

    Examples
    --------
    >>> model = LinearRegression().partial_fit([[1], [2]], [2, 4]).partial_fit([[3], [4], [5]], [5, 4, 5])
    >>> model.coef_, model.intercept_
    (array([0.6]), 2.2)
    """

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits these rows, and forgets any before them."""
        if self.__sklearn_is_fitted__():
            del self.accumulator_
        self.partial_fit(X, y, sample_weight)
        if not self.accumulator_.n:
            del self.accumulator_
            raise DataError("every sample weight is zero")
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows to those so far."""
        if not isinstance(self.fit_intercept, (bool, np.bool_)):
            raise UsageError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        is_first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=is_first, y_numeric=True)
        if np.ndim(np.asarray(sample_weight)):
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if sample_weight.shape != y.shape:
                raise UsageError(f"sample_weight has the shape {sample_weight.shape} and y has {y.shape}")
        names = getattr(self, "feature_names_in_", X.shape[1])
        accumulator = Accumulator(names) if is_first else self.accumulator_
        accumulator.update_many(X, y, sample_weight)
        self._solve(accumulator)
        self.accumulator_: Accumulator = accumulator
        return self

    def _solve(self, accumulator: Accumulator) -> None:
        figures = accumulator.fit(intercept=self.fit_intercept).figures
        solution = Solution(accumulator, self.fit_intercept, 0.0)
        estimates = np.nan_to_num(figures.estimates)
        self.coef_ = estimates[int(self.fit_intercept) :]
        self.intercept_ = float(estimates[0]) if self.fit_intercept else 0.0
        self.rank_ = max(solution.rank - int(self.fit_intercept), 0)
        # Far from zero the intercept cancels most digits of a prediction, so it starts from a point nearby.
        self._near = np.nan_to_num(np.clip(0, *np.transpose(figures.ranges[:-1])))
        self._height = float(solution.evaluate([Column(x) for x in self._near[:, None]], False)[0][0])

    def predict(self, X: Any) -> Floats:
        """The fitted value for each row."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        values: Floats = (X - self._near if self._near.any() else X) @ self.coef_ + self._height
        return values

    def summary(self, level: float = 0.95) -> Fit:
        """The whole fit: standard errors, R², and `interval` for predictions. Print it."""
        check_is_fitted(self)
        return self.accumulator_.fit(intercept=bool(self.fit_intercept), level=level)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "accumulator_")
