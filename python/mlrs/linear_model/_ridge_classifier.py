"""Classification by ridge regression on targets of -1 and 1."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.multiclass import is_multilabel

from mlrs import _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._tools.linear import LinearClassifier
from mlrs.linear_model._least_squares import Ridge


class RidgeClassifier(LinearClassifier):
    """A linear classifier that is fitted by ridge regression.

    Each class is a target that is 1 for its samples and -1 for the others, and the highest
    prediction wins. All classes share one factorisation, so many cost little more than two. There
    are no probabilities.

    Parameters
    ----------
    alpha : float or array-like of shape (n_classes,), default=1.0
        The strength of the penalty, at least 0, for all classes or for each row of `coef_`.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    copy_X : bool, default=True
        Has no effect, because X is never modified.
    max_iter : int or None, default=None
        The maximum number of steps on sparse data too large to solve directly. None means 10,000.
    tol : float, default=1e-4
        On such data, the solver stops when the scaled gradient has fallen to ``tol**2`` of its
        first norm. It has no effect on a direct solution.
    class_weight : dict, "balanced" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``. "balanced" chooses the
        factors that give every class the same total weight. With several labels for each sample, it
        multiplies the factors of each column, and a dict is refused.
    solver : str, default="auto"
        Has no effect on the fit. The names that `Ridge` accepts all give the same answer.
    positive : bool, default=False
        Whether to constrain every coefficient to be at least zero. The intercept stays free.
    random_state : int, RandomState or None, default=None
        Has no effect, because nothing in the fit is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted, or the indices of the columns of a multilabel y.
    coef_ : ndarray of shape (n_classes, n_features) or (n_features,)
        The coefficients of each class. Two classes share one vector, which scores ``classes_[1]``.
    intercept_ : float or ndarray of shape (n_classes,) or (1,)
        The intercept of each score. It is 0.0 without `fit_intercept`.
    n_iter_ : ndarray of shape (n_classes,) or (1,)
        The largest number of steps or passes that any class took, repeated for each score.
    solver_ : str
        The value of `solver` at the time of the fit, and not the method that ran.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    Ridge : The regression that does the work.
    LogisticRegression : A linear classifier with probabilities.

    Examples
    --------
    >>> from mlrs.linear_model import RidgeClassifier
    >>> model = RidgeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0], [5]]).tolist()
    ['no', 'yes']
    """

    _rules: ClassVar = {**Ridge._rules, "class_weight": rules.CLASS_WEIGHT}
    _saved: ClassVar[Declaration] = (
        Field("solver"),
        Field("is_multilabel", source="_is_multilabel"),
    )

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Mapping[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_state(self, sizes: Sizes) -> None:
        if self._is_multilabel:
            # Even two labels have a score each.
            sizes["n_scores"] = sizes.pop("n_classes")
        super()._check_state(sizes)
        require(len(self.classes_) > 0, "classes_")

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients to samples and their classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            The class of each sample, or for several labels a column of 0 and 1 for each.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        X = _table.samples(self, X, reset=True)
        y = y.toarray() if sparse.issparse(y) else y
        y = _input.targets(self, y, X.shape[0], dtype=None, multi_output=True)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        self._is_multilabel = y.ndim == 2 and y.shape[1] > 1
        encode = self._encode_indicators if self._is_multilabel else self._encode_classes
        is_member, weights = encode(y, weights)

        ridge = Ridge(**{name: getattr(self, name) for name in Ridge._rules})
        ridge.fit(X, np.where(is_member, 1.0, -1.0), weights)
        self.coef_ = ridge.coef_
        self.intercept_ = ridge.intercept_
        self.n_iter_ = ridge.n_iter_
        self.solver_ = ridge.solver_
        return self

    def _encode_classes(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """Sets `classes_`. Returns whether each sample is positive for each score, and weights."""
        self.classes_, labels = _input.encode_labels(_input.targets(self, y, len(y), dtype=None))
        scored = np.arange(len(self.classes_)) if len(self.classes_) > 2 else [1]
        weights = _input.with_class_weights(self.class_weight, self.classes_, labels, weights)
        return labels[:, None] == scored, weights

    def _encode_indicators(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """As `_encode_classes`, for a column of y for each label."""
        if not is_multilabel(y):
            raise ValueError("Multioutput target data is not supported, unless it is all 0 and 1.")
        if isinstance(self.class_weight, Mapping) and self.class_weight:
            raise ValueError("For multi-output, class_weight should be 'balanced' or None.")
        self.classes_ = np.arange(y.shape[1])
        is_member = y == max(y.max(), 1)
        if self.class_weight != "balanced":
            return is_member, weights
        product = np.ones(len(y)) if weights is None else weights.copy()
        for column in is_member.T:
            codes = column.astype(np.intp)
            product *= _input.class_weights("balanced", np.arange(2), codes, weights)[codes]
        return is_member, product

    def predict(self, X: Table) -> Array:
        """Predict the class with the highest score, or each label whose score is positive.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        labels : ndarray of shape (n_samples,) or (n_samples, n_classes)
            A label from `classes_` for each sample, where a tie goes to the class that comes first.
            After a multilabel fit, it is a column of 0 and 1 for each label.
        """
        self._check_fitted("coef_")
        if self._is_multilabel:
            return (self._scores(X)[0] > 0).astype(np.int64)
        if len(self.classes_) == 1:
            return self.classes_.repeat(len(self._scores(X)[0]))
        return super().predict(X)
