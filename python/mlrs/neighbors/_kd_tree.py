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
    """A tree for exact neighbour queries. Results are ordered by distance, and then by index.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
        With more than 32 features, where a tree is of no help, queries use brute force.
    leaf_size : int, default=40
        Has no effect.
    metric : str, default="minkowski"
        One of `valid_metrics`.
    **kwargs
        The metric's parameters: `p` and `w` for "minkowski", `V` for "seuclidean".

    Attributes
    ----------
    data : ndarray of shape (n_samples, n_features)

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
        """The rows."""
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
        """`(distances, indices)` of the `k` nearest rows, each of shape (n_queries, k).

        The last three parameters have no effect.
        """
        rules.integer(1).check("k", k, "KDTree.query")
        if k > len(self._search.rows):
            raise ValueError("k must be less than or equal to the number of training points")
        found = self._search.nearest(_table.table(X), k)
        return found if return_distance else found[1]

    def query_radius(
        self,
        X: Table,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The rows no farther than `r`, which is one number or one for each query.

        Returns an array of index arrays; with `return_distance`, `(indices, distances)`; with
        `count_only`, the counts. `sort_results` has no effect.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true")
        if count_only:
            return self._search.count_within(_table.table(X), r)
        distances, indices, indptr = self._search.within(_table.table(X), r)
        found = ragged(indices, indptr)
        return (found, ragged(distances, indptr)) if return_distance else found

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(isinstance(self._search, Search), "index")
