"""Logistic regression that chooses its penalty by cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.callbacks import fit_task
from mlrs._estimator.state import Declaration, Derived, Field
from mlrs._input import Array, Table
from mlrs._tools.linear import rounding_keeps_scores
from mlrs.linear_model import _scoring
from mlrs.linear_model._folds import folds
from mlrs.linear_model._logistic import SCIKIT_LEARN_SOLVERS, LogisticRegression, _Logistic
from mlrs.linear_model._logistic_folds import core_problem, scorer_of_classes
from mlrs.linear_model._scoring import Metadata

if TYPE_CHECKING:
    from mlrs._core.linear import FoldPath, LabeledRows

#: The parameters that every fit takes as they are.
_SHARED = ("fit_intercept", "dual", "solver", "tol", "max_iter", "n_jobs", "intercept_scaling")

#: The default of three parameters in scikit-learn, which means what it does there, with no warning.
_WARN = rules.one_of("warn")


def _inverse(values: Any) -> Any:
    """C for alpha, or alpha for C. Zero and infinity are each other's."""
    with np.errstate(divide="ignore"):
        inverse = np.divide(1.0, values)
    return inverse if np.ndim(inverse) else float(inverse)


class LogisticRegressionCV(_Logistic):
    """Logistic regression that chooses its penalty by cross-validation.

    Each fold is fitted from the strongest penalty to the weakest by Newton's method, and each fit
    starts from the one before. The folds run in parallel, and share X.

    Parameters
    ----------
    Cs : int or array-like of shape (n_cs,), default=10
        The inverse strengths of the penalty to compare, each above 0. A number asks for that many,
        evenly spaced in their logarithms from 1e-4 to 1e4. Of those that tie, the first wins.
    alphas : int, array-like of shape (n_cs,) or None, default=None
        The strengths to compare, ``1 / Cs``, as scikit-learn 1.10 spells them. A number means what
        it does for `Cs`. If this is given, `Cs` must keep its default.
    l1_ratios : array-like of shape (n_l1_ratios,), None or "warn", default="warn"
        The fractions of the penalty that are L1, each from 0 to 1. None and "warn" mean 0 alone,
        and leave that axis out of the legacy attributes.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised, except with "liblinear".
    cv : int, splitter, iterable or None, default=None
        A number of stratified folds, a splitter, or pairs of training and test indices. None is 5.
    dual : bool, default=False
        Has no effect, because the primal problem is always the one solved.
    penalty : {"deprecated", "l1", "l2", "elasticnet"}, default="deprecated"
        The older way to choose the penalty. "l2" and "l1" override `l1_ratios`.
    scoring : str, callable or None, default="warn"
        The name of a scorer, or a function ``scorer(estimator, X, y)``. None and "warn" mean
        "accuracy". That and "neg_log_loss" are the fastest, and the latter is the less noisy.
    solver : str, default="lbfgs"
        Every name that scikit-learn has, and "auto", runs the same Newton's method. "liblinear"
        penalises the intercept and takes only two classes.
    tol : float, default=1e-4
        A fit stops when a step would lower the objective by less than ``tol**2`` of its value.
    max_iter : int, default=100
        The maximum number of Newton steps in each fit.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights of each class in the fits, but not in the scores. "balanced"
        gives every class the same total weight over all the samples.
    n_jobs : int or None, default=None
        The maximum number of threads for `fit`. None and -1 use every available core, and -2 all
        but one. In scikit-learn, None means one. The result does not depend on it.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    refit : bool, default=True
        Whether to fit all the samples with the penalty of the best mean score. Otherwise each fold
        chooses its own, and their coefficients and penalties are averaged.
    intercept_scaling : float, default=1.0
        For "liblinear" only, the value of the constant feature whose coefficient is the intercept.
    random_state : int, RandomState or None, default=None
        Has no effect, because nothing in the fit is random. To shuffle, pass a splitter.
    use_legacy_attributes : bool or "warn", default="warn"
        Whether the attributes have their older shapes. With "warn" they do, unless `alphas` is
        given.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    coef_ : ndarray of shape (n_scores, n_features)
        The coefficients. n_scores is the number of classes, or 1 if there are two.
    intercept_ : ndarray of shape (n_scores,)
        The intercept for each row of `coef_`. It is zero without `fit_intercept`.
    Cs_ : ndarray of shape (n_cs,)
        The values of C that were compared.
    alphas_ : ndarray of shape (n_cs,)
        The strengths that were compared, ``1 / Cs_``.
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
        The fractions that were compared. It is ``[None]`` if none was given.
    C_ : float or ndarray of shape (n_scores,)
        The chosen C. The legacy form repeats it.
    alpha_ : float or ndarray of shape (n_scores,)
        The chosen strength, ``1 / C_``.
    l1_ratio_ : float or ndarray of shape (n_scores,)
        The chosen fraction. The legacy form repeats it.
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_cs) or dict
        The score of each fit. The legacy form maps each scored class to the same scores, with the
        shape (n_folds, n_cs, n_l1_ratios).
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_cs, n_scores, n_terms) or dict
        The coefficients of each fit, followed by any intercept. The legacy form maps each scored
        class to its own, with the shape (n_folds, n_cs, n_l1_ratios, n_terms).
    n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_cs)
        The steps of each fit. The legacy shape is (1, n_folds, n_cs, n_l1_ratios).
    solver_ : str
        The value of `solver` at the time of the fit.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    LogisticRegression : The same model with a given penalty.

    Examples
    --------
    >>> from mlrs.linear_model import LogisticRegressionCV
    >>> X, y = [[1], [2], [3], [4], [7], [8], [9], [10]], [0, 0, 0, 0, 1, 1, 1, 1]
    >>> LogisticRegressionCV(Cs=[0.01, 1], cv=2, scoring="neg_log_loss").fit(X, y).C_
    array([1.])
    """

    _rules: ClassVar = {
        **{name: LogisticRegression._rules[name] for name in _SHARED},
        "Cs": rules.integer(1) | rules.ARRAY,
        "alphas": rules.integer(1) | rules.ARRAY | rules.NONE,
        "l1_ratios": rules.ARRAY | rules.NONE | _WARN,
        "cv": _scoring.SPLITS,
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated"),
        "scoring": _scoring.SCORING | _WARN,
        "solver": rules.one_of("auto", *SCIKIT_LEARN_SOLVERS),
        "class_weight": rules.CLASS_WEIGHT,
        "verbose": rules.VERBOSE,
        "refit": rules.BOOL,
        "random_state": rules.RANDOM_STATE,
        "use_legacy_attributes": rules.BOOL | _WARN,
    }
    _saved: ClassVar[Declaration] = (
        Field("Cs"),
        Field("l1_ratios"),
        Field("C"),
        Field("l1_ratio"),
        Field("scores"),
        Field("coefs_paths"),
        Field("solver"),
        Derived("alphas_", lambda model: _inverse(model.Cs_)),
        Derived("alpha_", lambda model: _inverse(model.C_)),
    )

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = None,
        l1_ratios: Any = "warn",
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Mapping[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = "warn",
    ) -> None:
        self._store(locals())

    def _given_scoring(self) -> Any:
        return None if self.scoring == "warn" else self.scoring

    def _has_l1_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _strengths(self) -> tuple[Array, Array]:
        """The values of C and of alpha that are fitted. Those that were given are kept exactly."""
        if self.alphas is not None and not (isinstance(self.Cs, Integral) and self.Cs == 10):
            raise ValueError("You must set either 'alphas' or 'Cs', but not both.")
        given = self.Cs if self.alphas is None else self.alphas
        if isinstance(given, Integral):
            Cs = np.logspace(-4, 4, int(given))
            return Cs, _inverse(Cs)
        values = np.array(given, dtype=np.float64)
        is_vector = values.ndim == 1 and values.size > 0
        if self.alphas is None:
            if not (is_vector and (values > 0).all()):
                raise ValueError(f"Cs must be a vector of numbers above 0. Got {given!r}.")
            return values, _inverse(values)
        if not (is_vector and (np.isfinite(values) & (values >= 0)).all()):
            raise ValueError(f"alphas must be a vector of finite numbers from 0 up. Got {given!r}.")
        return _inverse(values), values

    def _ratios(self) -> Array:
        """The L1 fractions that are fitted."""
        default = [] if self.penalty == "elasticnet" else [0.0]
        ratios = np.array(self.l1_ratios if self._has_l1_ratios() else default, dtype=np.float64)
        if ratios.ndim != 1 or not ratios.size or not ((ratios >= 0) & (ratios <= 1)).all():
            raise ValueError(
                "l1_ratios must be an array-like of numbers between 0 and 1; "
                f"got (l1_ratios={self.l1_ratios!r})"
            )
        if self.penalty in ("l1", "l2"):
            if self._has_l1_ratios():
                warn("l1_ratios parameter is only used when penalty is 'elasticnet'.", UserWarning)
            ratios.fill(self.penalty == "l1")
        return ratios

    def _model(self, C: float, ratio: float, terms: Array | None = None) -> LogisticRegression:
        """A model of one penalty. `terms` are its coefficients, as in `coefs_paths_`."""
        shared = {name: getattr(self, name) for name in _SHARED}
        model = LogisticRegression(C=C, l1_ratio=ratio, warm_start=True, **shared)
        model.classes_ = self.classes_
        model.n_features_in_ = self.n_features_in_
        if terms is not None:
            model.coef_ = terms[:, :-1].copy()
            model.intercept_ = terms[:, -1].copy()
        return model

    @fitting
    def fit(self, /, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Score each penalty on each fold, and fit the model with the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample, in the fits and in the scores. None gives
            each a weight of 1.
        **params : dict
            Metadata for the splitter and the scorer, such as `groups`. It needs scikit-learn's
            ``enable_metadata_routing``.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If a fit stops before it meets `tol`, or has no penalty and separable classes.
        """
        # The metadata is for the splitter and the scorer, so callbacks are given none.
        with fit_task(self, X, y, None, {}):
            return self._fit(X, y, sample_weight, params)

    def _fit(self, X: Table, y: Any, sample_weight: Any, params: dict[str, Any]) -> Self:
        self.Cs_, self.alphas_ = self._strengths()
        ratios = self._ratios()
        X = _table.samples(self, X, reset=True)
        y = _input.targets(self, y, X.shape[0], dtype=None)
        self.classes_, labels = _input.encode_labels(y)
        if len(self.classes_) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {self.classes_[0]}."
            )
        weights = _input.sample_weights(sample_weight, X.shape[0])
        for_splitter, for_scorer = _scoring.fit_metadata(
            self, self._given_scoring(), weights, params
        )
        splits = folds(self.cv, X, y, classifier=True, **for_splitter)

        X = _input.with_unweighted_outliers_zeroed(X, weights)
        weights = _input.with_class_weights(self.class_weight, self.classes_, labels, weights)
        test_weights = _input.sample_weights(for_scorer.get("sample_weight"), len(y))
        paths = self._fit_paths(*core_problem(X, labels, weights, test_weights, splits), ratios)
        fits = [[path["models"] for path in fold] for fold in paths]
        terms = np.concatenate(
            [_table_of(fits, "coef"), _table_of(fits, "intercept")[..., None]], -1
        )
        if n_failed := np.count_nonzero(~_table_of(fits, "converged")):
            warn(
                f"{n_failed} fits of LogisticRegressionCV failed to converge: increase the number "
                "of iterations (max_iter), or leave out the largest Cs."
            )

        if self._given_scoring() in (None, "accuracy"):
            scores = np.array([[path["accuracies"] for path in fold] for fold in paths])
        elif self.scoring == "neg_log_loss":
            scores = -np.array([[path["log_losses"] for path in fold] for fold in paths])
        else:
            scores = self._call_scorer(terms, ratios, X, labels, splits, for_scorer)

        # Ties go to the first C, and within that to the first ratio.
        by_C = scores.swapaxes(1, 2).reshape(len(splits), -1)
        if self.refit:
            is_scored = ~np.isnan(by_C).all(axis=1)
            by_C = by_C[is_scored].sum(axis=0, keepdims=True)
        best_C, best_ratio = np.divmod(_scoring.best_index(by_C, axis=1), len(ratios))
        mean_terms = terms[np.arange(len(splits)), best_ratio, best_C].mean(axis=0)
        # Without a refit, the folds' choices are averaged in the terms in which they were given.
        if self.alphas is None:
            C = float(self.Cs_[best_C].mean())
            self.alpha_: Any = _inverse(C)
        else:
            self.alpha_ = float(self.alphas_[best_C].mean())
            C = _inverse(self.alpha_)
        best = self._model(C, ratios[best_ratio].mean(), mean_terms)
        if self.refit:
            best.fit(X, labels, weights)
        elif rounding_keeps_scores(X, best.coef_, best.intercept_):
            best.coef_, best.intercept_ = _input.narrowed(X.dtype, best.coef_, best.intercept_)
        self._adopt(best, scores, terms, _table_of(fits, "n_iter").astype(np.int32))
        return self

    def _fit_paths(
        self, rows: LabeledRows, splits: list[tuple[Array, Array]], ratios: Array
    ) -> list[tuple[FoldPath, ...]]:
        """For each fold, a path for each of the `ratios`."""
        core_splits = _scoring.core_splits(splits)
        strengths = self.alphas_.tolist()
        by_ratio = []
        for ratio in ratios:
            params = self._model(1.0, ratio)._core_params()
            with self._progress() as run:
                by_ratio.append(
                    _core.linear.cross_validate_logistic(rows, core_splits, strengths, params, run)
                )
        return list(zip(*by_ratio, strict=True))

    def _call_scorer(
        self,
        terms: Array,
        ratios: Array,
        X: Table,
        labels: Array,
        splits: list[tuple[Array, Array]],
        metadata: Metadata,
    ) -> Array:
        """The scores of a scorer that the core does not have."""
        # A named scorer sees the classes as their indices, so that the second is the positive one.
        is_named = isinstance(self.scoring, str)
        classes = np.arange(len(self.classes_)) if is_named else self.classes_
        y = classes[labels]

        def model(fold: int, ratio: int, C: int) -> LogisticRegression:
            one = self._model(self.Cs_[C], ratios[ratio], terms[fold, ratio, C])
            one.classes_ = classes
            return one

        scorer = scorer_of_classes(self.scoring, classes)
        weights = metadata.get("sample_weight", 1)
        scores = []
        for fold, (_, test) in enumerate(splits):
            if np.ndim(weights) and not np.take(weights, test).any():
                scores.append([np.nan] * len(ratios) * len(self.Cs_))
                continue
            models = (model(fold, *cell) for cell in np.ndindex(terms.shape[1:3]))
            scores.append(_scoring.held_out_scores(scorer, models, X, y, metadata, test))
        return np.reshape(scores, terms.shape[:3])

    def _adopt(self, best: LogisticRegression, scores: Array, terms: Array, n_iter: Array) -> None:
        """Sets the fitted attributes. The arrays have axes for the fold, the ratio and C."""
        self.coef_ = best.coef_
        self.intercept_ = best.intercept_
        has_ratios = self._has_l1_ratios()
        self.l1_ratios_ = np.array(self.l1_ratios if has_ratios else [None])
        self.C_: Any = float(best.C)
        self.l1_ratio_: Any = float(best.l1_ratio)
        self.scores_: Any = scores
        self.coefs_paths_: Any = terms if self.fit_intercept else terms[..., :-1].copy()
        self.n_iter_ = n_iter
        self.solver_ = self.solver
        # A program that gives `alphas` was written for scikit-learn 1.10, which has the new shapes.
        is_default = self.use_legacy_attributes == "warn"
        if not (self.alphas is None if is_default else self.use_legacy_attributes):
            return

        def legacy(table: Array) -> Array:
            return (table.swapaxes(1, 2) if has_ratios else table[:, 0]).copy()

        scored = self.classes_[-len(self.coef_) :]
        self.C_ = np.full(len(scored), self.C_)
        self.alpha_ = np.full(len(scored), self.alpha_)
        self.l1_ratio_ = np.full(
            len(scored), self.l1_ratio_ if has_ratios or not self.refit else None
        )
        self.scores_ = {label: legacy(scores) for label in scored}
        by_class = np.moveaxis(self.coefs_paths_, 3, 0)
        self.coefs_paths_ = dict(zip(scored, map(legacy, by_class), strict=True))
        self.n_iter_ = legacy(n_iter)[None]

    def score(self, X: Table, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """Score the model by its `scoring`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.
        y : array-like of shape (n_samples,)
            The true class of each sample.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample. None gives each a weight of 1.
        **score_params : dict
            Metadata for the scorer. It needs scikit-learn's ``enable_metadata_routing``.

        Returns
        -------
        score : float
            The score, of which more is better.
        """
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        scoring = self._given_scoring()
        if get_config()["enable_metadata_routing"] and scoring is not None:
            metadata = process_routing(self, "score", **metadata, **score_params).scorer.score
        elif score_params:
            raise ValueError(
                "Passing extra keyword arguments to LogisticRegressionCV.score is only supported "
                f"if enable_metadata_routing=True and scoring is set. Got {sorted(score_params)}."
            )
        return float(get_scorer(scoring or "accuracy")(self, X, y, **metadata))

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` and `score` pass metadata to the splitter and the scorer.

        Returns
        -------
        routing : MetadataRouter
            The routing, in scikit-learn's form.
        """
        return _scoring.scoring_router(self, self._given_scoring(), "fit", "score")


def _table_of(fits: list[list[list[Any]]], field: str) -> Array:
    """One `field` of every fit, with axes for the fold, the ratio and C."""
    return np.array([[[fit[field] for fit in path] for path in fold] for fold in fits])
