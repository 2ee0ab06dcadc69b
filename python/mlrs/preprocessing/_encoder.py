"""What the encoders share: learning each column's categories, and looking values up in them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from operator import is_
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import Tags, check_array

from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Cache, Declaration, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._table import casts
from mlrs._tools.columnwise import Coded, Columns, ColumnStep
from mlrs.preprocessing import _categories
from mlrs.preprocessing._categories import UNKNOWN, Categories, Coding

#: The most unknown values that an error lists.
_MAX_LISTED = 20
_INFINITIES = frozenset([np.inf, -np.inf])


def _is_numeric_dtype(value: Any) -> bool:
    try:
        return np.dtype(value).kind in "biufc"
    except (TypeError, ValueError):
        return False


class Encoder(ColumnStep):
    """A transformer that gives each category of each column a code."""

    _rules: ClassVar = {
        "categories": rules.one_of("auto") | rules.instance(list, "a list"),
        "dtype": rules.Rule(_is_numeric_dtype, "a numeric dtype"),
        "min_frequency": rules.integer(1) | rules.real(0, 1) | rules.NONE,
        "max_categories": rules.integer(1) | rules.NONE,
    }
    _saved: ClassVar[Declaration] = (
        Field("categories"),
        Field("infrequent_indices", source="_infrequent_indices"),
        Cache("_cached_codings", list),
    )

    categories: Any
    dtype: DTypeLike
    handle_unknown: str
    min_frequency: float | None
    max_categories: int | None
    categories_: list[Array]
    #: For each feature, the indices of its infrequent categories, or None if it has none. The whole
    #: list is None if the fit did not look for any.
    _infrequent_indices: list[Array | None] | None
    _cached_codings: list[Coding]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.categorical = True
        tags.input_tags.allow_nan = True
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn the categories of each feature.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The training data. Each column holds text, numbers, booleans or times.
        y : None, default=None
            Ignored.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        coded = self._read(X, reset=True).coded()
        n_features = len(coded.values)
        if self.categories != "auto" and len(self.categories) != n_features:
            raise ValueError(
                "Shape mismatch: if categories is an array, it has to be of shape (n_features,). "
                f"There are {len(self.categories)} lists of categories for {n_features} features."
            )
        features = [self._learn(coded, index) for index in range(n_features)]
        self.categories_ = [feature.values for feature in features]
        self._infrequent_indices = [f.infrequent for f in features] if self._groups() else None
        self._cached_codings = []
        self._finish_fit(features)
        return self

    @property
    def infrequent_categories_(self) -> list[Array | None]:
        """The infrequent categories of each feature.

        Returns
        -------
        categories : list of ndarray or None
            None stands for a feature that has none.
        """
        self._check_fitted("categories_")
        if self._infrequent_indices is None:
            raise AttributeError("infrequent_categories_ needs min_frequency or max_categories.")
        pairs = zip(self.categories_, self._infrequent_indices, strict=True)
        return [None if indices is None else values[indices] for values, indices in pairs]

    def _finish_fit(self, features: list[Categories]) -> None:
        """Sets and checks what is particular to the class."""
        raise NotImplementedError

    def _uncoded_index(self, index: int, categories: Categories) -> int | None:
        """Which of the categories of the feature at `index` gets no code."""
        raise NotImplementedError

    def _encode(self, coded: Coded, codings: list[Coding]) -> Columns:
        raise NotImplementedError

    def _counts_to_group(self, counts: Array, categories: Categories) -> Array:
        """The counts of the leading categories, which are those that may be infrequent."""
        return counts

    def _groups(self) -> bool:
        return self.min_frequency is not None or self.max_categories is not None

    def _learn(self, coded: Coded, index: int) -> Categories:
        values = coded.values[index]
        # NumPy's text of variable width is kept as objects, which a model file can hold.
        dtype = np.dtype(object) if coded.dtypes[index].kind == "T" else coded.dtypes[index]
        _refuse_infinity(coded, index)
        is_given = self.categories != "auto"
        if is_given:
            found = Categories(_categories.given(self.categories[index], values, dtype, index))
        else:
            found = Categories(_categories.learn(values, dtype))
        refuses_unknown = is_given and self.handle_unknown == "error"
        if not (refuses_unknown or self._groups()):
            return found

        indices = np.array(Coding(found).look_up(values, dtype, coded.none_is_null))
        is_known = indices != UNKNOWN
        if refuses_unknown and not is_known.all():
            raise self._unknown_error(list(compress(values, ~is_known)), index, "fit")
        if not self._groups():
            return found
        counts = np.bincount(indices[is_known], coded.counts(index)[is_known], len(found.values))
        infrequent = _categories.infrequent(
            self._counts_to_group(counts, found),
            coded.shape[0],
            self.min_frequency,
            self.max_categories,
        )
        return Categories(found.values, infrequent)

    def _codings(self) -> list[Coding]:
        """The coding of each feature. They are made again if the user has replaced categories."""
        self._check_fitted("categories_")
        codings = self._cached_codings
        cached = [coding.categories.values for coding in codings]
        if len(cached) != len(self.categories_) or not all(map(is_, cached, self.categories_)):
            infrequent = self._infrequent_indices or [None] * len(self.categories_)
            features = map(Categories, map(np.asanyarray, self.categories_), infrequent)
            codings[:] = [Coding(f, self._uncoded_index(i, f)) for i, f in enumerate(features)]
        return codings

    def _map(self, columns: Columns) -> Columns:
        codings = self._codings()
        return self._encode(columns.coded(), codings)

    def _look_up(self, coded: Coded, codings: list[Coding]) -> tuple[list[list[Any]], list[int]]:
        """The code of each column's distinct values, and the columns that have unknown ones."""
        tables = []
        with_unknown = []
        for index, (coding, values) in enumerate(zip(codings, coded.values, strict=True)):
            tables.append(codes := coding.look_up(values, coded.dtypes[index], coded.none_is_null))
            if UNKNOWN in codes:
                _refuse_infinity(coded, index)
                if self.handle_unknown == "error":
                    unknown = [v for v, code in zip(values, codes, strict=True) if code == UNKNOWN]
                    raise self._unknown_error(unknown, index, "transform")
                with_unknown.append(index)
        return tables, with_unknown

    def _unknown_error(self, values: list[Any], index: int, method: str) -> ValueError:
        shown = ", ".join(map(repr, values[:_MAX_LISTED])) + ", ..." * (len(values) > _MAX_LISTED)
        message = f"Found unknown categories [{shown}] in column {index} during {method}"
        if (names := getattr(self, "feature_names_in_", None)) is not None:
            message += f". That column is {names[index]!r}."
        return ValueError(message)

    def _read_encoded(self, X: Table, width: int, *, accept_sparse: bool) -> Table:
        """The input of `inverse_transform`."""
        if not (type(X) is np.ndarray and X.ndim == 2 and len(X) and X.dtype == np.float64):
            X = check_array(
                X,
                accept_sparse="csr" if accept_sparse else False,
                dtype=[np.float64, np.float32] if accept_sparse else "numeric",
                ensure_all_finite=False,
                ensure_min_features=0,
            )
        if X.shape[1] != width:
            raise ValueError(
                f"Shape of the passed X data is not correct. Expected {width} columns, got "
                f"{X.shape[1]}."
            )
        return X

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        infrequent = self._infrequent_indices or [None] * self.n_features_in_
        require(len(self.categories_) == len(infrequent) == self.n_features_in_, "categories_")
        for values, indices in zip(self.categories_, infrequent, strict=True):
            require(_is_vector(values), "categories_")
            if indices is not None:
                require(_is_vector(indices) and indices.dtype.kind == "i", "infrequent_indices")
                n_groupable = len(self._counts_to_group(values, Categories(values)))
                require((np.diff([-1, *indices, n_groupable]) > 0).all(), "infrequent_indices")

    def _check_prediction(self) -> None:
        """A row of ones may be unknown, so this only makes the tables that a row would need."""
        for coding in self._codings():
            coding.look_up([], coding.categories.values.dtype, False)


def _refuse_infinity(coded: Coded, index: int) -> None:
    """In a column of floats, an infinity is the trace of an overflow, and no category."""
    values = coded.values[index]
    if coded.dtypes[index].kind == "f" and not _INFINITIES.isdisjoint(values):
        is_infinite = np.array([value in _INFINITIES for value in values])
        raise ValueError(
            "Input X contains infinity or a value too large for its dtype. The first is in row "
            f"{is_infinite[coded.codes[index]].argmax()}, column {index}."
        )


def _is_vector(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > 0


def in_one_dtype(labels: Sequence[Array]) -> list[Array]:
    """The `labels` of each feature, in a dtype that holds those of all."""
    dtype = _common_dtype(labels)
    return [casts.converted(values, dtype) for values in labels]


def _common_dtype(vectors: Sequence[Array]) -> np.dtype[Any]:
    """NumPy's common dtype if that changes no value, and else that of objects."""
    dtypes = {vector.dtype for vector in vectors}
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) > 1 and not kinds <= set("biuf"):
        return np.dtype(object)
    common = np.result_type(*dtypes)
    integers = [
        vector for vector in vectors if vector.dtype.kind in "iu" and vector.dtype != common
    ]
    is_exact = all(vector.astype(common).tolist() == vector.tolist() for vector in integers)
    return common if is_exact else np.dtype(object)
