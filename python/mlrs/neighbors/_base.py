"""What the neighbour estimators share: the index, and the two kinds of query."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils import Tags

from mlrs import _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.state import (
    Declaration,
    Derived,
    Field,
    Sizes,
)
from mlrs._input import Table
from mlrs._tools import distance
from mlrs.neighbors._search import SAVED_SEARCH, Search, ragged

if TYPE_CHECKING:
    from mlrs._core.neighbors import RadiusGraph

# Two metrics that agree on this many neighbours of this many rows are taken to be the same.
_N_COMPARED = 8


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f"Unsupported mode {mode!r}: it must be 'connectivity' or 'distance'.")


def _check_same_metric(search: Search, tree: Any) -> None:
    """Raises unless one of scikit-learn's trees, which does not tell its metric, measures alike."""
    queries = search.rows[:_N_COMPARED]
    ours = search.nearest(queries, len(queries))["distances"]
    if not np.allclose(ours, tree.query(queries, len(queries))[0], rtol=1e-5, atol=0):
        raise ValueError("The tree passed as X has another metric. Give the estimator the same.")


class NeighborModel(MultiOutputMixin, Estimator):
    """An estimator that keeps its training rows, and finds the nearest of them."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "algorithm": rules.one_of("auto", "kd_tree", "ball_tree", "brute"),
        "leaf_size": rules.integer(1),
        "metric": distance.METRIC | rules.one_of("pyfunc"),
        "p": distance.ORDER | rules.NONE,
        "metric_params": rules.instance(dict, "a dict") | rules.NONE,
        "n_jobs": rules.N_JOBS,
    }
    _saved: ClassVar[Declaration] = (
        SAVED_SEARCH,
        Field("effective_metric"),
        Field("effective_metric_params"),
        Derived("n_samples_fit_", lambda model: model._search.rows.shape[0]),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _as_csr(self, graph: RadiusGraph, mode: str) -> Table:
        """A sparse matrix, which takes over the arrays of `graph`."""
        if mode == "connectivity":
            graph["distances"].fill(1)
        parts = graph["distances"], graph["indices"], graph["indptr"]
        return _input.csr(parts, (len(graph["indptr"]) - 1, self.n_samples_fit_))

    def _index(self, X: Table) -> None:
        """Prepares to search the training rows, or those of a fitted tree or estimator."""
        if isinstance(fitted := getattr(X, "_search", None), Search):
            # A search never changes, so it can be shared.
            self._check_rows(fitted.rows, reset=True)
            self._search = fitted
        elif hasattr(X, "query_radius"):
            self._search = self._new_search(np.asarray(X.data))
            _check_same_metric(self._search, X)
        elif isinstance(X, BaseEstimator):
            raise TypeError(
                "X is an estimator, but not a fitted neighbour estimator of mlrs. Fit it, convert "
                "it with mlrs.from_sklearn, or pass its samples."
            )
        else:
            self._search = self._new_search(X)

        self.n_samples_fit_ = self._search.rows.shape[0]
        self.effective_metric_ = self._search.metric
        self.effective_metric_params_ = dict(self._search.params)
        spec = self._search.metric_spec
        if self._search.metric == "minkowski" and spec is not None:
            # As in scikit-learn, a special case of the Minkowski metric goes by its own name.
            self.effective_metric_ = spec["name"]
            is_general = spec["name"] == "minkowski"
            self.effective_metric_params_ = (
                {"p": spec["p"], "w": spec["weights"]} if is_general else {}
            )

    def _new_search(self, X: Table) -> Search:
        X = self._check_rows(X, reset=True)
        if self.metric == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        params = dict(self.metric_params or {})
        if self.metric in ("minkowski", "p") and self.p is not None:
            if "p" in params:
                warn(
                    "Parameter p is found in metric_params. "
                    "The corresponding parameter from __init__ is ignored.",
                    SyntaxWarning,
                )
            params.setdefault("p", self.p)
        return Search(X, self.metric, params, self.algorithm, self.n_jobs)

    def _check_rows(self, X: Table, *, reset: bool) -> Table:
        if self.metric == "precomputed" and getattr(X, "format", "") in ("bsr", "dia", "dok"):
            raise TypeError(
                f"Sparse matrix in {X.format!r} format is not supported "
                "due to its handling of explicit zeros"
            )
        return _table.samples(self, X, reset=reset)

    def _queries(self, X: Table) -> Table:
        self._check_fitted("n_samples_fit_")
        is_checked = X is None or X is self._search.rows
        return X if is_checked else self._check_rows(X, reset=False)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        sizes["n_samples"] = self.n_samples_fit_
        sizes.bind("index", self._search.rows.shape, "n_samples n_features")

    def _check_prediction(self) -> None:
        """Building the index has checked the rows, and `n_neighbors` may well exceed them."""


class KNeighborsModel(NeighborModel):
    """A model that can be asked for the k nearest training rows."""

    _rules: ClassVar = NeighborModel._rules | {"n_neighbors": rules.integer(1) | rules.NONE}

    def kneighbors(
        self, X: Table = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training samples to each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None, default=None
            The queries, or with a precomputed metric their distances to the training samples. With
            None, each training sample is a query, and is not its own neighbour.
        n_neighbors : int or None, default=None
            The number of neighbours of each query. None uses the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return ``(distances, indices)``, or only the indices.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances in increasing order, as float64. Returned only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            The indices of those neighbours in the training X. Of equally distant ones, the lower
            index comes first.

        Raises
        ------
        ValueError
            If there are fewer training samples than the neighbours asked for.
        """
        queries = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        rules.integer(1).check("n_neighbors", k, "kneighbors")
        found = self._search.nearest(queries, k, self.n_jobs)
        return (found["distances"], found["indices"]) if return_distance else found["indices"]

    def kneighbors_graph(
        self, X: Table = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Table:
        """Build the sparse graph that links each query to its nearest training samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None, default=None
            The queries, or with a precomputed metric their distances to the training samples. With
            None, each training sample is a query, and is not its own neighbour.
        n_neighbors : int or None, default=None
            The number of neighbours of each query. None uses the estimator's `n_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entry for a neighbour is 1, or its distance.

        Returns
        -------
        graph : sparse matrix of shape (n_queries, n_samples_fit)
            A CSR matrix with an entry for each neighbour of each query, nearest first.
        """
        _check_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        indptr = np.arange(0, indices.size + 1, indices.shape[1])
        graph: RadiusGraph = {
            "distances": distances.ravel(),
            "indices": indices.ravel(),
            "indptr": indptr,
        }
        return self._as_csr(graph, mode)


class RadiusNeighborsModel(NeighborModel):
    """A model that can be asked for the training rows within a radius."""

    _rules: ClassVar = NeighborModel._rules | {"radius": rules.real(0, ends="[]") | rules.NONE}

    def radius_neighbors(
        self,
        X: Table = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find all the training samples within a radius of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None, default=None
            The queries, or with a precomputed metric their distances to the training samples. With
            None, each training sample is a query, and is not its own neighbour.
        radius : float, array-like of shape (n_queries,) or None, default=None
            The greatest distance of a neighbour, inclusive, for all queries or for each. None uses
            the estimator's `radius`.
        return_distance : bool, default=True
            Whether to return ``(distances, indices)``, or only the indices.
        sort_results : bool, default=False
            Has no effect, because neighbours are always ordered by distance, and then by index.

        Returns
        -------
        distances : ndarray of shape (n_queries,)
            An object array with the array of distances for each query. Returned only with
            `return_distance`.
        indices : ndarray of shape (n_queries,)
            An object array with the array of indices into the training X for each query.
        """
        graph = self._within(X, radius)
        indices = ragged(graph["indices"], graph["indptr"])
        return (
            (ragged(graph["distances"], graph["indptr"]), indices) if return_distance else indices
        )

    def radius_neighbors_graph(
        self,
        X: Table = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Table:
        """Build the sparse graph that links each query to the training samples within a radius.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None, default=None
            The queries, or with a precomputed metric their distances to the training samples. With
            None, each training sample is a query, and is not its own neighbour.
        radius : float, array-like of shape (n_queries,) or None, default=None
            The greatest distance of a neighbour, inclusive, for all queries or for each. None uses
            the estimator's `radius`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entry for a neighbour is 1, or its distance.
        sort_results : bool, default=False
            Has no effect, because neighbours are always ordered by distance, and then by index.

        Returns
        -------
        graph : sparse matrix of shape (n_queries, n_samples_fit)
            A CSR matrix with an entry for each neighbour of each query, nearest first.
        """
        _check_mode(mode)
        return self._as_csr(self._within(X, radius, is_narrow=True), mode)

    def _within(self, X: Table, radius: Any, *, is_narrow: bool = False) -> RadiusGraph:
        queries = self._queries(X)
        radius = self.radius if radius is None else radius
        return self._search.within(queries, radius, self.n_jobs, is_narrow=is_narrow)
