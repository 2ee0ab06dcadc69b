"""t-distributed stochastic neighbour embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import Declaration, Field, Sizes, record, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools import distance
from mlrs._tools.distance import MetricChoice

if TYPE_CHECKING:
    from mlrs._core.manifold import TsneInit, TsneParams, TsnePlacement


class Reference(NamedTuple):
    """What `transform` needs of a fit, whatever parameters have been set since."""

    #: The training rows, or None if the fit was given distances.
    rows: Table
    metric: MetricChoice
    metric_params: dict[str, Any]
    perplexity: float
    #: None stands for the exact method.
    angle: float | None


class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """t-SNE: a picture of the samples, in which neighbours stay neighbours.

    Neighbours are exact, and the units of X do not matter. Unlike in scikit-learn, `transform`
    places new samples in a fitted picture, for which the model keeps a reference to X.

    Parameters
    ----------
    n_components : int, default=2
        The dimension of the embedding. Barnes-Hut takes at most 3.
    perplexity : float, default=30.0
        The effective number of neighbours of a sample, less than the number of samples. Higher
        values keep more of the large-scale layout, and take longer.
    early_exaggeration : float, default=12.0
        The factor on the attraction during the first 250 steps, in which clusters form.
    learning_rate : float or "auto", default="auto"
        The step size. "auto" is ``max(n_samples / early_exaggeration / 4, 50)``.
    max_iter : int, default=1000
        The most steps of gradient descent, at least 250.
    n_iter_without_progress : int, default=300
        After the exaggeration, descent stops when more steps than this have not lowered the
        divergence. It is tested every 50 steps.
    min_grad_norm : float, default=1e-7
        Descent stops when the norm of the gradient is at most this.
    metric : str or callable, default="euclidean"
        The distance between samples: any metric of `NearestNeighbors`, or a function of two rows.
        With "precomputed", X is a square table of distances, or a sparse graph with at least
        ``3 * perplexity + 1`` neighbours in each row.
    metric_params : dict or None, default=None
        The parameters of the metric.
    init : "pca", "random" or ndarray of shape (n_samples, n_components), default="pca"
        Where the samples start. "pca" keeps more of the large-scale layout, and cannot be used with
        precomputed distances.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        The seed of a random start. With "pca" it is used only for an axis on which X has no spread.
    method : {"barnes_hut", "exact"}, default="barnes_hut"
        "barnes_hut" takes O(n log n) time for a step, and O(n) memory. "exact" sums over all pairs,
        and takes O(n²) of both.
    angle : float, default=0.5
        From 0 to 1. Barnes-Hut treats a cell of the picture as one body only if its side is at most
        this fraction of its distance. Lower values are more accurate, and slower.
    n_jobs : int or None, default=None
        The most threads to use. None and -1 mean all cores.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The position of each training sample, as float32.
    kl_divergence_ : float
        The Kullback-Leibler divergence of that embedding.
    learning_rate_ : float
        The learning rate that was used.
    n_iter_ : int
        The index of the last step, counted from zero.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    References
    ----------
    - van der Maaten and Hinton (2008). Visualizing data using t-SNE.
    - van der Maaten (2014). Accelerating t-SNE using tree-based algorithms.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mlrs.manifold import TSNE
    >>> X = load_iris().data
    >>> model = TSNE().fit(X[::2])
    >>> model.embedding_.shape, model.transform(X[1:9:2]).shape
    ((75, 2), (4, 2))
    """

    _rules: ClassVar = {
        "n_components": rules.integer(1),
        "perplexity": rules.POSITIVE,
        "early_exaggeration": rules.real(1, ends="[)"),
        "learning_rate": rules.one_of("auto") | rules.POSITIVE,
        "max_iter": rules.integer(250),
        "n_iter_without_progress": rules.integer(-1),
        "min_grad_norm": rules.NON_NEGATIVE,
        "metric": distance.METRIC,
        "metric_params": rules.instance(dict, "a dict") | rules.NONE,
        "init": rules.one_of("pca", "random") | rules.ARRAY,
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
        "method": rules.one_of("barnes_hut", "exact"),
        "angle": rules.real(0, 1, ends="[]"),
        "n_jobs": rules.N_JOBS,
    }
    _reference: Reference | None
    _saved: ClassVar[Declaration] = (
        Field("embedding", "n_samples n_components"),
        Field("kl_divergence"),
        Field("learning_rate"),
        Field("n_iter"),
        Field(
            "reference",
            source="_reference",
            codec=record(*Reference._fields, build=Reference._make),
        ),
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: MetricChoice = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: str | Array = "pca",
        verbose: int = 0,
        random_state: Any = None,
        method: str = "barnes_hut",
        angle: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require("_reference" in vars(self), "reference")
        if self._reference is not None and self._reference.metric != "precomputed":
            sizes.bind("reference", np.shape(self._reference.rows), "n_samples n_features")

    def _check_prediction(self) -> None:
        if self._reference is not None:
            super()._check_prediction()

    @property
    def _n_features_out(self) -> int:
        return int(self.embedding_.shape[1])

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Embed the samples of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, or with a precomputed metric the distances between them.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        X = _table.samples(self, X, reset=True)
        is_precomputed = self.metric == "precomputed"
        if is_precomputed and self.method == "exact" and sparse.issparse(X):
            raise TypeError(
                'TSNE with method="exact" does not accept sparse precomputed distances, since it '
                'needs every pair. Use method="barnes_hut".'
            )
        reference = Reference(
            rows=None if is_precomputed else X,
            metric=self.metric,
            metric_params=dict(self.metric_params or {}),
            perplexity=float(self.perplexity),
            angle=None if self.method == "exact" else float(self.angle),
        )
        init = self._start(X)
        source = distance.among(X, self.metric, reference.metric_params)
        params: TsneParams = {
            "n_components": self.n_components,
            "perplexity": reference.perplexity,
            "metric": source["metric"],
            "angle": reference.angle,
            "early_exaggeration": self.early_exaggeration,
            "learning_rate": None if self.learning_rate == "auto" else self.learning_rate,
            "max_iter": self.max_iter,
            "n_iter_without_progress": max(self.n_iter_without_progress, 0),
            "min_grad_norm": self.min_grad_norm,
            "seed": self._draw_seed(),
        }
        with self._progress() as progress:
            fitted = _core.manifold.fit_tsne(source["x"], init, params, progress)

        self.embedding_ = fitted["embedding"]
        self.kl_divergence_ = fitted["kl_divergence"]
        self.learning_rate_ = fitted["learning_rate"]
        self.n_iter_ = fitted["n_steps"] - 1
        self._reference = reference
        return self

    def _start(self, X: Table) -> TsneInit:
        if not isinstance(self.init, str):
            positions = _table.table(self.init, "init")
            return {"positions": _input.contiguous(positions, np.float64), "is_principal": False}
        if self.init == "random":
            return {"positions": None, "is_principal": False}
        if self.metric == "precomputed":
            raise ValueError(
                'The parameter init="pca" cannot be used with metric="precomputed". '
                'Pass init="random".'
            )
        n_axes = min(self.n_components, *X.shape)
        x = _input.to_core(X)
        positions = _core.decomposition.principal_coordinates(x, n_axes, runner(self.n_jobs))
        return {"positions": positions, "is_principal": True}

    def fit_transform(self, X: Table, y: Any = None) -> Array:
        """Embed the samples of X, and return their positions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, or with a precomputed metric the distances between them.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        embedding : ndarray of shape (n_samples, n_components)
            A copy of `embedding_`.
        """
        embedding: Array = self.fit(X).embedding_
        return embedding.copy()

    def transform(self, X: Table) -> Array:
        """Place samples in the fitted embedding, which does not move.

        Each sample is placed among its nearest training samples, independently of the rest of X.
        One at a distance of zero from some training samples gets the position of the first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The samples, or with a precomputed metric their distances to the training samples.

        Returns
        -------
        positions : ndarray of shape (n_queries, n_components)
            The position of each sample, as float32.
        """
        self._check_fitted("embedding_")
        if self._reference is None:
            raise ValueError("A TSNE from scikit-learn lacks its training rows. Fit it again.")
        X = _table.samples(self, X, reset=False)
        rows, metric, metric_params, perplexity, angle = self._reference
        if callable(metric):
            X = distance.pairwise_table(metric, X, rows, metric_params)
        if callable(metric) or metric == "precomputed":
            space = distance.Space(X, "precomputed", {})
        else:
            space = distance.Space(_table.table(rows), metric, metric_params)

        placement: TsnePlacement = {
            "embedding": _input.contiguous(self.embedding_, np.float32),
            "perplexity": perplexity,
            "metric": space.metric,
            "angle": angle,
        }
        queries = space.points_of(X)
        return _core.manifold.place(placement, space.points, queries, runner(self.n_jobs))
