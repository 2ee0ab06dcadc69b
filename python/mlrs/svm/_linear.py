"""Support vector classification without a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs._tools.linear import LinearClassifier


class LinearSVC(LinearClassifier):
    """Linear support vector classifier.

    Minimises ``penalty(w) + C * sum(loss(1 - y * (w @ x + b)))`` for each class against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" makes `coef_` sparse, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        Has no effect: the solver is chosen from the data, and all reach the same optimum.
    tol : float, default=1e-4
        Newton's method stops when a step would gain less than ``tol**2`` of the objective; the
        dual methods, when no optimality condition is violated by more than `tol`.
    C : float, default=1.0
        The price of a unit of loss. Smaller values regularise more.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        "crammer_singer" fits all classes in one problem, and ignores `penalty` and `loss`.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The intercept is the weight of a constant feature of this value, and is penalised like
        any other. A larger value penalises it less.
    class_weight : dict or "balanced", default=None
        A factor on `C` for each class.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the order in which coordinate descent visits rows or features.
    max_iter : int, default=1000
        The most Newton steps, or passes' worth of visits to rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,), or 0.0 without `fit_intercept`
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The most iterations that any class took.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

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

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse. A row's weight multiplies its `C`."""
        objective = f"{self.penalty} {self.loss}" if self.multi_class == "ovr" else self.multi_class
        if objective == "l1 hinge":
            raise ValueError(
                "Unsupported set of arguments: "
                "The combination of penalty='l1' and loss='hinge' is not supported."
            )
        X = _table.samples(self, X, reset=True)
        self.classes_, codes = _input.encode_labels(_input.targets(self, y, X.shape[0], dtype=None))
        weights = _input.sample_weights(sample_weight, X.shape[0])
        X = _input.with_tame_void_rows(X, weights)
        class_weights = _input.class_weights(self.class_weight, self.classes_, codes, weights)
        settings = {
            "objective": objective,
            "c": self.C,
            "class_weights": class_weights.tolist(),
            "intercept_scaling": self.intercept_scaling if self.fit_intercept else 0.0,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "seed": self._draw_seed(),
        }
        with self._progress() as runner:
            self.coef_, intercept, self.n_iter_, converged = _core.linear_svc_fit(
                _input.to_core(X), codes, weights, settings, runner
            )
        self.intercept_ = intercept if self.fit_intercept else 0.0
        if not converged:
            warn(
                f"LinearSVC failed to converge in {self.n_iter_} iterations: increase the number "
                "of iterations, or scale the data."
            )
        return self
