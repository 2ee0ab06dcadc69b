"""What the kernel machines share: the kernel, and the fitted model."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypedDict

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.state import SEQUENCE, Declaration, Derived, Field
from mlrs._input import Array, CoreTable, Table, contiguous
from mlrs._runtime import runner
from mlrs._tools.dual_coef import coef_from_dual

if TYPE_CHECKING:
    from mlrs._core.svm import KernelSpec, SvmModel, SvmModelView, SvmParams

KernelChoice: TypeAlias = str | Callable[[Any, Any], Any]

#: The rules for `C`, which is infinite for a hard margin, and for `nu`.
COST = rules.real(0, ends="(]")
FRACTION = rules.real(0, 1, ends="(]")


class _CallableKernel(TypedDict):
    """A kernel that the user wrote, and the training rows that it is called on."""

    function: Callable[[Any, Any], Any]
    rows: Table


class KernelMachine(Estimator):
    """A model that predicts with a weighted sum of kernels, centred on its support vectors."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "kernel": rules.one_of("linear", "poly", "rbf", "sigmoid", "precomputed") | rules.CALLABLE,
        "degree": rules.integer(0, 2**31 - 1),
        "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
        "coef0": rules.real(),
        "shrinking": rules.BOOL,
        "tol": rules.POSITIVE,
        "cache_size": rules.POSITIVE,
        "verbose": rules.VERBOSE,
        "max_iter": rules.integer(-1),
    }

    #: What the warning suggests when a fit does not converge.
    _advice: ClassVar[str] = (
        "Consider pre-processing your data with StandardScaler or MinMaxScaler."
    )

    #: The kernel of the fit. To the core, a callable one is "precomputed".
    _kernel: KernelSpec
    _callable_kernel: _CallableKernel | None
    #: For a linear kernel, the coefficients that predict. `dual_coef_` has too few digits for it.
    #: A classifier of many small classes has None, if `dual_coef_` has enough.
    _coef: Table | None
    _saved: ClassVar[Declaration] = (
        Field("kernel", source="_kernel"),
        # A model file cannot hold a function, so this is None except in a pickle.
        Field("callable_kernel", source="_callable_kernel"),
        Field("support", "n_support_vectors"),
        Field("support_vectors"),
        Field("n_support", "n_groups"),
        Field("dual_coef", "n_dual_rows n_support_vectors"),
        Field("intercept", "n_pairs"),
        Field("coef", source="_coef"),
        Field("training_shape", source="shape_fit_", codec=SEQUENCE),
        Field("fit_status"),
        Field("n_iter"),
        Derived("_gamma", lambda model: model._kernel["gamma"]),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def coef_(self) -> Table:
        """The coefficients of the features, for the linear kernel only.

        They are stored by the fit and used for prediction, so, unlike in scikit-learn, editing
        `dual_coef_` changes neither them nor the predictions. Only a classifier of many small
        classes may compute them from `dual_coef_` at each use, where that loses no accuracy.

        Returns
        -------
        coef : ndarray or sparse matrix of shape (n_machines, n_features)
            A copy, with a row for each pair of classes, or one row if there are no classes.

        Raises
        ------
        AttributeError
            If the kernel is not linear.
        """
        if self.kernel == "linear":
            self._check_fitted("support_")
        if self.kernel != "linear" or self._kernel["name"] != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        if self._coef is None:
            coef = coef_from_dual(self.dual_coef_, self.n_support_, self.support_vectors_)
        else:
            coef = self._coef.copy()
        if sparse.issparse(coef):
            return coef
        coef.flags.writeable = False
        return coef

    def _sign(self) -> float:
        """The factor between the public coefficients and those that the core fits."""
        return 1.0

    def _training_rows(self, X: Table) -> Table:
        """The table that the core trains on."""
        if callable(self.kernel):
            self._callable_kernel = {"function": self.kernel, "rows": X}
            rows = _kernel_matrix(self._callable_kernel, X)
            self.shape_fit_ = getattr(X, "shape", rows.shape[:1])
            return rows
        self._callable_kernel = None
        rows = self._check_rows(X, self.kernel, reset=True)
        self.shape_fit_ = rows.shape
        return rows

    def _resolve_kernel(self, rows: Table, weights: Array | None) -> None:
        """Sets the kernel as the core takes it, from the training rows and their sample weights."""
        if callable(self.kernel):
            self._kernel = {"name": "precomputed", "gamma": 0.0, "coef0": 0.0, "degree": 0}
            return
        if self.kernel in ("linear", "precomputed"):
            self._gamma = 0.0
        elif self.gamma == "scale":
            self._gamma = _core.svm.scaled_gamma(_input.to_core(rows), weights, runner())
        elif self.gamma == "auto":
            self._gamma = 1 / rows.shape[1]
        else:
            self._gamma = float(self.gamma)
        self._kernel = {
            "name": self.kernel,
            "gamma": self._gamma,
            "coef0": float(self.coef0),
            "degree": int(self.degree),
        }

    def _check_rows(self, X: Table, kernel: str, *, reset: bool) -> Table:
        if kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return _table.samples(self, X, reset=reset)

    def _core_params(self, c: float = 1.0) -> SvmParams:
        return {
            "kernel": self._kernel,
            "c": c,
            "tol": self.tol,
            "shrinking": bool(self.shrinking),
            "cache_bytes": int(min(float(self.cache_size) * 2**20, 2**62)),
            "max_iter": None if self.max_iter == -1 else self.max_iter,
        }

    def _adopt(self, fitted: SvmModel, rows: Table) -> None:
        """Sets the fitted attributes from what the core returned."""
        self.support_ = fitted["support"]
        self.support_vectors_ = _input.from_core(fitted["support_vectors"], rows)
        self.n_support_ = np.array(fitted["n_support"], dtype=np.int32)
        self.dual_coef_ = fitted["dual_coef"] * self._sign()
        if sparse.issparse(rows):
            self.dual_coef_ = type(rows)(self.dual_coef_)
        coef = fitted["coef"]
        self._coef = None if coef is None else _input.from_core(coef, rows)
        if self._coef is not None and self._sign() < 0:
            self._coef *= -1
        self.intercept_ = fitted["intercept"] * self._sign()
        self.fit_status_ = int(not fitted["converged"])
        if not fitted["converged"]:
            warn(
                f"Solver terminated early (max_iter={self.max_iter}). {self._advice} "
                f"It took {fitted['n_iter'].max()} steps."
            )

    def _model_view(self) -> SvmModelView:
        """The fitted attributes as the core takes them, with their public sign."""
        return {
            "kernel": self._kernel,
            "support": contiguous(self.support_, np.int32).view(np.uint32),
            "support_vectors": _input.to_core(self.support_vectors_),
            "n_support": self.n_support_.tolist(),
            "dual_coef": contiguous(self.dual_coef_, np.float64),
            "coef": None if self._coef is None else _input.to_core(self._coef),
            "intercept": contiguous(self.intercept_, np.float64),
        }

    def _queries(self, X: Table) -> CoreTable:
        """The table that the core predicts from."""
        self._check_fitted("support_")
        if self._callable_kernel is not None:
            return _kernel_matrix(self._callable_kernel, X)
        return _input.to_core(self._check_rows(X, self._kernel["name"], reset=False))

    def _decision_values(self, X: Table) -> Array:
        """A column for each machine."""
        queries = self._queries(X)
        return _core.svm.decision_values(self._model_view(), queries, runner())


def _kernel_matrix(kernel: _CallableKernel, X: Table) -> Array:
    """The values of a callable kernel between the rows of X and the training rows."""
    values = contiguous(kernel["function"](X, kernel["rows"]), np.float64)
    shape = (_n_rows(X), _n_rows(kernel["rows"]))
    if values.shape != shape:
        raise ValueError(f"The kernel returned shape {values.shape}, and not {shape}.")
    return values


def _n_rows(X: Table) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
