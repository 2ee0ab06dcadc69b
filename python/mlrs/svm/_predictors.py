"""Fitting and prediction for the kernel classifiers and regressors, whatever dual they pose."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import CLASSES, Declaration, Field
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs.svm._machine import KernelMachine

if TYPE_CHECKING:
    from mlrs._core.svm import Calibration, PlattSigmoid, SvmModel


class KernelClassifier(ClassifierMixin, KernelMachine):
    """A machine for each pair of classes, and a vote among them."""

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

    def _solve(
        self,
        x: CoreTable,
        labels: Array,
        weights: Array | None,
        calibration: Calibration | None,
        run: _core.Runner,
    ) -> SvmModel:
        """Poses this class's dual problems to the core."""
        raise NotImplementedError

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit a machine for each pair of classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples. With a precomputed kernel, their dense, square kernel matrix.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the bound on the sample's dual coefficient.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If the solver stops before it meets `tol`. Scale the features, or raise `max_iter`.
        """
        rows = self._training_rows(X)
        n_rows = rows.shape[0]
        self.classes_, labels = _input.encode_labels(_input.targets(self, y, n_rows, dtype=None))
        weights = _input.sample_weights(sample_weight, n_rows)
        # Gamma and the calibration count each row by its sample weight, without its class weight.
        frequencies = weights
        self.class_weight_ = _input.class_weights(self.class_weight, self.classes_, labels, weights)
        if self.class_weight is not None:
            weights = self.class_weight_[labels] * (1.0 if weights is None else weights)
        if weights is not None and not self.class_weight_.all():
            # A class of weight zero is the exception: its rows have no part in anything.
            frequencies = np.where(weights == 0, 0.0, 1.0 if frequencies is None else frequencies)
        self._resolve_kernel(rows, frequencies)
        calibration: Calibration | None = None
        if self._is_probabilistic():
            calibration = {"seed": self._draw_seed(), "frequencies": frequencies}
        with self._progress() as run:
            fitted = self._solve(_input.to_core(rows), labels, weights, calibration, run)
        self.n_iter_ = fitted["n_iter"].view(np.int64)
        self.probA_ = np.array([sigmoid["a"] for sigmoid in fitted["sigmoids"]])
        self.probB_ = np.array([sigmoid["b"] for sigmoid in fitted["sigmoids"]])
        self._adopt(fitted, rows)
        return self

    def decision_function(self, X: Table) -> Array:
        """Compute the decision values of samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        values : ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, one value for each sample, which is positive for ``classes_[1]``. With
            more, "ovo" gives a column for each pair, positive for the pair's first class. "ovr"
            gives each class's number of votes, plus a term between -1/3 and 1/3 that grows with its
            decision values.
        """
        self._check_fitted("support_")
        if len(self.classes_) == 2:
            return self._decision_values(X)[:, 0]
        if self.decision_function_shape != "ovr":
            return self._decision_values(X)
        queries = self._queries(X)
        return _core.svm.class_scores(self._model_view(), queries, runner())

    def predict(self, X: Table) -> Array:
        """Predict the class that wins the most pairwise votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A label from `classes_` for each sample. A tie goes to the class that comes first,
            unless `break_ties` is set.

        Raises
        ------
        ValueError
            If `break_ties` is set and `decision_function_shape` is "ovo".
        """
        self._check_fitted("support_")
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if len(self.classes_) == 2:
            return self.classes_.take(self._decision_values(X)[:, 0] >= 0)
        if self.break_ties:
            predicted: Array = self.decision_function(X).argmax(axis=1)
            return self.classes_.take(predicted)
        queries = self._queries(X)
        return self.classes_.take(_core.svm.predict_classes(self._model_view(), queries, runner()))

    def _is_probabilistic(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _has_probabilities(self) -> bool:
        if not self._is_probabilistic():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Table) -> Array:
        """Estimate the probability of each class.

        The method exists only with ``probability=True``. Each pair's decision value goes through
        its Platt sigmoid, and the pairs are then coupled. The sigmoids are fitted by
        cross-validation, so the most probable class can differ from that of `predict`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`. Each row sums to 1.

        Raises
        ------
        NotFittedError
            If `probability` was False at the time of the fit.
        """
        self._check_fitted("support_")
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        sigmoids: list[PlattSigmoid] = [
            {"a": a, "b": b} for a, b in zip(self._sign() * self.probA_, self.probB_, strict=True)
        ]
        queries = self._queries(X)
        return _core.svm.probabilities(self._model_view(), queries, sigmoids, runner())

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Table) -> Array:
        """Compute the logarithm of `predict_proba`.

        The method exists only with ``probability=True``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The natural logarithm of each probability, in the order of `classes_`.
        """
        logarithms: Array = np.log(self.predict_proba(X))
        return logarithms

    def _sign(self) -> float:
        return -1.0 if len(self.classes_) == 2 else 1.0


class KernelRegressor(RegressorMixin, KernelMachine):
    """A single machine, whose decision value is the prediction."""

    def _solve(self, x: CoreTable, y: Array, weights: Array | None, run: _core.Runner) -> SvmModel:
        """Poses this class's dual problem to the core."""
        raise NotImplementedError

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit the machine to samples and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples. With a precomputed kernel, their dense, square kernel matrix.
        y : array-like of shape (n_samples,)
            The target values.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the sample's `C`.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If the solver stops before it meets `tol`. Scale the features, or raise `max_iter`.
        """
        rows = self._training_rows(X)
        y = _input.targets(self, y, rows.shape[0], dtype=np.float64)
        weights = _input.sample_weights(sample_weight, len(y))
        self._resolve_kernel(rows, weights)
        with self._progress() as run:
            fitted = self._solve(_input.to_core(rows), y, weights, run)
        self.n_iter_ = int(fitted["n_iter"][0])
        self._adopt(fitted, rows)
        return self

    def predict(self, X: Table) -> Array:
        """Predict the target of each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            The predicted values.
        """
        return self._decision_values(X)[:, 0]
