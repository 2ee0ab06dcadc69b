"""Logistic regression."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.callbacks import CallbackSupportMixin, Task, fit_task
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.linear import LinearClassifier, rounding_keeps_scores
from mlrs.linear_model import _summary
from mlrs.linear_model._partitioned import LogisticFit
from mlrs.linear_model._steps import fit_in_steps
from mlrs.linear_model._summary import Summary

if TYPE_CHECKING:
    from mlrs._core.linear import LogisticModel, LogisticParams, WarmStart

SCIKIT_LEARN_SOLVERS = (
    "lbfgs",
    "liblinear",
    "newton-cg",
    "newton-cholesky",
    "newton-cd",
    "newton-cd-gram",
    "sag",
    "saga",
)


class _Logistic(CallbackSupportMixin, LinearClassifier):
    """A linear classifier whose scores are log odds."""

    def predict_proba(self, X: Table) -> Array:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`. Each row sums to 1.
        """
        scores, dtype = self._scores(X)
        return _core.linear.probabilities(scores, runner()).astype(dtype, copy=False)

    def predict_log_proba(self, X: Table) -> Array:
        """Compute the log probability of each class.

        It is computed from the scores, so it stays finite where `predict_proba` rounds to zero.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The natural logarithm of each probability, in the order of `classes_`.
        """
        scores, dtype = self._scores(X)
        return _core.linear.log_probabilities(scores, runner()).astype(dtype, copy=False)


class LogisticRegression(_Logistic):
    """Logistic regression, binary or multinomial, with an L2, L1 or elastic net penalty.

    It minimises ``-sum(log p(y | x)) + (r * |w|_1 + (1 - r) * |w|**2 / 2) / C``, where r is
    `l1_ratio`. The probability is the logistic function of one score for two classes, and the
    softmax of a score for each class otherwise.

    The solver is Newton's method, which converges on unscaled features as it does on scaled ones,
    usually in 5 to 15 steps. Unlike in scikit-learn, any solver name goes with any penalty.

    Parameters
    ----------
    penalty : str or None, default="deprecated"
        The older way to choose the penalty. "l2" and "l1" override `l1_ratio`, None removes the
        penalty, and "elasticnet" and the default leave the choice to `l1_ratio`.
    C : float, default=1.0
        The inverse of the strength of the penalty, above 0. ``np.inf`` removes the penalty.
    alpha : float or None, default=None
        The strength of the penalty, ``1 / C``. If it is given, `C` must keep its default.
    l1_ratio : float or None, default=0.0
        The fraction of the penalty that is L1, from 0 to 1. An L1 part sets some coefficients to
        exactly zero. None means 0.
    dual : bool, default=False
        Has no effect, because the primal problem is always the one solved.
    tol : float, default=1e-4
        Newton's method stops when a step would lower the objective by less than ``tol**2`` of its
        value, where scikit-learn tests the raw gradient. The part of `tol` above the default is
        measured against the objective at the start, which ends a weakly penalised fit much sooner.
        "gd" stops when a step has shrunk to `tol` times the longest so far.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised, except with "liblinear".
    intercept_scaling : float, default=1
        For "liblinear" only, the intercept is fitted as the coefficient of a constant feature of
        this value. A larger value penalises the intercept less.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``. "balanced" chooses the
        factors that give every class the same total weight. None gives each class a factor of 1.
    random_state : int, RandomState or None, default=None
        Has no effect, because nothing in the fit is random.
    solver : str, default="auto"
        "auto", "lbfgs", "newton-cg", "newton-cholesky", "newton-cd", "newton-cd-gram", "sag" and
        "saga" all run the same Newton's method. So does "liblinear", but it penalises the intercept
        and takes only two classes. "gd" is batch gradient descent.
    max_iter : int, default=100
        The maximum number of Newton or gradient steps.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    warm_start : bool, default=False
        Whether to start from the coefficients of the last fit. They are discarded if they fit the
        new data worse than an intercept alone.
    n_jobs : int or None, default=None
        The maximum number of threads for `fit`. None and -1 use every available core, and -2 all
        but one. In scikit-learn, None means one. The result does not depend on it.
    learning_rate : float or None, default=None
        For "gd" only, the step size on the gradient of the mean loss, with standardised features.
        None chooses a rate that cannot diverge.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features) or (1, n_features)
        The coefficients of each class. Two classes share one row, which scores ``classes_[1]``.
        They have the dtype of X, unless float32 would change the scores.
    intercept_ : ndarray of shape (n_classes,) or (1,)
        The intercept for each row of `coef_`. It is zero without `fit_intercept`.
    loss_curve_ : list of float
        The objective after each step, divided by the total sample weight.
    n_iter_ : ndarray of shape (1,)
        The number of steps taken.
    solver_ : str
        The value of `solver` at the time of the fit.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    LogisticRegressionCV : The same model, with the penalty chosen by cross-validation.
    mlrs.svm.LinearSVC : A linear classifier with a hinge loss.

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
        "solver": rules.one_of("auto", "gd", *SCIKIT_LEARN_SOLVERS),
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
            if self.C not in (1, np.inf):
                warn("Setting penalty=None will ignore the C and l1_ratio parameters.", UserWarning)
            return 0.0, 0.0
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != ratio:
            warn(
                f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. The "
                "l1_ratio parameter is only used when penalty is 'elasticnet'. Got "
                f"(penalty={self.penalty}).",
                UserWarning,
            )
        strength = 1 / self.C if self.alpha is None else self.alpha
        return strength * ratio, strength * (1 - ratio)

    def _core_params(self) -> LogisticParams:
        """The parameters as the core takes them, once the model has its `classes_`."""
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
            "solver": "gd" if self.solver == "gd" else "newton",
            "learning_rate": self.learning_rate,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "warm_start": self._starting_point(),
        }

    def _starting_point(self) -> WarmStart | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef, intercept = self._coefficients()
        return {"coef": coef, "intercept": intercept}

    @fitting
    def fit(self, /, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the coefficients to samples and their classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's loss.
        **params : dict
            Metadata for callbacks. It needs scikit-learn 1.10, and ``enable_metadata_routing``.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If both `C` and `alpha` are set, fewer than two classes have weight, or `learning_rate`
            makes the loss grow.

        Warns
        -----
        ConvergenceWarning
            If the solver stops before it meets `tol`, or if there is no penalty and the classes are
            separable, so that no finite optimum exists.
        """
        with fit_task(self, X, y, sample_weight, params, max_subtasks=self.max_iter) as task:
            return self._fit(X, y, sample_weight, task)

    def _fit(self, X: Table, y: Any, sample_weight: Any, task: Task | None) -> Self:
        X = _table.samples(self, X, reset=True)
        y = _input.targets(self, y, X.shape[0], dtype=None)
        self.classes_, labels = _input.encode_labels(y)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        weights = _input.with_class_weights(self.class_weight, self.classes_, labels, weights)
        X = _input.with_unweighted_outliers_zeroed(X, weights)
        with self._progress() as run:
            solve = partial(_core.linear.fit_logistic, _input.to_core(X), labels, weights)
            if task is None:
                fitted = solve(self._core_params(), run)
            else:
                fitted = fit_in_steps(lambda step: solve(step, run), self._core_params(), task)
        keeps_dtype = rounding_keeps_scores(X, fitted["coef"], fitted["intercept"])
        return self._adopt(fitted, X.dtype if keeps_dtype else np.dtype(np.float64))

    def _adopt(self, fitted: LogisticModel, dtype: np.dtype[Any]) -> Self:
        """Sets the fitted attributes from what the core returned."""
        self.coef_, self.intercept_ = _input.narrowed(dtype, fitted["coef"], fitted["intercept"])
        self.n_iter_ = np.array([fitted["n_iter"]], dtype=np.int32)
        self.loss_curve_ = fitted["loss_curve"]
        self.solver_ = self.solver
        if fitted["separable"]:
            warn(
                "The classes are separable, wholly or in part, so no finite optimum exists: the "
                "coefficients would grow without bound. Use a penalty."
            )
        elif not fitted["converged"]:
            advice = "Increase the number of iterations (max_iter)"
            if fitted["n_iter"] < self.max_iter:
                advice = "Rounding hides the way down, so use a stronger penalty"
            # Programs filter this warning by the name of the solver that they chose.
            name = self.solver if self.solver in SCIKIT_LEARN_SOLVERS else "LogisticRegression"
            warn(f"{name} failed to converge in {fitted['n_iter']} steps. {advice}.")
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
        """Compute standard errors, Wald tests and confidence intervals for the coefficients.

        The model must have no penalty, so fit it with ``C=np.inf``. With more than two classes,
        each class is measured against the first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples that the model was fitted to.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        sample_weight : float or array-like of shape (n_samples,), default=None
            The weights of the fit. Each is taken as the number of times that its sample occurred.
        confidence : float, default=0.95
            The level of the confidence intervals, between 0 and 1.
        cov_type : {"nonrobust", "HC0"}, default="nonrobust"
            How the standard errors are estimated. "HC0" is the sandwich estimate, which holds even
            if the true log-odds are not linear.

        Returns
        -------
        summary : Summary
            The statistics of each coefficient and of the fit, which print as a table. Its
            `predict_intervals` gives intervals for new samples.

        Raises
        ------
        ValueError
            If the fit has a penalty or class weights, the features are collinear, the classes are
            separable, or the coefficients are not the optimum for this data.
        """
        params = _summary.params(confidence, cov_type)
        coefficients = _summary.fitted_coefficients(self)
        if any(self._penalties()):
            raise _summary.refuse("a penalty biases the coefficients; fit with C=np.inf")
        if self.class_weight is not None:
            raise _summary.refuse("class weights are not counts of rows")
        X = _table.samples(self, X, reset=False)
        y = _input.targets(self, y, X.shape[0], dtype=None)
        labels = _input.known_labels(y, self.classes_)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        columns = _core.linear.logistic_summary(
            coefficients, _input.to_core(X), labels, weights, params, runner()
        )
        return _summary.tabulate(self, columns, self.classes_[1:].tolist(), "z", params)
