"""Least squares, with and without a ridge."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    Declaration,
    Field,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.linear import LinearModel
from mlrs._tools.scatter import SAVED_SCATTER, Scatter, merged, so_far
from mlrs.linear_model import _summary
from mlrs.linear_model._partitioned import LeastSquaresFit
from mlrs.linear_model._summary import Summary

_MOST_STEPS = 10_000


class _LeastSquares(MultiOutputMixin, RegressorMixin, LinearModel):
    _saved: ClassVar[Declaration] = (SAVED_SCATTER,)
    _partitioned_fit = LeastSquaresFit

    def _settings(self, n_targets: int) -> dict[str, Any]:
        raise NotImplementedError

    def _report(self, found: dict[str, Any]) -> None:
        """Sets the attributes that are a subclass's own."""
        raise NotImplementedError

    def _read(
        self, X: Table, y: Any, sample_weight: Any, *, reset: bool
    ) -> tuple[Table, Array, Array | None]:
        X = _table.samples(self, X, reset=reset)
        y = _input.targets(self, y, X.shape[0], dtype=np.float64, multi_output=True)
        return X, y, _input.sample_weights(sample_weight, X.shape[0])

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse, and y of shape (n_samples,) or (n_samples, n_targets)."""
        X, y, weights = self._read(X, y, sample_weight, reset=True)
        columns = y.reshape(len(y), -1)
        with self._progress() as run:
            found = _core.least_squares_fit(
                _input.to_core(X), columns, weights, self._settings(columns.shape[1]), run
            )
        return self._adopt(found, X.dtype, y.ndim)

    @fitting
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far. Any batches, down to one row, give what `fit` would.

        The model keeps about ``n_features**2`` numbers, and solves again after each batch.
        """
        before = so_far(self)
        X, y, weights = self._read(X, y, sample_weight, reset=before is None)
        if weights is not None and not weights.any():
            return self
        batch = _core.scatter_of(_input.to_core(X), y.reshape(len(y), -1), weights, runner())
        dtype = X.dtype if before is None else np.promote_types(X.dtype, self.coef_.dtype)
        return self._solve(merged(before, batch), dtype, y.ndim)

    def _solve(self, scatter: Scatter, dtype: np.dtype[Any], y_ndim: int) -> Self:
        """Becomes the model of the rows that `scatter` stands for."""
        settings = self._settings(len(scatter[4]) - self.n_features_in_)
        if settings["solver"] == "gd":
            raise ValueError("solver='gd' needs all the rows at once. Use 'auto' for batches.")
        found = _core.least_squares_solve(scatter, settings, runner())
        return self._adopt(found | {"scatter": scatter}, dtype, y_ndim)

    def _adopt(self, found: dict[str, Any], dtype: np.dtype[Any], y_ndim: int) -> Self:
        coef, intercept = found["coef"], found["intercept"]
        if found["suits_float32"]:
            coef, intercept = _input.narrowed(dtype, coef, intercept)
        self.coef_, self._scatter = coef[0] if y_ndim == 1 else coef, found["scatter"]
        self.intercept_ = (
            (intercept[0] if y_ndim == 1 else intercept) if self.fit_intercept else 0.0
        )
        self._report(found)
        if not found["converged"] and self.solver == "normal":
            warn(
                "The normal equation is singular or ill-conditioned here, so the fit was made by a "
                "QR factorisation instead. Use solver='auto'."
            )
        elif not found["converged"]:
            name = type(self).__name__
            warn(f"{name} failed to converge in {found['n_iter']} steps: increase max_iter.")
        return self

    def predict(self, X: Table) -> Array:
        """``X @ coef_.T + intercept_``."""
        scores, dtype = self._scores(X)
        return (scores[:, 0] if np.ndim(self.coef_) == 1 else scores).astype(dtype, copy=False)

    def summary(
        self, X: Table, y: Any, sample_weight: Any = None, *, confidence: float = 0.95
    ) -> Summary:
        """Standard errors, t tests and intervals, given the data that the model was fitted to.

        A row's weight is taken as the inverse of its variance. It is a `ValueError` if the fit has
        a penalty or a bound, the columns are collinear, or no degree of freedom is left.
        """
        parts = _summary.fitted_parts(self)
        if np.any(getattr(self, "alpha", 0)) or self.positive:
            raise _summary.refuse("a penalty or a bound biases the coefficients")
        X, y, weights = self._read(X, y, sample_weight, reset=False)
        y = y.reshape(len(y), -1)
        found = _core.least_squares_summary(
            parts, _input.to_core(X), y, weights, confidence, runner()
        )
        return _summary.tabulate(self, found, [f"y{t}" for t in range(y.shape[1])], "t", confidence)


class LinearRegression(_LeastSquares):
    """Ordinary least squares. Of several best fits, it returns the shortest `coef_`.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: X is never written.
    tol : float, default=None
        Singular values below this share of the greatest count as zero, once the columns are scaled
        to one size. None is machine precision. For "gd" and very wide sparse data, it is instead
        the share of its first length at which the gradient counts as zero; None is 1e-10.
    n_jobs : int, default=None
        The most threads. None is all.
    positive : bool, default=False
        Keep every coefficient at or above zero.
    solver : {"auto", "normal", "qr", "gd"}, default="auto"
        "normal" is the normal equation, in one pass; where that is inaccurate it warns and gives
        way. "qr" is the SVD of a QR factor, refined in twice the precision. "auto" is the first
        where it passes its check, and else the second. "gd" is batch gradient descent.
    learning_rate : float, default=None
        For "gd": the length of a step against the gradient of half the mean squared error, on
        standardised columns. None is a rate that cannot diverge.
    max_iter : int, default=None
        The most steps, for "gd" and very wide sparse data. None is 10,000.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X. Absent with `positive`, and after an iterative method.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Its singular values, along with `rank_`.
    loss_curve_ : list of float
        For "gd": half the mean squared error after each step.
    n_iter_ : int
        The steps of an iterative method, or else 1 and the passes of refinement.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[1, 1], [1, 2], [2, 2], [2, 3]], [6, 8, 9, 11])
    >>> model.coef_, float(model.intercept_)
    (array([1., 2.]), 3.0)
    """

    _rules: ClassVar = {
        "fit_intercept": rules.BOOL,
        "copy_X": rules.BOOL,
        "tol": rules.NON_NEGATIVE | rules.NONE,
        "n_jobs": rules.N_JOBS,
        "positive": rules.BOOL,
        "solver": rules.one_of("auto", "normal", "qr", "gd"),
        "learning_rate": rules.POSITIVE | rules.NONE,
        "max_iter": rules.integer(1) | rules.NONE,
    }
    _saved: ClassVar[Declaration] = (
        Field("rank"),
        Field("loss_curve"),
        Field("singular_values", source="singular_"),
        # It is there if the singular values are found at first use.
        Field("is_centred", source="_is_centred"),
    )

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
        solver: str = "auto",
        learning_rate: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self._store(locals())

    def _settings(self, n_targets: int) -> dict[str, Any]:
        return {
            "alphas": [0.0],
            "fit_intercept": self.fit_intercept,
            "positive": self.positive,
            "solver": self.solver,
            "learning_rate": self.learning_rate,
            "rank_tol": self.tol or 0.0,
            "tol": 1e-10 if self.tol is None else self.tol,
            "max_iter": self.max_iter or _MOST_STEPS,
        }

    def _report(self, found: dict[str, Any]) -> None:
        self.n_iter_ = found["n_iter"]
        curve = found["loss_curve"] if self.solver == "gd" else None
        self._set_present(rank_=found["rank"], singular_=found["singular"], loss_curve_=curve)
        is_put_off = found["rank"] is not None and found["singular"] is None
        self._set_present(_is_centred=bool(self.fit_intercept) if is_put_off else None)

    @cached_property
    def singular_(self) -> Array:
        """Past a few features, found at first use: they take longer than the fit."""
        if "_is_centred" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute 'singular_'")
        return _core.least_squares_singular(self._scatter, self.__dict__["_is_centred"])


class Ridge(_LeastSquares):
    """Least squares with a penalty: minimises ``|y - X @ w - b|**2 + alpha * |w|**2``.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: X is never written.
    max_iter : int, default=None
        The most steps on sparse data too wide to solve directly. None is 10,000.
    tol : float, default=1e-4
        There, the method stops when the scaled gradient has fallen to ``tol**2`` of its first
        length.
    solver : str, default="auto"
        Any of scikit-learn's names. The method is chosen from the data, and all have one answer.
    positive : bool, default=False
        Keep every coefficient at or above zero.
    random_state : int, RandomState or None, default=None
        Has no effect: nothing is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        For each target, the most steps or passes that any took.
    solver_ : str
        The `solver` that was asked for.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.linear_model import Ridge
    >>> Ridge(alpha=2).fit([[-1], [1]], [-1, 1]).coef_
    array([0.5])
    """

    _rules: ClassVar = {
        "alpha": rules.NON_NEGATIVE | rules.ARRAY,
        "fit_intercept": rules.BOOL,
        "copy_X": rules.BOOL,
        "max_iter": rules.integer(1) | rules.NONE,
        "tol": rules.NON_NEGATIVE,
        "solver": rules.one_of(
            "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"
        ),
        "positive": rules.BOOL,
        "random_state": rules.RANDOM_STATE,
    }
    _saved: ClassVar[Declaration] = (Field("solver"),)

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _settings(self, n_targets: int) -> dict[str, Any]:
        alphas = np.ravel(np.asarray(self.alpha, dtype=np.float64)).tolist()
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {n_targets}"
            )
        return {
            "alphas": alphas,
            "fit_intercept": self.fit_intercept,
            "positive": self.positive,
            "solver": "auto",
            "learning_rate": None,
            "rank_tol": 0.0,
            "tol": self.tol**2,
            "max_iter": self.max_iter or _MOST_STEPS,
        }

    def _report(self, found: dict[str, Any]) -> None:
        self.n_iter_ = np.full(len(found["coef"]), found["n_iter"], dtype=np.int32)
        self.solver_ = self.solver
        if len(found["coef"]) == 1:
            # As in scikit-learn, a y of one column counts as a vector.
            self.coef_ = self.coef_.ravel()
