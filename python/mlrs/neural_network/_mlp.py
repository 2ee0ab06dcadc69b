"""Multi-layer perceptrons."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metaestimators import available_if

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    CLASSES,
    Declaration,
    Sizes,
    require,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.linear import n_scores
from mlrs.neural_network._perceptron import Perceptron, is_stochastic


def _read(model: Perceptron, y: Any, n_rows: int, dtype: Any) -> Array:
    """y as a vector, unless it has several columns."""
    y = y.toarray() if sparse.issparse(y) else y
    found = _input.targets(model, y, n_rows, dtype=dtype, multi_output=True)
    return column_or_1d(found, warn=True) if found.shape[1:] == (1,) else found


class MLPClassifier(ClassifierMixin, Perceptron):
    """A neural network that minimises the cross-entropy, for two classes, many, or many labels.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(100,)
        The units in each hidden layer. With ``()``, it is logistic regression.
    activation : {"relu", "logistic", "tanh", "identity"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two step on small batches. "lbfgs" uses all rows at once, and suits small data.
    alpha : float, default=0.0001
        A batch's objective has ``alpha * |W|**2 / 2`` added, before it is divided by its weight.
    batch_size : int or "auto", default="auto"
        "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd". "invscaling" divides the rate by ``(rows seen + 1)**power_t``; "adaptive" divides
        it by 5 whenever training would stop.
    learning_rate_init : float, default=0.001
    power_t : float, default=0.5
    max_iter : int, default=200
        The most epochs, or steps of "lbfgs".
    shuffle : bool, default=True
    random_state : int, RandomState or None, default=None
        Seeds the starting weights, the order of the rows, dropout and the rows held out.
    tol : float, default=1e-4
        The least improvement that counts; for "lbfgs", the greatest slope that counts as none.
    verbose : bool, default=False
        Show a progress bar.
    warm_start : bool, default=False
        Go on from the last fit, with its optimiser's state.
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
    early_stopping : bool, default=False
        Stop when the score on validation rows stops improving, and keep the best weights.
    validation_fraction : float, default=0.1
        The share of each class held out for that, unless `fit` is given `X_val`.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999, 1e-8
        Adam's.
    n_iter_no_change : int, default=10
        Training stops after more than so many epochs with no improvement.
    max_fun : int, default=15000
        The most evaluations by "lbfgs".
    dropout : float, default=0.0
        The chance that a hidden unit is left out for a row, in training.
    init : dict, default=None
        Starting ``"coefs"`` and ``"intercepts"`` for the first layers. With ``"input_range": (low,
        high)``, those and all steps are for X brought from that range to [0, 1]; `coefs_` still
        takes X as it is.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows.

    Attributes
    ----------
    coefs_ : list of arrays of shape (n_inputs, n_units)
    intercepts_ : list of arrays of shape (n_units,)
    classes_ : ndarray of shape (n_classes,)
    loss_curve_ : list of float
        The objective in each epoch, or after each step of "lbfgs".
    loss_, best_loss_ : float
        Its last and least values. The second is None with `early_stopping`.
    validation_scores_ : list of float, or None
    best_validation_score_ : float or None
    n_iter_ : int
        The epochs or steps of the last call.
    t_ : int
        The rows seen.
    n_layers_, n_outputs_, n_features_in_ : int
    out_activation_ : str
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.neural_network import MLPClassifier
    >>> X, same = [[0, 0], [0, 1], [1, 0], [1, 1]], [1, 0, 0, 1]
    >>> MLPClassifier((8,), "tanh", solver="lbfgs", random_state=0).fit(X, same).predict(X)
    array([1, 0, 0, 1])
    """

    _rules: ClassVar = {**Perceptron._rules, "class_weight": rules.CLASS_WEIGHT}
    _saved: ClassVar[Declaration] = (CLASSES,)

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        init: Mapping[str, Any] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Table = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit to X, dense or sparse. y is a vector of classes, or has a 0/1 column for each label.

        `X_val`, `y_val` and `sample_weight_val` are scored after each epoch, into
        `validation_scores_`. With `early_stopping`, they take the place of held-out rows.
        """
        if not self.warm_start:
            self._set_present(classes_=None)
        return self._fit(X, y, sample_weight, (X_val, y_val, sample_weight_val))

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on these rows. The first call needs `classes`: every label of any batch."""
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all the rows. Pass a dict of weights.")
        _input.declare_classes(self, classes)
        return self._one_epoch(X, y, sample_weight)

    def _targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        y = _read(self, y, n_rows, None)
        if y.ndim == 2:
            if self.class_weight is not None or not np.isin(y, (0, 1)).all():
                raise ValueError(
                    "Unknown label type: a y of several columns must hold only 0 and 1, and cannot "
                    "have a class_weight."
                )
            classes, codes = np.arange(y.shape[1]), _input.contiguous(y, np.uint32)
        elif "classes_" in self.__dict__:
            classes, codes = self.classes_, _input.known_labels(y, self.classes_)
        else:
            classes, codes = _input.encode_labels(y)
        if reset:
            has_softmax = y.ndim == 1 and len(classes) > 2
            self.classes_: Array = classes
            self.n_outputs_ = len(classes) if has_softmax or y.ndim == 2 else 1
            self.out_activation_ = "softmax" if has_softmax else "logistic"
        elif (y.ndim == 2) != self._is_multilabel():
            raise ValueError("y must be multilabel if, and only if, it was so before.")
        return codes

    def _loss_weights(self, y: Array, weights: Array | None) -> Array | None:
        return _input.with_class_weights(self.class_weight, self.classes_, y, weights)

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def predict(self, X: Table) -> Array:
        """The most probable class; or for each label, whether it is more probable than not."""
        scores = self._outputs(X)
        if self._is_multilabel():
            return (scores > 0).astype(np.int64)
        best = scores[:, 0] > 0 if self.n_outputs_ == 1 else scores.argmax(axis=1)
        return self.classes_.take(best, mode="clip")

    def _probabilities(self, X: Table, *, logarithms: bool) -> Array:
        scores = self._outputs(X)
        wide = scores.astype(np.float64).reshape(
            -1, 1 if self._is_multilabel() else self.n_outputs_
        )
        found = _core.linear_probabilities(wide, logarithms, runner())
        found = found[:, 1].reshape(scores.shape) if self._is_multilabel() else found
        return _input.contiguous(found, scores.dtype)

    def predict_proba(self, X: Table) -> Array:
        """The probability of each class or label, of shape (n_samples, n_classes)."""
        return self._probabilities(X, logarithms=False)

    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba`, finite even where that rounds to zero."""
        return self._probabilities(X, logarithms=True)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        n_classes = sizes["n_classes"]
        allowed = {"softmax": [n_classes], "logistic": [n_classes, n_scores(n_classes)]}
        require(self.n_outputs_ in allowed[self.out_activation_], "n_outputs_")


class MLPRegressor(RegressorMixin, Perceptron):
    """A neural network for one target or several.

    Its other parameters, and its attributes, are as for `MLPClassifier`. It learns best where y is
    of about unit size.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        "poisson" is for counts: the output is the exponential of the last layer.

    Examples
    --------
    >>> from mlrs.neural_network import MLPRegressor
    >>> model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=0, random_state=0)
    >>> model.fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
    array([7.])
    """

    _rules: ClassVar = {**Perceptron._rules, "loss": rules.one_of("squared_error", "poisson")}

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        init: Mapping[str, Any] | None = None,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Table = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit to X, dense or sparse. The validation set is as for `MLPClassifier.fit`."""
        return self._fit(X, y, sample_weight, (X_val, y_val, sample_weight_val))

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows."""
        return self._one_epoch(X, y, sample_weight)

    def _targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        columns = _input.contiguous(_read(self, y, n_rows, np.float64)).reshape(n_rows, -1)
        if reset:
            self.n_outputs_ = columns.shape[1]
            self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        return columns

    def predict(self, X: Table) -> Array:
        """The targets, of shape (n_samples,) or (n_samples, n_targets)."""
        self._check_fitted("coefs_")
        outputs = self._outputs(X, self.out_activation_)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
