"""Logistic regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    Declaration,
    Field,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.linear import LinearClassifier, keeps_scores
from mlrs.linear_model import _summary
from mlrs.linear_model._partitioned import LogisticFit
from mlrs.linear_model._summary import Summary

_SOLVERS = (
    *("auto", "gd", "lbfgs", "liblinear", "newton-cg", "newton-cholesky"),
    *("newton-cd", "newton-cd-gram", "sag", "saga"),
)


class LogisticRegression(LinearClassifier):
    """Logistic regression, binary or multinomial.

    Minimises ``-sum(log p(y | x)) + (r * |w|_1 + (1 - r) * |w|**2 / 2) / C``; r is `l1_ratio`.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"} or None, optional
        The older way to give `l1_ratio`, or with None, no penalty.
    C : float, default=1.0
        The inverse strength of the penalty. ``np.inf`` is none.
    alpha : float, default=None
        ``1 / C``. Give one or the other.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which makes `coef_` sparse.
    dual : bool, default=False
        Has no effect.
    tol : float, default=1e-4
        Newton's method stops when a step would gain less than ``tol**2`` of the objective, and "gd"
        when a step is `tol` of the longest.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        With "liblinear", the intercept is the weight of a constant feature of this value.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows.
    random_state : int, RandomState or None, default=None
        Has no effect: nothing is random.
    solver : str, default="auto"
        "auto" and all of scikit-learn's names run Newton's method, for any penalty; "liblinear"
        penalises the intercept too. "gd" is batch gradient descent.
    max_iter : int, default=100
        The most steps.
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Start from the last fit's coefficients, unless they are worse here than none.
    n_jobs : int, default=None
        The most threads. None is all.
    learning_rate : float, default=None
        For "gd": the length of a step against the gradient of the mean loss, on standardised
        columns. None is a rate that cannot diverge.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        In the dtype of X, unless float32 would change the scores, as it does under a large offset.
    intercept_ : ndarray of shape (n_classes,) or (1,)
    classes_ : ndarray of shape (n_classes,)
    loss_curve_ : list of float
        The objective over the total weight, after each step.
    n_iter_ : ndarray of shape (1,)
    solver_ : str
        The `solver` that was asked for.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[2.5], [5]]).round(2)
    array([[0.5 , 0.5 ],
           [0.08, 0.92]])
    """

    _rules: ClassVar = {
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated") | rules.NONE,
        "C": rules.real(0, ends="(]"),
        "alpha": rules.NON_NEGATIVE | rules.NONE,
        "l1_ratio": rules.real(0, 1, "[]") | rules.NONE,
        "dual": rules.BOOL,
        "tol": rules.NON_NEGATIVE,
        "fit_intercept": rules.BOOL,
        "intercept_scaling": rules.POSITIVE,
        "class_weight": rules.CLASS_WEIGHT,
        "random_state": rules.RANDOM_STATE,
        "solver": rules.one_of(*_SOLVERS),
        "max_iter": rules.integer(0),
        "verbose": rules.VERBOSE,
        "warm_start": rules.BOOL,
        "n_jobs": rules.N_JOBS,
        "learning_rate": rules.POSITIVE | rules.NONE,
    }
    _saved: ClassVar[Declaration] = (
        Field("loss_curve"),
        Field("solver"),
    )
    _partitioned_fit = LogisticFit

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        learning_rate: float | None = None,
    ) -> None:
        self._store(locals())

    def _penalties(self) -> tuple[float, float]:
        """The strengths of the L1 and L2 penalties, however they were spelt."""
        if self.alpha is not None and self.C != 1:
            raise ValueError("You must set either 'alpha' or 'C', but not both.")
        if self.penalty is None:
            return 0.0, 0.0
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != ratio:
            ignored = f"penalty={self.penalty} with l1_ratio={self.l1_ratio}"
            warn(f"Inconsistent values: {ignored}, which is ignored.", UserWarning)
        strength = 1 / self.C if self.alpha is None else self.alpha
        return strength * ratio, strength * (1 - ratio)

    def _settings(self) -> dict[str, Any]:
        if self.solver == "liblinear" and len(self.classes_) > 2:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification (n_classes >= "
                "3). Use another solver, or wrap the estimator in a OneVsRestClassifier."
            )
        l1, l2 = self._penalties()
        return {
            "l1": l1,
            "l2": l2,
            "fit_intercept": self.fit_intercept,
            "intercept_scaling": self.intercept_scaling if self.solver == "liblinear" else None,
            "descends": self.solver == "gd",
            "learning_rate": self.learning_rate,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "start": self._weights() if self.warm_start and hasattr(self, "coef_") else None,
        }

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse. A row's weight multiplies its loss."""
        X = _table.samples(self, X, reset=True)
        self.classes_, codes = _input.encode_labels(_input.targets(self, y, X.shape[0], dtype=None))
        weights = _input.sample_weights(sample_weight, X.shape[0])
        weights = _input.with_class_weights(self.class_weight, self.classes_, codes, weights)
        X = _input.with_tame_void_rows(X, weights)
        with self._progress() as run:
            found = _core.logistic_fit(_input.to_core(X), codes, weights, self._settings(), run)
        is_narrow = keeps_scores(X, found["coef"], found["intercept"])
        return self._adopt(found, X.dtype if is_narrow else np.dtype(np.float64))

    def _adopt(self, found: dict[str, Any], dtype: np.dtype[Any]) -> Self:
        self.coef_, self.intercept_ = _input.narrowed(dtype, found["coef"], found["intercept"])
        self.n_iter_ = np.array([found["n_iter"]], dtype=np.int32)
        self.loss_curve_, self.solver_ = found["loss_curve"], self.solver
        if found["separable"]:
            warn(
                "The classes are separable, wholly or in part, so no finite optimum exists: the "
                "coefficients would grow without bound. Use a penalty."
            )
        elif not found["converged"]:
            advice = "increase the number of iterations (max_iter)"
            if found["n_iter"] < self.max_iter:
                advice = "rounding hides the way down, so use a stronger penalty"
            warn(f"LogisticRegression failed to converge in {found['n_iter']} steps: {advice}.")
        return self

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Warns that callbacks are not called, as scikit-learn does for its own Newton solvers."""
        if callbacks:
            warn("Callbacks will be ignored. For progress, set verbose=1.", UserWarning)
        return self

    def _probabilities(self, X: Table, *, logarithms: bool) -> Array:
        scores, dtype = self._scores(X)
        return _core.linear_probabilities(scores, logarithms, runner()).astype(dtype, copy=False)

    def predict_proba(self, X: Table) -> Array:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return self._probabilities(X, logarithms=False)

    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba`, finite even where that rounds to zero."""
        return self._probabilities(X, logarithms=True)

    def summary(
        self, X: Table, y: Any, sample_weight: Any = None, *, confidence: float = 0.95
    ) -> Summary:
        """Standard errors, Wald tests and intervals, given the data that the model was fitted to.

        A row's weight is taken as the number of times that it was seen. It is a `ValueError` if the
        fit has a penalty or class weights, the columns are collinear, or the classes are separable.
        """
        parts = _summary.fitted_parts(self)
        if any(self._penalties()):
            raise _summary.refuse("a penalty biases the coefficients; fit with C=np.inf")
        if self.class_weight is not None:
            raise _summary.refuse("class weights are not counts of rows")
        X = _table.samples(self, X, reset=False)
        codes = _input.known_labels(_input.targets(self, y, X.shape[0], dtype=None), self.classes_)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        found = _core.logistic_summary(
            parts, _input.to_core(X), codes, weights, confidence, runner()
        )
        return _summary.tabulate(self, found, self.classes_[1:].tolist(), "z", confidence)
