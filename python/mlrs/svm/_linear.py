"""Support vector classification without a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs._tools.linear import LinearClassifier
from mlrs.svm._convergence import warn_not_converged

if TYPE_CHECKING:
    from mlrs._core.svm import LinearSvcParams


class LinearSVC(LinearClassifier):
    """Linear support vector classification, for many samples or many features.

    For each class against the rest, it minimises
    ``penalty(w) + C * sum(loss(1 - y * (w @ x + b)))``, where y is 1 or -1. The solver is chosen
    from the data: Newton's method, dual coordinate descent, or the method of multipliers. With few
    features it uses the exact Hessian, and then converges on unscaled features too.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        The penalty on the coefficients: half their squared L2 norm, or their L1 norm. "l1" sets
        some coefficients to exactly zero, and needs the squared hinge loss.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The loss of a margin violation v: ``max(0, v)**2`` or ``max(0, v)``.
    dual : bool or "auto", default="auto"
        Has no effect. The solver is chosen from the data, and each reaches the same optimum.
    tol : float, default=1e-4
        Newton's method stops when a step would lower the objective by less than ``tol**2`` of its
        value. The dual methods stop when no optimality condition is violated by more than `tol`.
    C : float, default=1.0
        The weight of the loss against the penalty, above 0. Smaller values regularise more.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        "ovr" fits each class against the rest. "crammer_singer" fits all classes in one problem, on
        which `penalty` and `loss` have no effect.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Otherwise every boundary passes through the origin.
    intercept_scaling : float, default=1
        The intercept is fitted as the coefficient of a constant feature of this value, and is
        penalised like any other. A larger value penalises the intercept less.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``. "balanced" chooses the
        factors that give every class the same total weight. None gives each class a factor of 1.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    random_state : int, RandomState or None, default=None
        Seeds the order in which coordinate descent visits samples or features. An int gives the
        same result on every run, at any number of threads.
    max_iter : int, default=1000
        The maximum number of iterations: Newton steps, plus rounds of coordinate descent.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features) or (1, n_features)
        The coefficients of each class. Two classes share one row, which scores ``classes_[1]``.
    intercept_ : ndarray of shape (n_classes,) or (1,), or float
        The intercept for each row of `coef_`. It is 0.0 without `fit_intercept`.
    n_iter_ : int
        The largest number of iterations that any class took.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    SVC : A machine with a kernel, and with an intercept that is not penalised.
    mlrs.linear_model.LogisticRegression : A linear classifier that gives probabilities.

    Examples
    --------
    >>> from mlrs.svm import LinearSVC
    >>> LinearSVC().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
    ['yes']
    """

    _rules: ClassVar = {
        "penalty": rules.one_of("l1", "l2"),
        "loss": rules.one_of("hinge", "squared_hinge"),
        "dual": rules.one_of("auto") | rules.BOOL,
        "tol": rules.POSITIVE,
        "C": rules.POSITIVE,
        "multi_class": rules.one_of("ovr", "crammer_singer"),
        "fit_intercept": rules.BOOL,
        "intercept_scaling": rules.POSITIVE,
        "class_weight": rules.CLASS_WEIGHT,
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
        "max_iter": rules.integer(0),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self._store(locals())

    def _objective(self) -> Literal["squared_hinge", "hinge", "l1_squared_hinge", "crammer_singer"]:
        """The core's name for the problem that `multi_class`, `penalty` and `loss` pose."""
        if self.multi_class == "crammer_singer":
            return "crammer_singer"
        if self.penalty == "l2":
            return "hinge" if self.loss == "hinge" else "squared_hinge"
        if self.loss == "hinge":
            raise ValueError(
                "Unsupported set of arguments: "
                "The combination of penalty='l1' and loss='hinge' is not supported, whether "
                "dual=True or dual=False."
            )
        return "l1_squared_hinge"

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients to samples and their classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's `C`.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If ``penalty="l1"`` is combined with ``loss="hinge"``.

        Warns
        -----
        ConvergenceWarning
            If the solver stops before it meets `tol`. Scale the features, or raise `max_iter`.
        """
        objective = self._objective()
        X = _table.samples(self, X, reset=True)
        y = _input.targets(self, y, X.shape[0], dtype=None)
        self.classes_, labels = _input.encode_labels(y)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        X = _input.with_unweighted_outliers_zeroed(X, weights)
        class_weights = _input.class_weights(self.class_weight, self.classes_, labels, weights)
        params: LinearSvcParams = {
            "objective": objective,
            "c": self.C,
            "class_weights": class_weights.tolist(),
            "intercept_scaling": self.intercept_scaling if self.fit_intercept else 0.0,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "seed": self._draw_seed(),
        }
        with self._progress() as runner:
            fitted = _core.svm.fit_linear_svc(_input.to_core(X), labels, weights, params, runner)
        self.coef_ = fitted["coef"]
        self.intercept_ = fitted["intercept"] if self.fit_intercept else 0.0
        self.n_iter_ = fitted["n_iter"]
        if not fitted["converged"]:
            warn_not_converged(self)
        return self
