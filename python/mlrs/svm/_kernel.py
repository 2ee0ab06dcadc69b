"""Kernel support vector classification and regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import CLASSES, Declaration, Field
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.svm._machine import KernelChoice, KernelMachine

if TYPE_CHECKING:
    from mlrs._core.svm import Calibration, PlattSigmoid


class SVC(ClassifierMixin, KernelMachine):
    """Support vector classification with a kernel.

    A soft-margin machine is fitted for each pair of classes, and the pairs vote. The dual problem
    is solved by sequential minimal optimisation (SMO) with second-order working set selection. The
    time grows with the number of samples times the number of support vectors, so for a linear
    boundary on many samples, prefer `LinearSVC`.

    Unlike in scikit-learn, a large offset in X does not change a linear or RBF machine, and a class
    whose total weight is zero stays in `classes_` but is never predicted.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation, above 0. Smaller values regularise more, and ``np.inf`` asks
        for a hard margin.
    kernel : str or callable, default="rbf"
        The kernel function of two samples a and b:

        - "rbf" is ``exp(-gamma * |a - b|**2)``.
        - "linear" is ``a @ b``.
        - "poly" is ``(gamma * a @ b + coef0) ** degree``.
        - "sigmoid" is ``tanh(gamma * a @ b + coef0)``, for which the problem is not convex.
        - "precomputed" means that X is a dense kernel matrix, with a column for each training
          sample.
        - A callable takes two sets of samples, and returns the kernel matrix between them.
    degree : int, default=3
        The exponent of the "poly" kernel. No other kernel uses it.
    gamma : float or {"scale", "auto"}, default="scale"
        The scale factor in the "rbf", "poly" and "sigmoid" kernels. "auto" is ``1 / n_features``.
        "scale" is ``1 / (n_features * X.var())``, where, unlike in scikit-learn, the variance is
        weighted by `sample_weight`.
    coef0 : float, default=0.0
        The constant that the "poly" and "sigmoid" kernels add to the scaled dot product.
    shrinking : bool, default=True
        Whether the solver may drop from its active set, for a time, the samples whose dual
        coefficients seem settled at a bound. The final check of `tol` covers every sample.
    probability : bool, default=False
        Whether to fit the calibration that `predict_proba` needs: Platt scaling on five stratified
        folds, which makes the fit about five times as long. scikit-learn's default, "deprecated",
        is accepted and means False.
    tol : float, default=1e-3
        The solver stops when no sample violates the optimality (KKT) conditions by more than this.
    cache_size : float, default=200
        The most memory for cached rows of the kernel matrix, in MiB, over all threads.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``. "balanced" chooses the
        factors that give every class the same total weight. None gives each class a factor of 1.
    verbose : bool, default=False
        Whether to show a progress bar during the fit.
    max_iter : int, default=-1
        The maximum number of SMO steps for each pair of classes. -1 means 10**8 plus 1,000 for each
        sample, where scikit-learn has no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` returns a column for each class or for each pair of classes. It
        changes nothing in the fit, or with two classes.
    break_ties : bool, default=False
        Whether `predict` settles a tied vote by the decision values. Otherwise the tie goes to the
        first class. It needs ``decision_function_shape="ovr"``.
    random_state : int, RandomState or None, default=None
        Seeds the folds of `probability`, and nothing else. An int gives the same result on every
        run, at any number of threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_weight_ : ndarray of shape (n_classes,)
        The factor that `class_weight` put on `C` for each class.
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors in the training X, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors, in the dtype of X. It is empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        The signed dual coefficient of each support vector in its machine against each other class.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        The coefficients of the features in each machine, for the linear kernel only. The
        ``n_classes * (n_classes - 1) / 2`` pairs are in the order (0, 1), (0, 2), ..., (1, 2), ...
    intercept_ : ndarray of shape (n_pairs,)
        The intercept of each machine.
    probA_ : ndarray of shape (n_pairs,)
        The slope of each pair's Platt sigmoid. It is empty without `probability`.
    probB_ : ndarray of shape (n_pairs,)
        The intercept of each pair's Platt sigmoid. It is empty without `probability`.
    n_iter_ : ndarray of shape (n_pairs,)
        The number of solver steps for each pair. It is not comparable with libsvm's count.
    fit_status_ : int
        0 if the solver converged, and 1 if it stopped early.
    shape_fit_ : tuple of int
        The shape of the training X.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    LinearSVC : A linear machine that scales to many more samples.
    SVR : The same solver, for regression.

    References
    ----------
    - Wu, Lin and Weng (2004). Probability estimates for multi-class classification by pairwise
      coupling.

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
        """Fit a machine for each pair of classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples. With a precomputed kernel, their dense, square kernel matrix.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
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
            fitted = _core.svm.fit_svc(
                _input.to_core(rows), labels, weights, self._core_params(), calibration, run
            )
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
            return -self._decision_values(X)[:, 0]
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
        if self.break_ties and len(self.classes_) > 2:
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
            {"a": a, "b": b} for a, b in zip(self.probA_, self.probB_, strict=True)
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


class SVR(RegressorMixin, KernelMachine):
    """Support vector regression with a kernel and the epsilon-insensitive loss.

    The prediction is a weighted sum of kernels centred on the support vectors, which are the
    training samples whose residual is at least `epsilon`. The dual problem is solved by sequential
    minimal optimisation (SMO). The time grows with the number of samples times the number of
    support vectors. A large offset in X does not change a linear or RBF machine.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        The kernel function of two samples a and b:

        - "rbf" is ``exp(-gamma * |a - b|**2)``.
        - "linear" is ``a @ b``.
        - "poly" is ``(gamma * a @ b + coef0) ** degree``.
        - "sigmoid" is ``tanh(gamma * a @ b + coef0)``, for which the problem is not convex.
        - "precomputed" means that X is a dense kernel matrix, with a column for each training
          sample.
        - A callable takes two sets of samples, and returns the kernel matrix between them.
    degree : int, default=3
        The exponent of the "poly" kernel. No other kernel uses it.
    gamma : float or {"scale", "auto"}, default="scale"
        The scale factor in the "rbf", "poly" and "sigmoid" kernels. "auto" is ``1 / n_features``.
        "scale" is ``1 / (n_features * X.var())``, where, unlike in scikit-learn, the variance is
        weighted by `sample_weight`.
    coef0 : float, default=0.0
        The constant that the "poly" and "sigmoid" kernels add to the scaled dot product.
    tol : float, default=1e-3
        The solver stops when no sample violates the optimality (KKT) conditions by more than this,
        in the units of y. Unlike in scikit-learn, it shrinks in proportion when the range of y is
        less than 2.
    C : float, default=1.0
        The cost of each unit of error beyond `epsilon`, above 0. Smaller values regularise more. If
        y is tiny, scale `C` down with it, or the fit is slow.
    epsilon : float, default=0.1
        The largest residual that has no loss, in the units of y.
    shrinking : bool, default=True
        Whether the solver may drop from its active set, for a time, the samples whose dual
        coefficients seem settled at a bound. The final check of `tol` covers every sample.
    cache_size : float, default=200
        The most memory for cached rows of the kernel matrix, in MiB, over all threads.
    verbose : bool, default=False
        Whether to show a progress bar during the fit.
    max_iter : int, default=-1
        The maximum number of SMO steps. -1 means 10**8 plus 1,000 for each sample, where
        scikit-learn has no limit.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors in the training X.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors, in the dtype of X. It is empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        The signed dual coefficient of each support vector.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        The coefficients of the features, for the linear kernel only.
    intercept_ : ndarray of shape (1,)
        The constant that is added to every prediction.
    n_iter_ : int
        The number of solver steps. It is not comparable with libsvm's count.
    fit_status_ : int
        0 if the solver converged, and 1 if it stopped early.
    shape_fit_ : tuple of int
        The shape of the training X.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    SVC : The same solver, for classification.

    References
    ----------
    - Drucker, Burges, Kaufman, Smola and Vapnik (1997). Support vector regression machines.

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
            fitted = _core.svm.fit_svr(
                _input.to_core(rows), y, weights, self._core_params(), self.epsilon, run
            )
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
