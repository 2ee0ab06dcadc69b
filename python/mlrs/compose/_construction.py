"""A `ColumnTransformer` whose parts are named after their classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from mlrs.compose._column_transformer import ColumnTransformer


def make_column_transformer(
    *transformers: tuple[Any, Any],
    remainder: Any = "drop",
    sparse_threshold: float = 0.3,
    n_jobs: int | None = None,
    verbose: bool = False,
    verbose_feature_names_out: bool | str | Callable[[str, str], str] = True,
) -> ColumnTransformer:
    """Make a `ColumnTransformer`, naming each part after its class in lower case.

    Parameters
    ----------
    *transformers : tuple
        A ``(transformer, columns)`` for each part. Parts of one class are numbered from 1.
    remainder : str or estimator, default="drop"
        What is done with the columns that no part selects: "drop", "passthrough" or a transformer.
    sparse_threshold : float, default=0.3
        If some part gives a sparse matrix, the result is sparse if its density is below this.
    n_jobs : int, default=None
        The most threads for mlrs's steps, and the number of other parts that run at once.
    verbose : bool, default=False
        Whether to print the time that each part took to fit.
    verbose_feature_names_out : bool, str or callable, default=True
        Whether and how the name of an output column includes the name of its part.

    Returns
    -------
    transformer : ColumnTransformer
        It is not fitted yet.

    Examples
    --------
    >>> from mlrs.compose import make_column_transformer
    >>> from mlrs.impute import SimpleImputer
    >>> columns = make_column_transformer((SimpleImputer(), [0]), ("passthrough", [1]))
    >>> [name for name, _, _ in columns.transformers]
    ['simpleimputer', 'passthrough']
    """
    kinds = [
        part if isinstance(part, str) else type(part).__name__.lower() for part, _ in transformers
    ]
    totals = Counter(kinds)
    seen: Counter[str] = Counter()
    named = []
    for kind, (part, columns) in zip(kinds, transformers, strict=True):
        seen[kind] += 1
        named.append((f"{kind}-{seen[kind]}" if totals[kind] > 1 else kind, part, columns))
    return ColumnTransformer(
        named,
        remainder=remainder,
        sparse_threshold=sparse_threshold,
        n_jobs=n_jobs,
        verbose=verbose,
        verbose_feature_names_out=verbose_feature_names_out,
    )
