"""The KD-tree on its own."""

from __future__ import annotations

from typing import Any, ClassVar

from mlrs import _input, _table
from mlrs._checks import rules
from mlrs._estimator.saving import Persistent
from mlrs._estimator.state import (
    Declaration,
    Sizes,
    require,
)
from mlrs._input import Array, Table
from mlrs.neighbors._search import SAVED_SEARCH, Search, ragged


class KDTree(Persistent):
    """A KD-tree for exact nearest-neighbour and radius queries.

    Building it takes O(n log n) time, and in few dimensions a query takes about O(log n). With more
    than 32 features, where a tree does not help, queries use brute force. Unlike scikit-learn's
    class, it has no kernel density estimates or pair counts, and does not expose its nodes.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The samples to search. It is kept without a copy where possible, so do not change it
        afterwards.
    leaf_size : int, default=40
        Has no effect, because the tree chooses its own leaf size.
    metric : str, default="minkowski"
        The distance between two samples: "minkowski" (or "p"), "euclidean" ("l2"), "manhattan"
        ("l1", "cityblock"), "chebyshev" ("infinity"), "seuclidean", "sqeuclidean" or "haversine".
    **kwargs : dict
        The arguments of the metric: the order ``p`` of "minkowski", which is 2 unless given,
        feature weights ``w`` for it and its special cases, or the variances ``V`` for "seuclidean",
        which are otherwise those of X.

    Attributes
    ----------
    data : ndarray of shape (n_samples, n_features)
        The samples, in their original order.
    valid_metrics : list of str
        The names that `metric` may have.

    See Also
    --------
    NearestNeighbors : An estimator that also takes sparse data and more metrics.

    Examples
    --------
    >>> from mlrs.neighbors import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [1, 0]])
    >>> tree.query([[0, 0]], k=3)
    (array([[0., 1., 5.]]), array([[0, 2, 1]]))
    >>> tree.query_radius([[0, 0]], r=1, count_only=True)
    array([2])
    """

    valid_metrics: ClassVar = [
        *("euclidean", "l2", "minkowski", "p", "manhattan", "cityblock", "l1", "chebyshev"),
        *("infinity", "seuclidean", "sqeuclidean", "haversine"),
    ]
    _saved: ClassVar[Declaration] = (SAVED_SEARCH,)

    def __init__(
        self, X: Table, leaf_size: int = 40, metric: str = "minkowski", **kwargs: Any
    ) -> None:
        rules.integer(1).check("leaf_size", leaf_size, "KDTree")
        rules.one_of(*self.valid_metrics).check("metric", metric, "KDTree")
        self._search = Search(_table.table(X, accept_sparse=False), metric, kwargs, "kd_tree")

    @property
    def data(self) -> Array:
        """The samples that the tree searches.

        Returns
        -------
        data : ndarray of shape (n_samples, n_features)
            The samples, in their original order. It is not a copy.
        """
        return _input.contiguous(self._search.rows)

    def query(
        self,
        X: Table,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Find the k nearest samples to each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        k : int, default=1
            The number of neighbours of each query.
        return_distance : bool, default=True
            Whether to return ``(distances, indices)``, or only the indices.
        dualtree : bool, default=False
            Has no effect, because there is only one method of search.
        breadth_first : bool, default=False
            Has no effect, because there is only one method of search.
        sort_results : bool, default=True
            Has no effect, because neighbours are always ordered by distance, and then by index.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances in increasing order. Returned only with `return_distance`.
        indices : ndarray of shape (n_queries, k)
            The indices of those neighbours in `data`.

        Raises
        ------
        ValueError
            If `k` is greater than the number of samples.
        """
        rules.integer(1).check("k", k, "KDTree.query")
        if k > len(self._search.rows):
            raise ValueError("k must be less than or equal to the number of training points")
        found = self._search.nearest(_table.table(X), k)
        return (found["distances"], found["indices"]) if return_distance else found["indices"]

    def query_radius(
        self,
        X: Table,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find or count the samples within a radius of each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        r : float or array-like of shape (n_queries,)
            The greatest distance of a neighbour, inclusive, for all queries or for each.
        return_distance : bool, default=False
            Whether to return ``(indices, distances)``, or only the indices. The order is the
            reverse of that of `query`.
        count_only : bool, default=False
            Whether to return only the number of neighbours of each query.
        sort_results : bool, default=False
            Has no effect, because neighbours are always ordered by distance, and then by index.

        Returns
        -------
        indices : ndarray of shape (n_queries,)
            An object array with the array of indices into `data` for each query. With `count_only`,
            an array of the counts instead.
        distances : ndarray of shape (n_queries,)
            An object array with the array of distances for each query. Returned only with
            `return_distance`.

        Raises
        ------
        ValueError
            If both `count_only` and `return_distance` are set.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true")
        if count_only:
            return self._search.count_within(_table.table(X), r)
        graph = self._search.within(_table.table(X), r)
        indices = ragged(graph["indices"], graph["indptr"])
        return (
            (indices, ragged(graph["distances"], graph["indptr"])) if return_distance else indices
        )

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(isinstance(self._search, Search), "index")
