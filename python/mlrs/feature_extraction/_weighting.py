"""TF-IDF weights of a matrix of counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import Field
from mlrs._input import Array, Table
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core import CsrArrays
    from mlrs._core.text import WeightingParams

WEIGHTING_RULES = {
    "norm": rules.one_of("l1", "l2") | rules.NONE,
    "use_idf": rules.BOOL,
    "smooth_idf": rules.BOOL,
    "sublinear_tf": rules.BOOL,
}


def weighting(model: Any, idf: Array | None, dtype: Any) -> WeightingParams:
    """A model's settings as the core takes them, for weights of this `dtype`."""
    return {
        "sublinear": bool(model.sublinear_tf),
        "idf": None if idf is None else _input.contiguous(idf, dtype),
        "norm": model.norm,
    }


def to_sparse(arrays: CsrArrays) -> Table:
    """A matrix from the core, with 32-bit indices where they suffice."""
    indptr = arrays["indptr"].astype(np.int32 if len(arrays["data"]) < 2**31 else np.int64)
    parts = arrays["data"], arrays["indices"].view(np.int32), indptr
    matrix = _input.csr(parts, (len(indptr) - 1, arrays["n_cols"]))
    matrix.has_canonical_format = True
    return matrix


class TfidfTransformer(
    OneToOneFeatureMixin,
    TransformerMixin,
    Estimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Weight counts of terms by how rare each term is.

    A term that is in `df` of `n` training documents has the inverse document frequency
    ``1 + ln(n / df)``. Each count is multiplied by that, and each row is scaled to unit length.

    Parameters
    ----------
    norm : {"l2", "l1", None}, default="l2"
        The length that is made 1 in each row: Euclidean, or the sum of magnitudes.
    use_idf : bool, default=True
        Whether to multiply by the inverse document frequencies.
    smooth_idf : bool, default=True
        Whether to add 1 to `n` and to `df`, so that a term in no document has a finite weight.
    sublinear_tf : bool, default=False
        Whether a count `c` is first replaced by ``1 + ln(c)``.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        The inverse document frequencies. Only with `use_idf`.
    n_features_in_ : int
        The number of terms.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X was a data frame with string names.

    Examples
    --------
    >>> from mlrs.feature_extraction.text import TfidfTransformer
    >>> TfidfTransformer().fit_transform([[1, 1], [2, 0]]).toarray().round(2).tolist()
    [[0.58, 0.81], [1.0, 0.0]]
    """

    _rules: ClassVar = WEIGHTING_RULES
    _saved = (Field("idf", "n_features", optional=True),)

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_prediction(self) -> None:
        """Tries a row of zeros, since a term whose idf is infinite may not occur."""
        empty = _input.csr(([], [], [0, 0]), (1, self.n_features_in_))  # type: ignore[arg-type]
        self._weigh(empty)

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn the inverse document frequencies.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The count of each term in each document.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        X = _table.samples(self, X, reset=True)
        idf = _core.text.fit_idf(_input.to_core(X), bool(self.smooth_idf), runner())
        self._set_present(idf_=idf.astype(X.dtype, copy=False) if self.use_idf else None)
        return self

    def transform(self, X: Table, copy: bool = True) -> Table:
        """Weight counts.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The count of each term in each document.
        copy : bool, default=True
            Has no effect: X is never changed.

        Returns
        -------
        weights : sparse matrix of shape (n_samples, n_features)
            The weights in CSR form: float32 if X is, and otherwise float64.
        """
        if "idf_" in vars(self) and "n_features_in_" not in vars(self):
            # The user has set the frequencies, in place of a fit.
            return self._weigh(_table.table(X))
        self._check_fitted("n_features_in_")
        return self._weigh(_table.samples(self, X, reset=False))

    def _weigh(self, X: Table) -> Table:
        params = weighting(self, vars(self).get("idf_"), X.dtype)
        return to_sparse(_core.text.weigh(_input.to_core(X), params, runner()))
