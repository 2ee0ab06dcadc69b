"""The multi-layer perceptron for classification."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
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
from mlrs.neural_network._perceptron import Perceptron, is_stochastic, read_targets


class MLPClassifier(ClassifierMixin, Perceptron):
    """A multi-layer perceptron for binary, multiclass or multilabel classification.

    It minimises the cross-entropy by backpropagation, in the dtype of X. The output is a softmax
    for more than two classes, and otherwise logistic. Scale the features first. Unlike in
    scikit-learn, training that diverges raises `ValueError` at once, the validation split is
    stratified for any number of classes, and Ctrl-C leaves the model as it was before the fit.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer. With ``()`` the model is linear.
    activation : {"relu", "logistic", "tanh", "identity"}, default="relu"
        The activation function of the hidden units: ``max(0, x)``, ``1 / (1 + exp(-x))``,
        ``tanh(x)`` or x itself.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The optimiser. "adam" and "sgd" (gradient descent with momentum) take a step for each
        mini-batch. "lbfgs" is a quasi-Newton method that uses all the samples in each step, and
        suits small data.
    alpha : float, default=0.0001
        The strength of the L2 penalty on the weights. The objective of a batch is its summed loss
        plus ``alpha * |W|**2 / 2``, divided by its total sample weight.
    batch_size : int or "auto", default="auto"
        For "adam" and "sgd", the number of samples in a mini-batch, or all of them if there are
        fewer. "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd", the schedule of the learning rate. "constant" keeps `learning_rate_init`.
        "invscaling" divides it in each epoch by ``(t_ + 1) ** power_t``. "adaptive" divides the
        rate by 5 whenever training would stop, until it is down to 1e-6.
    learning_rate_init : float, default=0.001
        For "adam" and "sgd", the learning rate before any schedule.
    power_t : float, default=0.5
        For "sgd", the exponent of the "invscaling" schedule.
    max_iter : int, default=200
        The maximum number of epochs in one call of `fit`, or of steps for "lbfgs".
    shuffle : bool, default=True
        For "adam" and "sgd", whether each epoch visits the samples in a new random order.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the order of the samples, dropout and the validation split. An
        int gives the same result on every run, at any number of threads.
    tol : float, default=1e-4
        The least change in the loss, or with `early_stopping` in the validation score, that counts
        as an improvement. "lbfgs" stops when no entry of the gradient is larger than this.
    verbose : bool, default=False
        Whether to show a progress bar during the fit.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit. Unlike in scikit-learn, "adam" and "sgd" keep
        their state, so ten fits of one epoch equal one fit of ten.
    momentum : float, default=0.9
        For "sgd", the fraction of the velocity that carries over to the next step, from 0 to 1.
    nesterovs_momentum : bool, default=True
        For "sgd", whether to use Nesterov's form of momentum.
    early_stopping : bool, default=False
        For "adam" and "sgd", whether to stop when the validation score (accuracy) stops improving,
        and keep the weights of the best epoch.
    validation_fraction : float, default=0.1
        The fraction of the samples that `early_stopping` holds out, unless `fit` is given `X_val`.
    beta_1 : float, default=0.9
        For "adam", the decay rate of the running mean of the gradient, at least 0 and below 1.
    beta_2 : float, default=0.999
        For "adam", the decay rate of the running mean of the squared gradient, at least 0 and below
        1.
    epsilon : float, default=1e-8
        For "adam", a constant in the denominator of each step, which keeps it from being zero.
    n_iter_no_change : int, default=10
        For "adam" and "sgd", training stops after more than this many epochs in a row with no
        improvement. ``np.inf`` turns the test off.
    max_fun : int, default=15000
        For "lbfgs", the maximum number of evaluations of the objective.
    dropout : float, default=0.0
        The probability that a hidden unit is dropped for a sample in training, below 1. It is an
        error with "lbfgs". scikit-learn has no such parameter.
    init : dict or None, default=None
        Initial weights for the first layers, as lists under "coefs" and "intercepts". The other
        layers start at random. With ``"input_range": (low, high)``, those weights and all the steps
        apply to X scaled from that range to [0, 1], but `coefs_` still takes X as it is.
        scikit-learn has no such parameter.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``. "balanced" gives every
        class the same total weight. It is an error with multilabel y. scikit-learn has no such
        parameter.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted. For multilabel data, the indices of the columns of y.
    coefs_ : list of ndarray of shape (n_inputs, n_units)
        The weights of each layer, from the first hidden layer to the output.
    intercepts_ : list of ndarray of shape (n_units,)
        The biases of each of those layers.
    loss_curve_ : list of float
        The mean objective in each epoch, or the objective after each step of "lbfgs". Warm starts
        and `partial_fit` add to it.
    loss_ : float
        The last value of `loss_curve_`.
    best_loss_ : float or None
        The least value of `loss_curve_`. It is None with `early_stopping`.
    validation_scores_ : list of float or None
        The validation score after each epoch. It is None if there was no validation set.
    best_validation_score_ : float or None
        The highest of those scores, or None.
    n_iter_ : int
        The number of epochs, or of steps for "lbfgs", in the last call.
    t_ : int
        The number of samples that "adam" or "sgd" has seen, summed over the epochs.
    n_layers_ : int
        The number of layers, counting the input and the output.
    n_outputs_ : int
        The number of output units: one for each class or label, but one in all for two classes.
    out_activation_ : str
        The activation function of the output: "softmax" or "logistic".
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    MLPRegressor : The same network, for regression.
    DeepBeliefNetwork : Unsupervised pre-training, whose `to_classifier` gives initial weights.

    References
    ----------
    - Glorot and Bengio (2010). Understanding the difficulty of training deep feedforward neural
      networks.
    - Kingma and Ba (2015). Adam: a method for stochastic optimization.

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
        """Train the network on samples and their classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class of each sample, or for multilabel data a column of 0 and 1 for each label.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's loss.
        X_val : array-like or sparse matrix of shape (n_val, n_features), default=None
            Validation samples, which are scored into `validation_scores_` after each epoch. With
            `early_stopping`, no training samples are then held out. They are an error with "lbfgs".
        y_val : array-like of shape (n_val,) or (n_val, n_outputs), default=None
            The targets of `X_val`, and required with it.
        sample_weight_val : float or array-like of shape (n_val,), default=None
            The weights of `X_val` in the validation score. None gives each a weight of 1.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If training diverges. Lower `learning_rate_init`, or scale the data.

        Warns
        -----
        ConvergenceWarning
            If training reaches `max_iter` before it stops by itself.
        """
        if not self.warm_start:
            self._set_present(classes_=None)
        return self._fit(X, y, sample_weight, X_val, y_val, sample_weight_val)

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train the network for one epoch on these samples.

        The method exists only for "adam" and "sgd". The state of the optimiser carries over from
        one call to the next.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One batch of training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class of each sample, or for multilabel data a column of 0 and 1 for each label.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's loss.
        classes : array-like of shape (n_classes,) or None, default=None
            Every label that any batch will have. It is required in the first call, and optional
            later.

        Returns
        -------
        self : object
            This estimator, updated.

        Raises
        ------
        ValueError
            If `early_stopping` is set, `class_weight` is "balanced", or training diverges.
        """
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all the rows. Pass a dict of weights.")
        _input.declare_classes(self, classes)
        return self._one_epoch(X, y, sample_weight)

    def _targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        y = read_targets(self, y, n_rows, None)
        if y.ndim == 2:
            if self.class_weight is not None or not np.isin(y, (0, 1)).all():
                raise ValueError(
                    "Unknown label type: a y of several columns must hold only 0 and 1, and cannot "
                    "have a class_weight."
                )
            classes = np.arange(y.shape[1])
            codes = _input.contiguous(y, np.uint32)
        elif "classes_" in self.__dict__:
            classes = self.classes_
            codes = _input.known_labels(y, self.classes_)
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
        """Predict the most probable class, or the labels that are more probable than not.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        labels : ndarray of shape (n_samples,) or (n_samples, n_labels)
            A label from `classes_` for each sample, or for multilabel data a 0 or 1 for each label.
        """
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
        softmax = _core.linear.log_probabilities if logarithms else _core.linear.probabilities
        found = softmax(wide, runner())
        found = found[:, 1].reshape(scores.shape) if self._is_multilabel() else found
        return _input.contiguous(found, scores.dtype)

    def predict_proba(self, X: Table) -> Array:
        """Compute the probability of each class or label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`. Each row sums to 1, except for
            multilabel data.
        """
        return self._probabilities(X, logarithms=False)

    def predict_log_proba(self, X: Table) -> Array:
        """Compute the log probability of each class or label.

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
        return self._probabilities(X, logarithms=True)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        n_classes = sizes["n_classes"]
        allowed = {"softmax": [n_classes], "logistic": [n_classes, n_scores(n_classes)]}
        require(self.n_outputs_ in allowed[self.out_activation_], "n_outputs_")
