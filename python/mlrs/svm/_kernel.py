"""Kernel support vector classification and regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from mlrs import _core
from mlrs._checks import rules
from mlrs._input import Array, CoreTable
from mlrs.svm._machine import COST, KernelChoice
from mlrs.svm._predictors import KernelClassifier, KernelRegressor

if TYPE_CHECKING:
    from mlrs._core.svm import Calibration, SvmModel


class SVC(KernelClassifier):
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

    _rules: ClassVar = KernelClassifier._rules | {"C": COST}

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

    def _solve(
        self,
        x: CoreTable,
        labels: Array,
        weights: Array | None,
        calibration: Calibration | None,
        run: _core.Runner,
    ) -> SvmModel:
        return _core.svm.fit_svc(x, labels, weights, self._core_params(self.C), calibration, run)


class SVR(KernelRegressor):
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

    _rules: ClassVar = KernelRegressor._rules | {"C": COST, "epsilon": rules.NON_NEGATIVE}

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

    def _solve(self, x: CoreTable, y: Array, weights: Array | None, run: _core.Runner) -> SvmModel:
        return _core.svm.fit_svr(x, y, weights, self._core_params(self.C), self.epsilon, run)
