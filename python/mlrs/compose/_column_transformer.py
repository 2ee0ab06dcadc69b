"""Different transformers on different columns, with their outputs side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.parallel import Parallel, delayed

from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Field, ModelCodec, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner, thread_limit
from mlrs._table import names, verbatim
from mlrs._table.verbatim import Cells
from mlrs._tools.columnwise import Columns, Selection, input_names
from mlrs.compose import _parts, _selectors, _stacking
from mlrs.compose._composite import Composite, Part, is_transformer
from mlrs.compose._parts import Fit, Passthrough, is_named


def _encode_parts(parts: list[Part], model: ColumnTransformer) -> list[list[Any]]:
    return [[n, "passthrough" if type(p) is Passthrough else p, key] for n, p, key in parts]


def _decode_parts(parts: list[list[Any]], model: ColumnTransformer) -> list[Part]:
    return [(name, model._made_callable(name, part), key) for name, part, key in parts]


class ColumnTransformer(Composite):
    """Apply a transformer to each of some sets of columns, and put the outputs side by side.

    A part may be any transformer. Where it is an imputer, a scaler or an encoder of mlrs, or a
    `Pipeline` of those, it is computed straight into its place in the result.

    Parameters
    ----------
    transformers : list of tuple
        A ``(name, transformer, columns)`` for each part. The transformer may be "drop" or
        "passthrough". The columns are a list or a slice of indices or of names, a mask, or a
        callable that is given X in the fit and returns one of those. A single index or name gives
        the transformer a vector, as a text vectoriser needs.
    remainder : str or estimator, default="drop"
        What is done with the columns that no part selects: "drop", "passthrough" or a transformer.
        Their output comes last.
    sparse_threshold : float, default=0.3
        If some part gives a sparse matrix, the result is sparse if its density in the fit is below
        this.
    n_jobs : int, default=None
        The most threads for mlrs's steps, and the number of other parts that joblib runs at once.
        None is all cores for the first, and one at a time for the second.
    transformer_weights : dict, default=None
        A factor for the output of each part that it names.
    verbose : bool, default=False
        Whether to print the time that each part took to fit.
    verbose_feature_names_out : bool, str or callable, default=True
        True names an output column "part__column", and False "column". A string is a format with
        the fields ``transformer_name`` and ``feature_name``, and a callable is given those two.

    Attributes
    ----------
    transformers_ : list of tuple
        A ``(name, transformer, columns)`` for each fitted part, and last for any remainder. A part
        that selects no column is not fitted.
    named_transformers_ : Bunch
        The fitted transformers by their names.
    sparse_output_ : bool
        Whether the result is sparse.
    output_indices_ : dict
        For each name, the slice of the result's columns that the part gives.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names that are all strings.

    Examples
    --------
    >>> from mlrs.compose import ColumnTransformer
    >>> from mlrs.impute import SimpleImputer
    >>> columns = ColumnTransformer([("fill", SimpleImputer(), ["age"])], remainder="passthrough")
    >>> columns.fit_transform({"visits": [3, 1, 2], "age": [20, None, 40]})
    array([[20.,  3.],
           [30.,  1.],
           [40.,  2.]])
    >>> columns.get_feature_names_out().tolist()
    ['fill__age', 'remainder__visits']
    """

    transformers_: list[Part]
    _input_indices: dict[str, list[int]]

    _rules: ClassVar = {
        "transformers": rules.instance((list, tuple), "a list"),
        "remainder": rules.Rule(is_transformer, "'drop', 'passthrough' or a transformer"),
        "sparse_threshold": rules.real(0, 1, "[]"),
        "n_jobs": rules.N_JOBS,
        "transformer_weights": rules.instance(dict, "a dict") | rules.NONE,
        "verbose": rules.VERBOSE,
        "verbose_feature_names_out": rules.BOOL | rules.instance(str, "a str") | rules.CALLABLE,
    }
    _saved = (
        Field("transformers", codec=ModelCodec(_encode_parts, _decode_parts)),
        Field("sparse_output"),
        Field("output_indices"),
        Field("input_indices", source="_input_indices"),
        # The library in whose frames a part that is called is given the columns of dicts.
        Field("frame_library", source="_frame_library"),
        # After a fit on pandas, for each part that is called or passed through, the positions of
        # the columns that held None. In the others, the None of a dict stands for pandas' NaN.
        Field("none_positions", source="_none_positions"),
        # The columns of the frame that each part gave, for parts that cannot name them.
        Field("frame_columns", source="_frame_columns"),
    )

    def __init__(
        self,
        transformers: Sequence[Part],
        *,
        remainder: Any = "drop",
        sparse_threshold: float = 0.3,
        n_jobs: int | None = None,
        transformer_weights: dict[str, float] | None = None,
        verbose: bool = False,
        verbose_feature_names_out: bool | str | Callable[[str, str], str] = True,
    ) -> None:
        self._store(locals())

    @property
    def named_transformers_(self) -> Bunch:
        """The fitted transformers by their names.

        Returns
        -------
        transformers : Bunch
            A dict whose keys are attributes too.
        """
        return Bunch(**{name: part for name, part, _ in self.transformers_})

    def __getitem__(self, name: str) -> Any:
        if not hasattr(self, "transformers_"):
            raise TypeError("ColumnTransformer is subscriptable after it is fitted")
        if name not in self.named_transformers_:
            raise KeyError(f"{name!r} is not a valid transformer name")
        return self.named_transformers_[name]

    def fit(self, X: Table, y: Any = None, **params: Any) -> Self:
        """Fit each part to its columns.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a sparse matrix, a data frame, a dict or a list of dicts.
        y : array-like of shape (n_samples,), default=None
            The targets, which are passed to each part.
        **params : dict
            Metadata for the parts that have requested it, if metadata routing is enabled.

        Returns
        -------
        self : ColumnTransformer
            The fitted transformer.
        """
        if type(self) is ColumnTransformer:
            self._fit(X, y, self._routed("fit", params), is_computed=False)
        else:
            # A subclass may have its own `fit_transform`.
            self.fit_transform(X, y, **params)
        return self

    def fit_transform(self, X: Table, y: Any = None, **params: Any) -> Table:
        """Fit each part to its columns, and return their outputs side by side.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a sparse matrix, a data frame, a dict or a list of dicts.
        y : array-like of shape (n_samples,), default=None
            The targets, which are passed to each part.
        **params : dict
            Metadata for the parts that have requested it, if metadata routing is enabled.

        Returns
        -------
        X_new : ndarray or sparse matrix of shape (n_samples, n_features_out)
            The outputs, in the order of the parts. It is CSR if `sparse_output_`.
        """
        return self._fit(X, y, self._routed("fit_transform", params), is_computed=True)

    def transform(self, X: Table, **params: Any) -> Table:
        """Apply each part to its columns, and return their outputs side by side.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            If it has names and the fit had too, then its columns may be in any order, and it needs
            only those that are not dropped.
        **params : dict
            Metadata for the parts that have requested it, if metadata routing is enabled.

        Returns
        -------
        X_new : ndarray or sparse matrix of shape (n_samples, n_features_out)
            The outputs, in the order of the parts. It is CSR if `sparse_output_`.
        """
        self._check_fitted("transformers_")
        routed = self._routed("transform", params)
        expected = names.fitted(self)
        cells = verbatim.open_cells(X, expected)
        default_output = get_config()["transform_output"]
        with self._threads():
            indices = self._locate(cells, expected)
            _, outputs = self._run(cells, indices, {}, routed, default_output)
            return self._stack(outputs, cells, default_output)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. None is `feature_names_in_`, or else "x0", "x1" and
            so on.

        Returns
        -------
        feature_names_out : ndarray of str
            The names that the parts give, in the style of `verbose_feature_names_out`.
        """
        self._check_fitted("transformers_")
        given = input_names(self, input_features)
        found = {}
        for name, part, _ in self._active():
            try:
                found[name] = part.get_feature_names_out(given[self._input_indices[name]])
            except AttributeError as error:
                if name not in self._frame_columns:
                    raise AttributeError(
                        f"Transformer {name} (type {type(part).__name__}) does not provide "
                        "get_feature_names_out."
                    ) from error
                found[name] = self._frame_columns[name]
        return _stacking.names_out(found, self.verbose_feature_names_out)

    @fitting
    def _fit(self, X: Table, y: Any, routed: Any, *, is_computed: bool) -> Table:
        """Fits the parts, and returns the result if it `is_computed`."""
        self._check_parts()
        cells = verbatim.open_cells(X)
        names.record(self, cells.source)
        default_output = get_config()["transform_output"]
        output = _parts.output_of(self, default_output)
        self._frame_library = _selectors.library_of(cells) or (
            None if output == "default" else output
        )
        self._select(np.array(X, dtype=object) if _is_rows(X, cells) else X, cells)
        self._record_none_positions(cells, default_output)
        active = [name for name, _, _ in self._active()]
        fits = {
            name: Fit(y, f"({i} of {len(active)}) Processing {name}" if self.verbose else None)
            for i, name in enumerate(active, 1)
        }
        with self._threads():
            fitted, outputs = self._run(cells, self._input_indices, fits, routed, default_output)
            self.transformers_ = [(n, fitted.get(n, p), key) for n, p, key in self.transformers_]
            self._record_outputs(outputs, output)
            return self._stack(outputs, cells, default_output) if is_computed else None

    def _select(self, X: Table, cells: Cells) -> None:
        """Finds the columns of each part, and sets `transformers_` to parts that await a fit."""
        table = cells.source
        parts = [(n, part, key(X) if callable(key) else key) for n, part, key in self.transformers]
        indices = {name: _selectors.indices_of(key, table) for name, _, key in parts}
        rest = sorted(set(range(table.shape[1])).difference(*indices.values()))
        self._input_indices = indices | {"remainder": rest}
        if rest:
            keys = (key for _, _, key in self.transformers)
            parts.append(("remainder", self.remainder, _selectors.key_like(keys, rest, table)))
        self.transformers_ = []
        for name, part, key in parts:
            is_fitted_later = self._input_indices[name] and not isinstance(part, str)
            own = clone(part) if is_fitted_later else self._made_callable(name, part)
            self.transformers_.append((name, own, key))

    def _record_none_positions(self, cells: Cells, default_output: str) -> None:
        self._none_positions: dict[str, list[int]] = {}
        if _selectors.library_of(cells) != "pandas":
            return
        for name, part, _ in self._active():
            if not _parts.lazy_steps(part, default_output):
                self._none_positions[name] = _selectors.with_none(cells, self._input_indices[name])

    def _made_callable(self, name: str, part: Any) -> Any:
        """A part, with a transformer in place of a "passthrough" that has columns."""
        indices = self._input_indices[name]
        if not (is_named(part, "passthrough") and indices):
            return part
        passthrough = Passthrough(input_names(self, None)[indices])
        config = self.__dict__.get("_sklearn_output_config", {})
        return passthrough.set_output(transform=config.get("transform"))

    def _active(self) -> list[Part]:
        """The parts that give an output."""
        indices = self._input_indices
        return [p for p in self.transformers_ if indices[p[0]] and not isinstance(p[1], str)]

    def _locate(self, cells: Cells, expected: list[str] | None) -> dict[str, list[int]]:
        """The indices of each part's columns in a new table, by name if both have names."""
        table = cells.source
        if expected is not None and table.labels == expected:
            return self._input_indices
        labels = names.of(table)
        if expected is None or labels is None:
            if table.is_unordered or table.shape[1] != self.n_features_in_:
                names.check(self, table, expected)
            return self._input_indices
        index_of = {label: index for index, label in enumerate(labels)}
        needed = {n: [expected[i] for i in self._input_indices[n]] for n, _, _ in self._active()}
        if absent := set().union(*needed.values()) - index_of.keys():
            raise ValueError(f"columns are missing: {absent}")
        return {name: [index_of[label] for label in some] for name, some in needed.items()}

    def _run(
        self,
        cells: Cells,
        indices: dict[str, list[int]],
        fits: dict[str, Fit],
        routed: Any,
        default_output: str,
    ) -> tuple[dict[str, Any], dict[str, Table]]:
        """The parts that were called, which may be copies, and every part's output by its name."""
        outputs: dict[str, Table] = {}
        calls = {}
        library = self._frame_library
        for name, part, key in self._active():
            params = routed.get(name, {})
            is_vector = _selectors.is_scalar(key)
            steps = _parts.lazy_steps(part, default_output)
            none_at = self._none_positions.get(name) if cells.none_is_null else None
            if steps is not None and not is_vector and not any(params.values()):
                columns = Selection(cells, _selectors.as_range(indices[name]))
                start = columns if steps else _parts.passed_through(columns, none_at)
                outputs[name] = _parts.chain(steps, start, fits.get(name))
            else:
                X = _parts.input_of(part, cells, indices[name], is_vector, library, none_at)
                calls[name] = delayed(_parts.call)(part, X, fits.get(name), params)
                # This holds its place in the order.
                outputs[name] = None
        called = {}
        results = Parallel(n_jobs=self.n_jobs)(calls.values()) if calls else ()
        for name, (part, output) in zip(calls, results, strict=True):
            _stacking.check_output(name, output, cells.source.shape[0])
            called[name] = part
            outputs[name] = output
        for name, weight in (self.transformer_weights or {}).items():
            if (output := outputs.get(name)) is not None and weight is not None:
                outputs[name] = weight * (
                    output.output() if isinstance(output, Columns) else output
                )
        return called, outputs

    def _record_outputs(self, outputs: dict[str, Table], library: str) -> None:
        tables = list(outputs.values())
        self.sparse_output_ = _stacking.is_sparse_enough(tables, self.sparse_threshold)
        self.output_indices_ = {}
        start = 0
        for name, output in outputs.items():
            self.output_indices_[name] = slice(start, start + output.shape[1])
            start += output.shape[1]
        for name in self._input_indices:
            self.output_indices_.setdefault(name, slice(0, 0))
        framed = outputs if _stacking.are_frames(tables, library) else {}
        self._frame_columns = {name: list(frame.columns) for name, frame in framed.items()}

    def _stack(self, outputs: dict[str, Table], cells: Cells, default_output: str) -> Table:
        library = _parts.output_of(self, default_output)
        n_rows = cells.source.shape[0]
        return _stacking.stack(list(outputs.values()), n_rows, self.sparse_output_, library)

    def _threads(self) -> AbstractContextManager[None]:
        if self.n_jobs is None:
            return nullcontext()
        return thread_limit(runner(self.n_jobs)["threads"] or 1)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(isinstance(self.sparse_output_, bool), "sparse_output_")
        require(isinstance(self._frame_columns, dict), "frame_columns")
        require(isinstance(self._frame_library, str | None), "frame_library")
        require(isinstance(self._none_positions, dict), "none_positions")
        columns = range(self.n_features_in_)
        for name, part, _ in self.transformers_:
            require(is_transformer(part), "transformers_")
            indices = self._input_indices[name]
            require(all(type(i) is int and i in columns for i in indices), "input_indices")
            positions = self._none_positions.get(name, [])
            require(set(positions) <= set(range(len(indices))), "none_positions")

    def _check_prediction(self) -> None:
        """Tries no row, since each part is checked by itself, and no one row suits them all."""


def _is_rows(X: Table, cells: Cells) -> bool:
    """Whether X is a list of lists, which a callable selector expects as an array."""
    return isinstance(X, list | tuple) and cells.source.labels is None
