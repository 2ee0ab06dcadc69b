"""Ordinal encoding: a whole number for each category."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import OneToOneFeatureMixin

from mlrs._checks import rules
from mlrs._estimator.state import Cache
from mlrs._input import Array, Table
from mlrs._table.distinct import is_large_integer
from mlrs._tools.columnwise import Coded, Columns, Lookup
from mlrs.preprocessing._categories import (
    NO_CODE,
    UNKNOWN,
    UNKNOWN_LABEL,
    Categories,
    Coding,
    is_nan,
)
from mlrs.preprocessing._encoder import Encoder
from mlrs.preprocessing._ordinal_decoder import OrdinalDecoder, SpecialCode

_CODE = rules.instance((Integral, float), "an int or a float")


class OrdinalEncoder(OneToOneFeatureMixin, Encoder):
    """Encode each categorical feature as one column of codes, which count up from zero.

    Use it where the categories have an order, or before a model that takes codes. Values match
    only if they are equal: ``1`` is ``1.0``, but not ``"1"``. NaN is a missing value, and None is a
    category like any other.

    Parameters
    ----------
    categories : list of array-like or "auto", default="auto"
        The categories of each feature, in the order of their codes. "auto" takes those in the
        training data, in ascending order. The categories of a numeric column must ascend, and any
        NaN must be last.
    dtype : dtype, default=np.float64
        The type of the result. It must hold every code.
    handle_unknown : {"error", "use_encoded_value"}, default="error"
        What `transform` does with a value that is no category: raise `ValueError`, or give it the
        code `unknown_value`.
    unknown_value : int or np.nan or None, default=None
        The code of unknown values, which no frequent category may have. It is needed with
        ``handle_unknown="use_encoded_value"``, and allowed only then.
    encoded_missing_value : int or np.nan, default=np.nan
        The code of NaN, in features that had it in the fit. No frequent category may have it.
    min_frequency : int or float or None, default=None
        A category is infrequent if it is in fewer rows than this count, or this fraction of the
        rows. The infrequent categories of a feature share its last code. NaN is never infrequent.
    max_categories : int or None, default=None
        The most codes for one feature, counting that of its infrequent categories but not those
        of missing and unknown values. The rarest categories are infrequent until that holds.

    Attributes
    ----------
    categories_ : list of ndarray
        The categories of each feature, including the infrequent ones and any NaN.
    infrequent_categories_ : list of ndarray or None
        The infrequent categories of each feature, or None where it has none. Only defined with
        `min_frequency` or `max_categories`.
    n_features_in_ : int
        The number of features in the fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those features. Only defined if they were all strings.

    Examples
    --------
    >>> from mlrs.preprocessing import OrdinalEncoder
    >>> encoder = OrdinalEncoder(categories=[["low", "middle", "high"]])
    >>> encoder.fit_transform([["high"], ["low"]])
    array([[2.],
           [0.]])
    >>> encoder.inverse_transform([[1]]).tolist()
    [['middle']]
    """

    _rules: ClassVar = Encoder._rules | {
        "handle_unknown": rules.one_of("error", "use_encoded_value"),
        "unknown_value": _CODE | rules.NONE,
        "encoded_missing_value": _CODE,
    }
    _saved = (Cache("_cached_decoder", list),)

    unknown_value: Any
    encoded_missing_value: float
    #: At most one decoder, after what it was made from.
    _cached_decoder: list[tuple[Any, OrdinalDecoder]]

    def __init__(
        self,
        *,
        categories: list[Any] | Literal["auto"] = "auto",
        dtype: DTypeLike = np.float64,
        handle_unknown: Literal["error", "use_encoded_value"] = "error",
        unknown_value: float | None = None,
        encoded_missing_value: float = np.nan,
        min_frequency: float | None = None,
        max_categories: int | None = None,
    ) -> None:
        self._store(locals())

    def inverse_transform(self, X: Table) -> Array:
        """Decode rows of codes.

        An unknown value comes back as None, and an infrequent one as ``"infrequent_sklearn"``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Codes. Any fraction is dropped.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            The categories.
        """
        codings = self._codings()
        X = self._read_encoded(X, len(codings), accept_sparse=False)
        return self._decoder(codings).decode(X)

    def _decoder(self, codings: list[Coding]) -> OrdinalDecoder:
        """It is made again if the codings, a label or the special codes have changed."""
        contents = [coding.categories.values.tobytes() for coding in codings]
        special = self.handle_unknown, self.unknown_value, self.encoded_missing_value
        key = (codings.copy(), contents, special)
        cache = self._cached_decoder
        if not cache or cache[0][0] != key:
            labels = [coding.labels() for coding in codings]
            cache[:] = [(key, OrdinalDecoder(labels, list(self._special_codes(codings))))]
        return cache[0][1]

    def _special_codes(self, codings: list[Coding]) -> Iterator[SpecialCode]:
        """Each code that is no category's index, and what it stands for in each feature."""
        if any(coding.uncoded is not None for coding in codings):
            labels = [None if own.uncoded is None else own.uncoded_label() for own in codings]
            yield self.encoded_missing_value, labels
        if self.handle_unknown == "use_encoded_value":
            yield self.unknown_value, [UNKNOWN_LABEL] * len(codings)

    def _encode(self, coded: Coded, codings: list[Coding]) -> Columns:
        tables, with_unknown = self._look_up(coded, codings)
        special = {NO_CODE: self.encoded_missing_value, UNKNOWN: self.unknown_value}
        for index, coding in enumerate(codings):
            if with_unknown or coding.uncoded is not None:
                tables[index] = list(map(special.get, tables[index], tables[index]))
        dtype = np.dtype(self.dtype)
        if dtype.kind in "iu" and any(map(is_large_integer, special.values())):
            # A lookup table holds floats, which would round such a code.
            return Coded(coded.codes, tables, [dtype] * len(tables), coded.shape[0])
        return Lookup(coded.codes, tables, dtype)

    def _check_params(self) -> None:
        super()._check_params()
        if self.handle_unknown == "error":
            if self.unknown_value is not None:
                raise TypeError(
                    "unknown_value should only be set when handle_unknown is 'use_encoded_value', "
                    f"got {self.unknown_value}."
                )
        elif is_nan(self.unknown_value):
            if np.dtype(self.dtype).kind != "f":
                raise ValueError(
                    "When unknown_value is np.nan, the dtype parameter should be a float dtype. "
                    f"Got {self.dtype}."
                )
        elif not isinstance(self.unknown_value, Integral):
            raise TypeError(
                "unknown_value should be an integer or np.nan when handle_unknown is "
                f"'use_encoded_value', got {self.unknown_value}."
            )

    def _uncoded_index(self, index: int, categories: Categories) -> int | None:
        return len(categories.values) - 1 if categories.has_nan else None

    def _counts_to_group(self, counts: Array, categories: Categories) -> Array:
        return counts[:-1] if categories.has_nan else counts

    def _finish_fit(self, features: list[Categories]) -> None:
        """Checks that no code is ambiguous, and that the dtype holds them all."""
        self._cached_decoder = []
        n_frequent = [feature.n_frequent - feature.has_nan for feature in features]
        highest = max(feature.n_groups - feature.has_nan for feature in features) - 1
        # A float that holds two neighbouring whole numbers holds all below them.
        for code in highest, highest - 1:
            self._check_dtype_holds("the code", max(code, 0))
        if self.handle_unknown == "use_encoded_value":
            if 0 <= self.unknown_value < max(n_frequent):
                raise ValueError(
                    f"The used value for unknown_value {self.unknown_value} is one of the values "
                    "already used for encoding the seen categories."
                )
            self._check_dtype_holds("unknown_value", self.unknown_value)
        if with_nan := [index for index, feature in enumerate(features) if feature.has_nan]:
            self._check_missing_code(with_nan, n_frequent)

    def _check_missing_code(self, with_nan: list[int], n_frequent: list[int]) -> None:
        code = self.encoded_missing_value
        if is_nan(code) and np.dtype(self.dtype).kind != "f":
            raise ValueError(
                f"There are missing values in features {with_nan}. For OrdinalEncoder to encode "
                f"missing values with dtype: {self.dtype}, set encoded_missing_value to a non-nan "
                "value, or set dtype to a float"
            )
        if clashes := [index for index in with_nan if 0 <= code < n_frequent[index]]:
            names = getattr(self, "feature_names_in_", None)
            raise ValueError(
                f"encoded_missing_value ({code}) is already used to encode a known category in "
                f"features: {clashes if names is None else names[clashes]}"
            )
        self._check_dtype_holds("encoded_missing_value", code)

    def _check_dtype_holds(self, what: str, code: float) -> None:
        dtype = np.dtype(self.dtype)
        if dtype.kind == "f" and not isinstance(code, Integral):
            return
        with np.errstate(all="ignore"):
            stored = np.array([code]).astype(dtype).item()
        if stored != code:
            raise ValueError(f"The dtype {dtype} cannot hold {what} {code}. Choose a wider one.")
