"""Euclidean K-means on a cluster.

The core runs the seeding and Lloyd's algorithm here on the client. This module only sends its
queries to the partitions, and has their answers merged.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs import _core, _input, _table
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.cluster import KMeans
from mlrs.cluster._partitioned import KMeansFit
from mlrs.dask._partitions import Part, Partitions

if TYPE_CHECKING:
    from mlrs._core.cluster import KMeansLayout, KMeansPartition, KMeansQuery, _KMeansAnswer


def fit(steps: KMeansFit, rows: Partitions) -> None:
    rows.learn_columns(steps)
    parts = rows.map(_convert, steps.model)
    dtype = rows.reduce(np.promote_types, rows.map(_dtype, over=parts))
    layout: KMeansLayout = {
        "n_rows": rows.n_rows,
        "n_cols": steps.model.n_features_in_,
        "is_f32": dtype == np.float32,
    }

    def ask(query: KMeansQuery) -> _KMeansAnswer:
        answer: _KMeansAnswer = rows.reduce(_merge, rows.map(_answer, query, over=parts))
        return answer

    fitted = _core.cluster.kmeans_fit_partitions(layout, steps.params(), ask, runner())
    labels = rows.client.gather(rows.map(_labels, fitted["centers"], over=parts))
    steps.finish(fitted, np.concatenate(labels), dtype)


def _convert(part: Part, model: KMeans) -> Part:
    X = _table.samples(model, part.X, reset=False)
    return part._replace(X=X, y=None, weights=_input.sample_weights(part.weights, X.shape[0]))


def _dtype(part: Part) -> Any:
    return part.X.dtype


def _answer(part: Part, query: KMeansQuery) -> _KMeansAnswer:
    partition: KMeansPartition = {
        "x": _input.to_core(part.X),
        "weights": part.weights,
        "first_row": part.start,
    }
    return _core.cluster.kmeans_answer(partition, query, runner())


def _merge(earlier: _KMeansAnswer, later: _KMeansAnswer) -> _KMeansAnswer:
    return _core.cluster.kmeans_merge_answers(earlier, later)


def _labels(part: Part, centers: Array) -> Array:
    return _core.cluster.kmeans_predict(
        _input.to_core(part.X), centers, {"name": "euclidean", "p": 2.0, "weights": None}, runner()
    )
