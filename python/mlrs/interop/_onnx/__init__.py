"""Fitted models and pipelines as ONNX graphs.

| module | its job |
| --- | --- |
| `graph` | build a graph, whose values are lists of columns |
| `inputs` | turn a table into the graph's inputs |
| `reading` | read levels and numbers as the table reader does |
| `leaves`, `trees` | find a row's leaves, and predict from them |
| `preprocessing` | impute, scale and encode, in float64 and with gaps in text |
| `delegated` | splice in skl2onnx's graph of any other model |
| `steps` | walk a pipeline |
| `trial` | compare the graph with the model in ONNX Runtime |

This file imports none of them, since they need the extra `onnx`.
"""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mlrs._input import Table


def to_onnx(model: Any, X: Table) -> Any:
    """Export a fitted model or pipeline, from raw columns to predictions, for ONNX Runtime.

    The graph is run on X, and on copies of its rows with gaps, unseen levels and values at the
    trees' thresholds. It is returned only if it agrees with the model. This needs the extra `onnx`.

    Parameters
    ----------
    model : estimator
        A fitted model, `Pipeline`, `ColumnTransformer` or search. It is not changed.
    X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
        Rows like those to be served, such as the training data. A frame gives the graph an input
        for each column that the model reads, and an array of numbers gives it one input, "X".

    Returns
    -------
    graph : onnx.ModelProto
        Its outputs are "label" and any "probabilities" for a classifier, "prediction" for a
        regressor, "label" and "scores" for an outlier detector, "label" for a clusterer, and
        "transformed" for a transformer.

    Raises
    ------
    ValueError
        If the model is not fitted, or no graph gives its predictions. The message gives the reason.

    Examples
    --------
    >>> import mlrs, onnxruntime, pandas as pd
    >>> X = pd.DataFrame({"plan": ["basic", "pro"]})
    >>> graph = mlrs.to_onnx(mlrs.DecisionTreeClassifier().fit(X, ["stays", "leaves"]), X)
    >>> session = onnxruntime.InferenceSession(graph.SerializeToString())
    >>> session.run(["label"], {"plan": ["pro"]})[0].tolist()
    ['leaves']
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"to_onnx takes a fitted estimator. Got {model!r}.")
    check_is_fitted(model)
    try:
        from mlrs.interop._onnx import graph, inputs, steps, trial
    except ModuleNotFoundError as error:
        raise ImportError(
            f"to_onnx needs {error.name}. Install mlrs with its extra 'onnx'."
        ) from error

    try:
        steps.check_exportable(model)
        sample = inputs.Sample(X)
        sample.check_columns(model)
        builder = graph.Graph()
        outputs = steps.outputs(builder, model, sample.declare(builder))
        exported = builder.finish(outputs, type(model).__name__)
        trial.Trial(model, sample, builder, exported, list(outputs)).run()
    except graph.RefusalError as refusal:
        raise ValueError(
            f"This {type(model).__name__} cannot be exported to ONNX: {refusal}."
        ) from refusal.__cause__
    return exported
