"""Kernel support vector classification and regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    CLASSES,
    Declaration,
    Field,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.svm._machine import KernelChoice, KernelMachine


class SVC(ClassifierMixin, KernelMachine):
    """Support vector classifier, with a machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error. Smaller values regularise more.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", X is the kernel between its rows and the training rows. A callable
        takes two sets of rows and returns that matrix.
    degree : int, default=3
        The power of the "poly" kernel, ``(gamma * a @ b + coef0) ** degree``.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())``, where a row counts as often as its sample
        weight says, and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        Set aside, for a time, the rows that seem settled.
    probability : bool, default=False
        Also fit `predict_proba`, by Platt scaling on five folds. It can disagree with `predict`.
    tol : float, default=1e-3
        The greatest violation of the optimality conditions, over all rows.
    cache_size : float, default=200
        Megabytes for kernel rows, over all threads.
    class_weight : dict or "balanced", default=None
        A factor on `C` for each class. "balanced" evens out the classes' total sample weights.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most SMO steps for a pair of classes. -1 is 10**8, plus 1,000 for each row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=False
        Settle equal votes by the decision values, and not for the first class.
    random_state : int, RandomState or None, default=None
        Seeds the folds of `probability`.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The training rows that are support vectors, class by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows, in the dtype of X. Empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Each support vector's signed weight against each other class.
    intercept_ : ndarray of shape (n_pairs,)
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features), for the linear kernel
    probA_, probB_ : ndarray of shape (n_pairs,), or empty without `probability`
    classes_, class_weight_ : ndarray of shape (n_classes,)
    n_iter_ : ndarray of shape (n_pairs,)
    fit_status_ : int
        0 if every pair converged, and otherwise 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.svm import SVC
    >>> model = SVC(kernel="linear").fit([[-3], [-1], [1], [3]], ["no", "no", "yes", "yes"])
    >>> model.support_.tolist(), model.predict([[0.5]]).tolist()
    ([1, 2], ['yes'])
    """

    classes_: Array

    _rules: ClassVar = KernelMachine._rules | {
        # "deprecated" is scikit-learn's default, so its get_params() carry over.
        "probability": rules.BOOL | rules.one_of("deprecated"),
        "class_weight": rules.CLASS_WEIGHT,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOL,
        "random_state": rules.RANDOM_STATE,
    }
    _saved: ClassVar[Declaration] = (
        CLASSES,
        Field("n_support", "n_classes"),
        Field("class_weight"),
        Field("platt_slope", source="probA_"),
        Field("platt_intercept", source="probB_"),
    )

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse. A row's weight multiplies its `C`."""
        rows = self._training_rows(X)
        n_rows = rows.shape[0]
        self.classes_, codes = _input.encode_labels(_input.targets(self, y, n_rows, dtype=None))
        weights = frequencies = _input.sample_weights(sample_weight, n_rows)
        self.class_weight_ = _input.class_weights(self.class_weight, self.classes_, codes, weights)
        if self.class_weight is not None:
            weights = self.class_weight_[codes] * (1.0 if weights is None else weights)
        if weights is not None and not self.class_weight_.all():
            # Class weights leave gamma as it is, but a class of no weight has no part in anything.
            frequencies = np.where(weights == 0, 0.0, 1.0 if frequencies is None else frequencies)
        self._settle_kernel(rows, frequencies)
        calibration = (self._draw_seed(), frequencies) if self._is_probabilistic() else None
        with self._progress() as run:
            fitted = _core.svc_fit(
                _input.to_core(rows), codes, weights, self._params(), calibration, run
            )
        self.n_iter_ = fitted["n_iter"].view(np.int64)
        self.probA_, self.probB_ = np.reshape(fitted["sigmoids"], (-1, 2)).T.copy()
        self._adopt(fitted, rows)
        return self

    def decision_function(self, X: Table) -> Array:
        """Decision values: for two classes, one that is positive for the second.

        For more, "ovo" gives a column for each pair, positive for its first class, and "ovr"
        each class's votes plus a term within 1/3 that grows with its decision values.
        """
        self._check_fitted("support_")
        if len(self.classes_) == 2:
            return -self._evaluate(X, "decisions")[:, 0]
        return self._evaluate(X, "scores" if self.decision_function_shape == "ovr" else "decisions")

    def predict(self, X: Table) -> Array:
        """The class that wins most pairs."""
        self._check_fitted("support_")
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.break_ties and len(self.classes_) > 2:
            winners: Array = self.decision_function(X).argmax(axis=1)
            return self.classes_.take(winners)
        queries = self._queries(X)
        return self.classes_.take(_core.svm_predict(self._expansion(), queries, runner()))

    def _is_probabilistic(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _has_probabilities(self) -> bool:
        if not self._is_probabilistic():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Table) -> Array:
        """Probabilities of shape (n_samples, n_classes)."""
        self._check_fitted("support_")
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._evaluate(X, "probabilities", list(zip(self.probA_, self.probB_, strict=True)))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba`."""
        logarithms: Array = np.log(self.predict_proba(X))
        return logarithms

    def _sign(self) -> float:
        return -1.0 if len(self.classes_) == 2 else 1.0


class SVR(RegressorMixin, KernelMachine):
    """Support vector regressor.

    Parameters
    ----------
    kernel, degree, gamma, coef0, shrinking, cache_size, verbose, max_iter
        As for `SVC`.
    tol : float, default=1e-3
        The greatest violation of the optimality conditions, in the units of y. It shrinks in
        proportion where y spans less than 2.
    C : float, default=1.0
        The price of a unit of error beyond `epsilon`. Smaller values regularise more.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.

    Attributes
    ----------
    support_, support_vectors_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As for `SVC`.
    n_support_, intercept_ : ndarray of shape (1,)
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
    coef_ : ndarray or sparse matrix of shape (1, n_features), for the linear kernel
    n_iter_ : int

    Examples
    --------
    >>> from mlrs.svm import SVR
    >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1]], [1, 3]).predict([[2]]).round(3)
    array([5.])
    """

    _rules: ClassVar = KernelMachine._rules | {"epsilon": rules.NON_NEGATIVE}

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse. A row's weight multiplies its `C`."""
        rows = self._training_rows(X)
        y = _input.targets(self, y, rows.shape[0], dtype=np.float64)
        weights = _input.sample_weights(sample_weight, len(y))
        self._settle_kernel(rows, weights)
        with self._progress() as run:
            fitted = _core.svr_fit(
                _input.to_core(rows), y, weights, self._params(), self.epsilon, run
            )
        self.n_iter_ = int(fitted["n_iter"][0])
        self._adopt(fitted, rows)
        return self

    def predict(self, X: Table) -> Array:
        """Predictions of shape (n_samples,)."""
        return self._evaluate(X, "decisions")[:, 0]
