"""Ridge regression that chooses its penalty by cross-validation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs.linear_model import _scoring
from mlrs.linear_model._folds import folds
from mlrs.linear_model._least_squares import Ridge, _LinearRegressor
from mlrs.linear_model._scoring import Metadata

if TYPE_CHECKING:
    from mlrs._core.linear import LeastSquaresModel, RidgeGrid


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are made already, by passing them as X."""

    def predict(self, X: Array) -> Array:
        return X


class RidgeCV(_LinearRegressor):
    """Ridge regression that chooses its penalty by cross-validation.

    By default each penalty is judged by its exact leave-one-out error. Those of all penalties come
    from one factorisation, with no refitting. `Ridge` then fits all the samples with the best.

    Parameters
    ----------
    alphas : float or array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to compare. They must be above 0, or at least 0 if `cv` is given. Of those
        that tie, the first wins.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    scoring : str, callable or None, default=None
        The name of a scorer, or a function ``scorer(estimator, X, y)``. None is the negative mean
        squared error for leave-one-out, and R² if `cv` is given.
    cv : int, splitter, iterable or None, default=None
        A number of folds, a splitter, or pairs of training and test indices. None is leave-one-out,
        whose predictions are scored all together.
    gcv_mode : {None, "auto", "svd", "eigen"}, default=None
        Has no effect, because the method is chosen from the data and gives the same answer.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. It needs ``cv=None``.
    alpha_per_target : bool, default=False
        Whether each target gets its own penalty. It needs ``cv=None``.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The best penalty, or with `alpha_per_target` that of each of several targets.
    best_score_ : float or ndarray of shape (n_targets,)
        The score of `alpha_`.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each sample's squared leave-one-out error times its weight, or if `scoring` is given, its
        leave-one-out prediction. It is present only with `store_cv_results`.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, as in `Ridge`.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept of each target. It is 0.0 without `fit_intercept`.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    Ridge : The same model with a given penalty.

    Examples
    --------
    >>> from mlrs.linear_model import RidgeCV
    >>> RidgeCV(alphas=[0.01, 1, 100]).fit([[1], [2], [3], [4]], [1.0, 2.1, 2.9, 4.0]).alpha_
    0.01
    """

    _rules: ClassVar = {
        "alphas": rules.POSITIVE | rules.ARRAY,
        "fit_intercept": rules.BOOL,
        "scoring": _scoring.SCORING,
        "cv": _scoring.SPLITS,
        "gcv_mode": rules.one_of("auto", "svd", "eigen") | rules.NONE,
        "store_cv_results": rules.BOOL,
        "alpha_per_target": rules.BOOL,
    }
    _saved: ClassVar[Declaration] = (Field("alpha"), Field("best_score"), Field("cv_results"))

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, /, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Score each penalty, and fit all the samples with the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target values.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample, in the fits and in the scores. None gives
            each a weight of 1. Leave-one-out leaves out a sample with all its weight.
        **params : dict
            Metadata for the splitter and the scorer, such as `groups`. It needs scikit-learn's
            ``enable_metadata_routing``.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        grid = self._grid()
        X, y, weights = self._read(X, y, sample_weight, reset=True)
        for_splitter, for_scorer = _scoring.fit_metadata(self, self.scoring, weights, params)
        if self.cv is None:
            scores, fits = self._leave_one_out(X, y, weights, grid, for_scorer)
        else:
            splits = folds(self.cv, X, y, **for_splitter)
            scores = self._score_folds(X, y, weights, grid, splits, for_scorer)
            fits = [None] * len(grid["alphas"])

        indices = _scoring.best_index(scores, axis=1)
        alphas = np.take(grid["alphas"], indices)
        best_scores = np.fmax.reduce(scores, axis=1)
        self.alpha_ = alphas if len(scores) > 1 else float(alphas[0])
        self.best_score_ = best_scores if len(scores) > 1 else float(best_scores[0])
        best = Ridge(self.alpha_, fit_intercept=self.fit_intercept)
        # Only a fit of its own can tell whether coefficients survive rounding to float32.
        if len(indices) == 1 and X.dtype == np.float64 and (fitted := fits[indices[0]]):
            best._adopt(fitted, X.dtype, y.ndim)
        else:
            best.fit(X, y, weights)
        self.coef_ = best.coef_
        self.intercept_ = best.intercept_
        return self

    def _grid(self) -> RidgeGrid:
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        alphas = np.atleast_1d(np.asarray(self.alphas, dtype=np.float64))
        if alphas.ndim != 1 or not alphas.size:
            raise ValueError(f"alphas must be a vector of at least one number. Got {self.alphas}.")
        for index, alpha in enumerate(np.ravel(self.alphas)):
            if alpha < 0 or (alpha == 0 and self.cv is None):
                bound = "> 0.0" if self.cv is None else ">= 0.0"
                raise ValueError(f"alphas[{index}] == {alpha}, must be {bound}.")
        return {"alphas": alphas.tolist(), "fit_intercept": self.fit_intercept}

    def _leave_one_out(
        self, X: Table, y: Array, weights: Array | None, grid: RidgeGrid, metadata: Metadata
    ) -> tuple[Array, list[LeastSquaresModel | None]]:
        """A column of scores for each penalty, with a row for each choice that is to be made.

        With them come the fits to all the samples, for the penalties at which the core has those.
        """
        keeps_residuals = self.store_cv_results or self.scoring is not None
        columns = y.reshape(len(y), -1)
        with self._progress() as run:
            errors, results, fits = _core.linear.ridge_leave_one_out(
                _input.to_core(X), columns, weights, grid, keeps_residuals, run
            )
        scores = -errors if self.alpha_per_target else -errors.mean(axis=0, keepdims=True)

        # The residuals are a large table, so they are turned into the results in place.
        if results is not None:
            if self.scoring is None and weights is not None:
                results *= np.sqrt(weights)[:, None]
            results = results.reshape(*y.shape, -1)
            if self.scoring is None:
                np.square(results, out=results)
            else:
                np.subtract(y[..., None], results, out=results)
                scores = self._score_predictions(results, y, metadata)
        self._set_present(cv_results_=results if self.store_cv_results else None)
        return scores, fits

    def _score_predictions(self, predictions: Array, y: Array, metadata: Metadata) -> Array:
        scorer = get_scorer(self.scoring)
        pairs = [(predictions, y)]
        if self.alpha_per_target and y.ndim == 2:
            pairs = list(zip(predictions.swapaxes(0, 1), y.T, strict=True))
        return np.array(
            [
                [scorer(_Predictions(), one, truth, **metadata) for one in np.moveaxis(each, -1, 0)]
                for each, truth in pairs
            ]
        )

    def _score_folds(
        self,
        X: Table,
        y: Array,
        weights: Array | None,
        grid: RidgeGrid,
        splits: list[tuple[Array, Array]],
        metadata: Metadata,
    ) -> Array:
        """One row, of the mean score of each penalty."""
        columns = y.reshape(len(y), -1)
        with self._progress() as run:
            paths = _core.linear.fit_ridge_folds(
                _input.to_core(X), columns, weights, _scoring.core_splits(splits), grid, run
            )

        def model(alpha: float, fitted: LeastSquaresModel) -> Ridge:
            ridge = Ridge(alpha, fit_intercept=self.fit_intercept)
            ridge.n_features_in_ = X.shape[1]
            return ridge._adopt(fitted, np.dtype(np.float64), y.ndim)

        scoring = self.scoring or "r2"
        scores = [
            _scoring.held_out_scores(
                scoring, map(model, grid["alphas"], path), X, y, metadata, test
            )
            for path, (_, test) in zip(paths, splits, strict=True)
            if weights is None or weights[test].any()
        ]
        if not scores:
            raise ValueError("No split of cv has a test sample of positive weight.")
        self._set_present(cv_results_=None)
        return np.asarray(np.mean(scores, axis=0, keepdims=True))

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` passes metadata to the splitter and the scorer.

        Returns
        -------
        routing : MetadataRouter
            The routing, in scikit-learn's form.
        """
        return _scoring.scoring_router(self, self.scoring, "fit")
