"""What the kernel classifier and regressor share: the kernel, and the fitted expansion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.state import (
    SEQUENCE,
    Declaration,
    Derived,
    Field,
    record,
)
from mlrs._input import Array, CoreTable, Table, contiguous
from mlrs._runtime import runner

KernelChoice: TypeAlias = str | Callable[[Any, Any], Any]


class KernelMachine(Estimator):
    """A sum of kernels about support vectors."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "C": rules.real(0, ends="(]"),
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

    #: A callable kernel, and the training data that it is called on.
    _callable_on: Any
    #: For a linear kernel, the weights that predict. `dual_coef_` has too few digits to give them.
    _coef: Table | None
    _saved: ClassVar[Declaration] = (
        Field("kernel", source="_kernel", codec=record("name", "gamma", "coef0", "degree")),
        # Only a pickle can hold one.
        Field("callable_kernel", source="_callable_on", codec=record("function", "rows")),
        Field("support", "n_support_vectors"),
        Field("support_vectors"),
        Field("n_support", "n_groups"),
        Field("dual_coef", "n_dual_rows n_support_vectors"),
        Field("intercept", "n_pairs"),
        Field("coef", source="_coef"),
        Field("training_shape", source="shape_fit_", codec=SEQUENCE),
        Field("fit_status"),
        Field("n_iter"),
        Derived("_gamma", lambda model: model._kernel[1]),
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
        `dual_coef_` changes neither them nor the predictions.

        Returns
        -------
        coef : ndarray or sparse matrix of shape (n_machines, n_features)
            A copy, with a row for each pair of classes, or one row for regression.

        Raises
        ------
        AttributeError
            If the kernel is not linear.
        """
        if self.kernel == "linear":
            self._check_fitted("support_")
        if self.kernel != "linear" or self._coef is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._coef.copy()
        if sparse.issparse(coef):
            return coef
        coef.flags.writeable = False
        return coef

    def _sign(self) -> float:
        """The factor between the public coefficients and the core's."""
        return 1.0

    def _training_rows(self, X: Table) -> Table:
        """The table that the core trains on."""
        if callable(self.kernel):
            self._callable_on = self.kernel, X
            rows = self._apply_callable(X)
            self.shape_fit_ = getattr(X, "shape", rows.shape[:1])
            return rows
        self._callable_on = None
        rows = self._check_rows(X, self.kernel, reset=True)
        self.shape_fit_ = rows.shape
        return rows

    def _settle_kernel(self, rows: Table, weights: Array | None) -> None:
        """Sets the kernel as the core takes it, from the training rows and their sample weights."""
        if callable(self.kernel):
            self._kernel = ("precomputed", 0.0, 0.0, 0)
            return
        if self.kernel in ("linear", "precomputed"):
            self._gamma = 0.0
        elif self.gamma == "scale":
            self._gamma = _core.svm.scaled_gamma(_input.to_core(rows), weights, runner())
        else:
            self._gamma = 1 / rows.shape[1] if self.gamma == "auto" else float(self.gamma)
        self._kernel = (self.kernel, self._gamma, float(self.coef0), int(self.degree))

    def _check_rows(self, X: Table, kernel: str, *, reset: bool) -> Table:
        if kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return _table.samples(self, X, reset=reset)

    def _apply_callable(self, X: Table) -> Array:
        kernel, training = self._callable_on
        values = contiguous(kernel(X, training), np.float64)
        shape = tuple(x.shape[0] if hasattr(x, "shape") else len(x) for x in (X, training))
        if values.shape != shape:
            raise ValueError(f"The kernel returned shape {values.shape}, and not {shape}.")
        return values

    def _params(self) -> tuple[Any, ...]:
        cache_bytes = int(min(float(self.cache_size) * 2**20, 2**62))
        max_iter = None if self.max_iter == -1 else self.max_iter
        return self._kernel, self.C, self.tol, bool(self.shrinking), cache_bytes, max_iter

    def _adopt(self, fitted: dict[str, Any], rows: Table) -> None:
        """Sets the fitted attributes from what the core returned."""
        self.support_ = fitted["support"]
        self.support_vectors_ = _input.from_core(fitted["vectors"], rows)
        self.n_support_ = np.array(fitted["n_support"], dtype=np.int32)
        self.dual_coef_ = fitted["dual_coef"] * self._sign()
        if sparse.issparse(rows):
            self.dual_coef_ = type(rows)(self.dual_coef_)
        coef = fitted["coef"]
        self._coef = None if coef is None else _input.from_core(coef, rows) * self._sign()
        self.intercept_ = fitted["intercept"] * self._sign()
        self.fit_status_ = int(not fitted["converged"])
        if not fitted["converged"]:
            warn(
                f"Solver terminated early (max_iter={self.max_iter}), after "
                f"{fitted['n_iter'].max()} steps. Consider pre-processing your data with "
                "StandardScaler or MinMaxScaler."
            )

    def _expansion(self) -> tuple[Any, ...]:
        beta, sign = contiguous(self.dual_coef_, np.float64), self._sign()
        return (
            self._kernel,
            contiguous(self.support_, np.int32).view(np.uint32),
            _input.to_core(self.support_vectors_),
            self.n_support_.tolist(),
            beta if sign > 0 else -beta,
            None if self._coef is None else _input.to_core(self._coef * sign),
            contiguous(self.intercept_, np.float64) * sign,
        )

    def _queries(self, X: Table) -> CoreTable:
        self._check_fitted("support_")
        if self._callable_on is not None:
            return self._apply_callable(X)
        return _input.to_core(self._check_rows(X, self._kernel[0], reset=False))

    def _evaluate(self, X: Table, output: str, sigmoids: Any = ()) -> Array:
        queries = self._queries(X)
        return _core.svm.svm_evaluate(self._expansion(), queries, output, sigmoids, runner())
