"""Least squares, with and without a ridge."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field, Sizes
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.linear import LinearModel
from mlrs._tools.statistics import (
    SAVED_STATISTICS,
    check_saved_statistics,
    merged,
    statistics_so_far,
)
from mlrs.linear_model import _summary
from mlrs.linear_model._partitioned import LeastSquaresFit
from mlrs.linear_model._summary import Summary

if TYPE_CHECKING:
    from mlrs._core.linear import LeastSquaresModel, LeastSquaresParams, SufficientStatistics

_DEFAULT_MAX_ITER = 10_000


class _LinearRegressor(MultiOutputMixin, RegressorMixin, LinearModel):
    """A linear model whose rows of `coef_` predict its targets."""

    def _read(
        self, X: Table, y: Any, sample_weight: Any, *, reset: bool
    ) -> tuple[Table, Array, Array | None]:
        X = _table.samples(self, X, reset=reset)
        y = _input.targets(self, y, X.shape[0], dtype=np.float64, multi_output=True)
        return X, y, _input.sample_weights(sample_weight, X.shape[0])

    def predict(self, X: Table) -> Array:
        """Predict the targets, ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        predictions : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predicted values, in the dtype of X unless float32 would lose their differences.
        """
        scores, dtype = self._scores(X)
        return (scores[:, 0] if np.ndim(self.coef_) == 1 else scores).astype(dtype, copy=False)


class _LeastSquares(_LinearRegressor):
    """What `LinearRegression` and `Ridge` share, which is all but their parameters."""

    _statistics: SufficientStatistics | None
    _saved: ClassVar[Declaration] = (SAVED_STATISTICS,)
    _partitioned_fit = LeastSquaresFit

    def _core_params(self, n_targets: int) -> LeastSquaresParams:
        """The parameters as the core takes them."""
        raise NotImplementedError

    def _adopt_diagnostics(self, fitted: LeastSquaresModel) -> None:
        """Sets the attributes that describe the fit, such as `n_iter_`, which differ by class."""
        raise NotImplementedError

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        check_saved_statistics(self)

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients to samples and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target values.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's squared residual.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If an iterative solver does not converge, or ``solver="normal"`` is too inaccurate.
        """
        X, y, weights = self._read(X, y, sample_weight, reset=True)
        columns = y.reshape(len(y), -1)
        params = self._core_params(columns.shape[1])
        with self._progress() as run:
            fitted = _core.linear.fit_least_squares(
                _input.to_core(X), columns, weights, params, run
            )
        return self._adopt(fitted, X.dtype, y.ndim)

    @fitting
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch to the samples seen so far, and solve again.

        Batches of any size give the result of one `fit` on them all, up to rounding. The model
        keeps sufficient statistics of about ``n_features**2`` numbers, and each call costs about
        ``n_features**3`` operations, so large batches are faster.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One batch of training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target values.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's squared residual.

        Returns
        -------
        self : object
            This estimator, updated.

        Raises
        ------
        ValueError
            If the solver is "gd", or if an earlier `fit` kept no statistics, as happens beyond
            about 1,000 features. Then call `partial_fit` from the first batch on.
        """
        before = statistics_so_far(self)
        X, y, weights = self._read(X, y, sample_weight, reset=before is None)
        if weights is not None and not weights.any():
            return self
        columns = y.reshape(len(y), -1)
        batch = _core.linear.compute_statistics(_input.to_core(X), columns, weights, runner())
        dtype = X.dtype if before is None else np.promote_types(X.dtype, self.coef_.dtype)
        return self._solve(merged(before, batch), dtype, y.ndim)

    def _solve(self, statistics: SufficientStatistics, dtype: np.dtype[Any], y_ndim: int) -> Self:
        """Becomes the model of the rows that `statistics` stands for."""
        n_targets = len(statistics["origin"]) - self.n_features_in_
        params = self._core_params(n_targets)
        if params["solver"] == "gd":
            raise ValueError("solver='gd' needs all the rows at once. Use 'auto' for batches.")
        fitted = _core.linear.fit_least_squares_to_statistics(statistics, params, runner())
        fitted["statistics"] = statistics
        return self._adopt(fitted, dtype, y_ndim)

    def _adopt(self, fitted: LeastSquaresModel, dtype: np.dtype[Any], y_ndim: int) -> Self:
        """Sets the fitted attributes from what the core returned."""
        coef = fitted["coef"]
        intercept = fitted["intercept"]
        if fitted["suits_float32"]:
            coef, intercept = _input.narrowed(dtype, coef, intercept)
        self.coef_ = coef[0] if y_ndim == 1 else coef
        if self.fit_intercept:
            self.intercept_ = intercept[0] if y_ndim == 1 else intercept
        else:
            self.intercept_ = 0.0
        self._statistics = fitted["statistics"]
        self._adopt_diagnostics(fitted)
        if not fitted["converged"] and self.solver == "normal":
            warn(
                "The normal equation is singular or ill-conditioned here, so the fit was made by a "
                "QR factorisation instead. Use solver='auto'."
            )
        elif not fitted["converged"]:
            name = type(self).__name__
            warn(f"{name} failed to converge in {fitted['n_iter']} steps: increase max_iter.")
        return self

    def summary(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        confidence: float = 0.95,
        cov_type: str = "nonrobust",
    ) -> Summary:
        """Compute standard errors, t tests and confidence intervals for the coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples that the model was fitted to.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target values.
        sample_weight : float or array-like of shape (n_samples,), default=None
            The weights of the fit. Each is taken as the inverse of its sample's variance.
        confidence : float, default=0.95
            The level of the confidence intervals, between 0 and 1.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3"}, default="nonrobust"
            How the standard errors are estimated. The last four hold even if the variance of the
            noise differs between samples, and "HC3" is the safest with few samples.

        Returns
        -------
        summary : Summary
            The statistics of each coefficient and of the fit, which print as a table. Its
            `predict_intervals` gives intervals for new samples.

        Raises
        ------
        ValueError
            If the fit has a penalty or is `positive`, the features are collinear, no degree of
            freedom is left, or the coefficients are not the optimum for this data.
        """
        params = _summary.params(confidence, cov_type)
        coefficients = _summary.fitted_coefficients(self)
        if np.any(getattr(self, "alpha", 0)) or self.positive:
            raise _summary.refuse("a penalty or a bound biases the coefficients")
        X, y, weights = self._read(X, y, sample_weight, reset=False)
        y = y.reshape(len(y), -1)
        columns = _core.linear.least_squares_summary(
            coefficients, _input.to_core(X), y, weights, params, runner()
        )
        targets = [f"y{index}" for index in range(y.shape[1])]
        return _summary.tabulate(self, columns, targets, "t", params)


class LinearRegression(_LeastSquares):
    """Ordinary least squares.

    It minimises the weighted sum of squared residuals, and of several minimisers returns the one of
    least norm. By default it solves the normal equations, checks their accuracy, and falls back on
    the SVD of a QR factor. Large sparse problems go to conjugate gradients. Unlike in scikit-learn,
    the rank is judged on scaled columns, so a feature in small units is not dropped.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept. Otherwise the fit passes through the origin.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    tol : float or None, default=None
        Singular values of the scaled columns below this fraction of the largest count as zero, and
        None means machine precision. An iterative solver instead stops when the gradient has fallen
        to this fraction of its first norm, and None means 1e-10.
    n_jobs : int or None, default=None
        The maximum number of threads for `fit`. None and -1 use every available core, and -2 all
        but one. In scikit-learn, None means one. The result does not depend on it.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. The intercept stays free. Unlike
        in scikit-learn, this works on sparse X too.
    solver : {"auto", "normal", "qr", "gd"}, default="auto"
        The method. scikit-learn has no such parameter.

        - "auto" takes the fastest method that passes its check of accuracy.
        - "normal" solves the normal equations with no refinement. If that would leave fewer than
          six digits, it warns and uses QR.
        - "qr" takes the SVD of a QR factor, and refines the solution in doubled precision.
        - "gd" is batch gradient descent, and records `loss_curve_`.
    learning_rate : float or None, default=None
        For "gd" only, the step size on the gradient of half the mean squared error, with
        standardised features. None chooses a rate that cannot diverge.
    max_iter : int or None, default=None
        The maximum number of steps of an iterative solver. None means 10,000.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients. For float32 X they are float32, unless that would change the fitted
        values, as it does when X has a large offset. They are then float64.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target. It is 0.0 without `fit_intercept`.
    rank_ : int
        The rank of X, centred if there is an intercept. It is absent with `positive`, and after an
        iterative solver.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of that matrix, largest first. It is present when `rank_` is.
    loss_curve_ : list of float
        Half the mean squared error after each step. It is present only with "gd".
    n_iter_ : int
        The steps of an iterative solver, or else 1 plus the passes of refinement.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    Ridge : Least squares with an L2 penalty.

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
        # This is present only if the singular values are left to be computed at first use.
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

    def _core_params(self, n_targets: int) -> LeastSquaresParams:
        return {
            "alphas": [0.0],
            "fit_intercept": self.fit_intercept,
            "positive": self.positive,
            "solver": self.solver,
            "learning_rate": self.learning_rate,
            "rank_tol": self.tol or 0.0,
            "tol": 1e-10 if self.tol is None else self.tol,
            "max_iter": self.max_iter or _DEFAULT_MAX_ITER,
        }

    def _adopt_diagnostics(self, fitted: LeastSquaresModel) -> None:
        self.n_iter_ = fitted["n_iter"]
        curve = fitted["loss_curve"] if self.solver == "gd" else None
        self._set_present(
            rank_=fitted["rank"], singular_=fitted["singular_values"], loss_curve_=curve
        )
        is_deferred = fitted["rank"] is not None and fitted["singular_values"] is None
        self._set_present(_is_centred=bool(self.fit_intercept) if is_deferred else None)

    @cached_property
    def singular_(self) -> Array:
        """The singular values of the training X, centred if there is an intercept.

        With more than 16 features they are computed at first use, as they take longer than the fit.

        Returns
        -------
        values : ndarray of shape (min(n_samples, n_features),)
            The singular values, largest first.
        """
        if "_is_centred" not in vars(self) or self._statistics is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute 'singular_'")
        return _core.linear.singular_values(self._statistics, self._is_centred, runner())


class Ridge(_LeastSquares):
    """Least squares with an L2 penalty on the coefficients.

    It minimises ``|y - X @ w - b|**2 + alpha * |w|**2`` for each target. The method is chosen from
    the data: the normal equations, their dual form for wide data, or an SVD if those are not
    accurate. Large sparse problems go to conjugate gradients. Unlike scikit-learn's class, it has
    an exact `partial_fit`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty, at least 0, for all targets or for each one.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised. Otherwise the fit passes through the
        origin.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    max_iter : int or None, default=None
        The maximum number of steps on sparse data too large to solve directly. None means 10,000.
    tol : float, default=1e-4
        On such data, the solver stops when the scaled gradient has fallen to ``tol**2`` of its
        first norm, and the coefficients are within `tol` of the optimum, relative to their norm.
        It has no effect on a direct solution.
    solver : str, default="auto"
        Has no effect on the fit. "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga" and
        "lbfgs" are accepted, and all give the same answer.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. The intercept stays free. Unlike
        in scikit-learn, this works on sparse X too.
    random_state : int, RandomState or None, default=None
        Has no effect, because nothing in the fit is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients. For float32 X they are float32, unless that would change the fitted
        values, as it does when X has a large offset. They are then float64.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target. It is 0.0 without `fit_intercept`.
    n_iter_ : ndarray of shape (n_targets,)
        The largest number of steps or passes that any target took, repeated for each target.
    solver_ : str
        The value of `solver` at the time of the fit, and not the method that ran.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    LinearRegression : Least squares with no penalty.
    RidgeCV : The same model, with the penalty chosen by cross-validation.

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

    def _core_params(self, n_targets: int) -> LeastSquaresParams:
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
            "max_iter": self.max_iter or _DEFAULT_MAX_ITER,
        }

    def _adopt_diagnostics(self, fitted: LeastSquaresModel) -> None:
        self.n_iter_ = np.full(len(fitted["coef"]), fitted["n_iter"], dtype=np.int32)
        self.solver_ = self.solver
        if len(fitted["coef"]) == 1:
            # As in scikit-learn, a y of one column counts as a vector.
            self.coef_ = self.coef_.ravel()
