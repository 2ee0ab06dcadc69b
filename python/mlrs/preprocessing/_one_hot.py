"""One-hot encoding: a column of zeros and ones for each category."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from sklearn import get_config

from mlrs import _core, _input
from mlrs._checks import rules, warn
from mlrs._estimator.state import Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.columnwise import Coded, Columns, Indicators
from mlrs.preprocessing._categories import (
    NO_CODE,
    UNKNOWN,
    UNKNOWN_LABEL,
    Categories,
    Coding,
    as_objects,
    joined,
)
from mlrs.preprocessing._encoder import Encoder, in_one_dtype


class OneHotEncoder(Encoder):
    """Encode each categorical feature as a column of zeros and ones for each of its categories.

    Use it before a linear model, a support vector machine or a network. Values match only if they
    are equal: ``1`` is ``1.0``, but not ``"1"``. NaN and None are categories like any other.

    Parameters
    ----------
    categories : list of array-like or "auto", default="auto"
        The categories of each feature. "auto" takes those in the training data, in ascending
        order. The categories of a numeric column must ascend, and any NaN must be last.
    drop : array-like of shape (n_features,) or {"first", "if_binary"} or None, default=None
        Which category of each feature gets no column, so that the columns are not collinear: the
        first, the first of features that have two, or the one listed. The infrequent categories
        count as one.
    sparse_output : bool, default=True
        Whether the result is a CSR matrix, and not an array.
    dtype : dtype, default=np.float64
        The type of the result.
    handle_unknown : {"error", "ignore", "infrequent_if_exist", "warn"}, default="error"
        What `transform` does with a value that is no category. "error" raises `ValueError`, and
        "ignore" gives zeros. "infrequent_if_exist" counts it as infrequent if the feature has
        infrequent categories, and else gives zeros. "warn" does the same, with a warning.
    min_frequency : int or float or None, default=None
        A category is infrequent if it is in fewer rows than this count, or this fraction of the
        rows. The infrequent categories of a feature share its last column.
    max_categories : int or None, default=None
        The most columns for one feature, counting that of its infrequent categories and any that
        is dropped. The rarest categories are infrequent until that holds.
    feature_name_combiner : callable or "concat", default="concat"
        Makes a column's name from the name of its feature and its category. "concat" joins them
        with an underscore.

    Attributes
    ----------
    categories_ : list of ndarray
        The categories of each feature, including the infrequent and the dropped ones.
    drop_idx_ : ndarray of shape (n_features,) or None
        For each feature, the index in `categories_` of its dropped category, or None if it has
        none. The whole attribute is None if `drop` is.
    infrequent_categories_ : list of ndarray or None
        The infrequent categories of each feature, or None where it has none. Only defined with
        `min_frequency` or `max_categories`.
    n_features_in_ : int
        The number of features in the fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those features. Only defined if they were all strings.

    Examples
    --------
    >>> from mlrs.preprocessing import OneHotEncoder
    >>> encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    >>> encoder = encoder.fit([["tea", 1], ["milk", 2], ["tea", 2]])
    >>> encoder.get_feature_names_out(["drink", "size"]).tolist()
    ['drink_milk', 'drink_tea', 'size_1', 'size_2']
    >>> encoder.transform([["tea", 2], ["juice", 1]])
    array([[0., 1., 0., 1.],
           [0., 0., 1., 0.]])
    """

    _rules: ClassVar = Encoder._rules | {
        "drop": rules.one_of("first", "if_binary") | rules.ARRAY | rules.NONE,
        "sparse_output": rules.BOOL,
        "handle_unknown": rules.one_of("error", "ignore", "infrequent_if_exist", "warn"),
        "feature_name_combiner": rules.one_of("concat") | rules.CALLABLE,
    }
    _saved = (Field("drop_idx"),)

    drop: Any
    sparse_output: bool
    feature_name_combiner: Literal["concat"] | Callable[[str, Any], str]
    drop_idx_: Array | None

    def __init__(
        self,
        *,
        categories: list[Any] | Literal["auto"] = "auto",
        drop: Any = None,
        sparse_output: bool = True,
        dtype: DTypeLike = np.float64,
        handle_unknown: Literal["error", "ignore", "infrequent_if_exist", "warn"] = "error",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        feature_name_combiner: Literal["concat"] | Callable[[str, Any], str] = "concat",
    ) -> None:
        self._store(locals())

    def inverse_transform(self, X: Table) -> Array:
        """Decode one-hot rows.

        A feature's category is that of its column with the greatest value. If its columns add up
        to zero, it is the dropped category, or else None for an unknown one. Infrequent categories
        come back as ``"infrequent_sklearn"``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features_out)
            Encoded rows.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            The categories.
        """
        codings = self._codings()
        widths = [coding.n_codes for coding in codings]
        X = self._read_encoded(X, sum(widths), accept_sparse=True)
        if any(widths):
            hot = _core.preprocessing.hot_columns(_input.to_core(X), widths, runner())
        else:
            hot = np.full((X.shape[0], len(widths)), NO_CODE)
        labels = in_one_dtype(list(map(self._labels_to_decode, codings, hot.T)))
        table = np.empty(hot.shape, labels[0].dtype)
        for column, values, indices in zip(table.T, labels, hot.T, strict=True):
            column[:] = values[indices]
        return table

    def _labels_to_decode(self, coding: Coding, hot: Array) -> Array:
        """What each column of a feature stands for, and last what a row of zeros does."""
        labels = coding.labels()
        if coding.uncoded is not None:
            return joined(labels, coding.uncoded_label())
        is_empty = hot == NO_CODE
        if not is_empty.any():
            return labels
        if self.handle_unknown == "error" or self._groups_unknown(coding):
            raise ValueError(
                f"Samples {np.flatnonzero(is_empty)} can not be inverted when drop=None and "
                f"handle_unknown={self.handle_unknown!r} because they contain all zeros"
            )
        return joined(labels, UNKNOWN_LABEL)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of the result.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The names of the features. They must be `feature_names_in_` if that is defined. The
            default is those names, or else ``x0``, ``x1`` and so on.

        Returns
        -------
        names : ndarray of shape (n_features_out,)
            A name for each column.
        """
        codings = self._codings()
        features = self._input_names(input_features)
        combine = _concat if self.feature_name_combiner == "concat" else self.feature_name_combiner
        names = [
            combine(feature, label)
            for feature, coding in zip(features, codings, strict=True)
            for label in coding.labels()
        ]
        for kind in set(map(type, names)):
            if not issubclass(kind, str):
                raise TypeError(
                    "When `feature_name_combiner` is a callable, it should return a Python string. "
                    f"Got {kind} instead."
                )
        return as_objects(names)

    def _finish_fit(self, features: list[Categories]) -> None:
        if self.drop is None:
            self.drop_idx_ = None
        elif not isinstance(self.drop, str):
            self.drop_idx_ = as_objects(_listed_indices(as_objects(self.drop), features))
        else:
            self.drop_idx_ = as_objects(
                feature.first_index() if self.drop == "first" or feature.n_groups == 2 else None
                for feature in features
            )

    def _uncoded_index(self, index: int, categories: Categories) -> int | None:
        return None if self.drop_idx_ is None else self.drop_idx_[index]

    def _encode(self, coded: Coded, codings: list[Coding]) -> Columns:
        if self.sparse_output:
            self._check_container()
        positions, with_unknown = self._look_up(coded, codings)
        for index in with_unknown:
            coding = codings[index]
            stand_in = coding.infrequent_code if self._groups_unknown(coding) else NO_CODE
            positions[index] = [stand_in if code == UNKNOWN else code for code in positions[index]]
        if with_unknown:
            self._warn_of_unknown(with_unknown)
        widths = [coding.n_codes for coding in codings]
        return Indicators(coded.codes, positions, widths, np.dtype(self.dtype), self.sparse_output)

    def _groups_unknown(self, coding: Coding) -> bool:
        """Whether unknown values count as infrequent in a feature."""
        has_group = coding.categories.infrequent is not None
        return has_group and self.handle_unknown in ("infrequent_if_exist", "warn")

    def _warn_of_unknown(self, indices: list[int]) -> None:
        """With `drop`, the zeros of an unknown value look like a category, which merits a word."""
        if self.handle_unknown == "warn" or self.drop is not None:
            outcome = "all zeros" if self.handle_unknown == "ignore" else "the infrequent category."
            warn(
                f"Found unknown categories in columns {indices} during transform. These unknown "
                f"categories will be encoded as {outcome}",
                UserWarning,
            )

    def _check_container(self) -> None:
        config = self.__dict__.get("_sklearn_output_config", {})
        container = config.get("transform") or get_config()["transform_output"]
        if container != "default":
            raise ValueError(
                f"{container.capitalize()} output does not support sparse data. Set "
                f'sparse_output=False, or call set_output(transform="default") on the encoder.'
            )

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        if self.drop_idx_ is not None:
            require(len(self.drop_idx_) == self.n_features_in_, "drop_idx_")
            for index, categories in zip(self.drop_idx_, self.categories_, strict=True):
                require(index is None or index in range(len(categories)), "drop_idx_")


def _concat(feature: str, category: Any) -> str:
    return f"{feature}_{category!s}"


def _listed_indices(dropped: Array, features: list[Categories]) -> list[int]:
    """The index of the category that the user has listed to be `dropped` from each feature."""
    if len(dropped) != len(features):
        raise ValueError(
            f"`drop` should have length equal to the number of features ({len(features)}), "
            f"got {len(dropped)}"
        )
    indices = list(map(Categories.index_of, features, dropped))
    absent = []
    for column, (feature, index) in enumerate(zip(features, indices, strict=True)):
        if index == UNKNOWN:
            absent.append(f"\nCategory: {dropped[column]}, Feature: {column}")
        elif feature.infrequent is not None and index in feature.infrequent:
            raise ValueError(
                f"Unable to drop category {dropped[column]!r} from feature {column} because it is "
                "infrequent"
            )
    if absent:
        raise ValueError(
            "The following categories were supposed to be dropped, but were not found in the "
            f"training data.{''.join(absent)}"
        )
    return indices
