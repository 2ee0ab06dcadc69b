"""Exact SHAP values of trees, forests and boosters."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from mlrs import _core, _input, _table, interop
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.saving import saved_field
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs._tools import cells, trees
from mlrs.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from mlrs.inspection._steps import Steps, unwrapped
from mlrs.tree import DecisionTreeRegressor

if TYPE_CHECKING:
    from mlrs._core import Runner
    from mlrs._core.tree import TreeEnsemble

_PERTURBATIONS = rules.one_of("auto", "interventional", "tree_path_dependent")


class TreeExplainer:
    """Divides each prediction of a tree model among the features, by their exact Shapley values.

    A sample's values add up to the model's output minus `expected_value`. The output is:

    - the prediction of a regression tree or forest;
    - the probability of each class, for a classification tree or forest;
    - the mean path length in an isolation forest, which is short for outliers;
    - the score of a booster, which is its `decision_function` or its prediction, or the logarithm
      of that under the Poisson and gamma losses.

    There is one value for each column of the table that the model was fitted on, categorical or
    not. For a pipeline that is the raw table, and the features that are made of one column, as by a
    one-hot encoder, are known or left out together. The shapes are those of shap's class of
    this name.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, isolation forest or booster, of mlrs or of scikit-learn, or a
        pipeline or search that ends in one. Its `n_jobs` limits the threads, if it is of mlrs.
        Fitting it again does not change the explainer.
    data : array-like, data frame, sparse matrix or None, default=None
        Background samples, from which the features that are left out take their values. This gives
        interventional values. Every sample is used. With None, a split on a feature that is left
        out averages its branches by their training weight, which gives path-dependent values.
    model_output : {"raw", "probability", "predict_proba"}, default="raw"
        "raw" is the output that is listed above. The others are for a classification tree or
        forest, where they mean the same.
    feature_perturbation : {"auto", "interventional", "tree_path_dependent"}, default="auto"
        The kind of values. "auto" is "interventional" if there is `data`, which that kind needs.
        "tree_path_dependent" warns that it does not use any `data`.
    feature_names : sequence of str or None, default=None
        A name for each feature, to show in plots. None uses the names from the fit.

    Attributes
    ----------
    expected_value : float or ndarray of shape (n_outputs,)
        The mean output over the background, or else over the leaves by their training weight.
    feature_names : list of str or None
        The names of the features, if they were given or the model was fitted with names.
    output_names : list of str or None
        The class of each output, if the outputs are the classes of one target.

    Raises
    ------
    TypeError
        If the model is not made of trees, or a step of its pipeline may mix columns, as PCA does.
    ValueError
        If it is a booster that starts from the predictions of an `init` estimator, or if
        `model_output` is not a sum over its trees.

    References
    ----------
    - Lundberg et al. (2020). From local explanations to global understanding with explainable AI
      for trees.

    Examples
    --------
    >>> from mlrs.inspection import TreeExplainer
    >>> from mlrs.tree import DecisionTreeRegressor
    >>> X = [["flat", 1], ["flat", 2], ["house", 1], ["house", 2]]
    >>> explainer = TreeExplainer(DecisionTreeRegressor().fit(X, [10, 12, 20, 22]))
    >>> explainer.expected_value
    16.0
    >>> explainer.shap_values([["house", 1]]).round(6)
    array([[ 5., -1.]])
    """

    def __init__(
        self,
        model: Any,
        data: Table | None = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        feature_names: Sequence[str] | None = None,
    ) -> None:
        steps, model = unwrapped(model)
        self._n_jobs = getattr(model, "n_jobs", None) if isinstance(model, Estimator) else None
        self._model, self._ensemble = _with_trees(model)
        _check_output(model_output, self._model, self._ensemble)
        self._steps = Steps(steps) if steps else None
        self._width = self._steps.width if self._steps else self._model.n_features_in_
        self._background: CoreTable | None = None
        if (data := _background(data, feature_perturbation)) is not None:
            self._background = _input.to_core(self._read(data).copy())

        expected = self._explainer.expected_values()
        self._output_shape = expected.shape if len(expected) > 1 else ()
        self.expected_value: Any = expected if self._output_shape else float(expected[0])
        names = self._steps.names if self._steps else getattr(model, "feature_names_in_", None)
        self._fitted_names = None if names is None else list(names)
        self.feature_names = self._fitted_names if feature_names is None else list(feature_names)
        if self.feature_names is not None and len(self.feature_names) != self._width:
            raise ValueError(
                f"feature_names must have {self._width} names. Got {len(self.feature_names)}."
            )
        self.output_names = _class_names(self._model) if self._output_shape else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_explainer"}

    def shap_values(
        self, X: Table, y: Any = None, *, approximate: bool = False, check_additivity: bool = True
    ) -> Array:
        """Compute each feature's contribution to each sample's output.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing. For
            one sample of shape (n_features,), the result has no first axis.
        y : array-like or None, default=None
            Has no effect. It is there for code written for shap.
        approximate : bool, default=False
            Has no effect, because the values are exact. It is there for code written for shap.
        check_additivity : bool, default=True
            Has no effect, because the values always add up. It is there for code written for shap.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            The Shapley values. There is a last axis if the model has several outputs.
        """
        values = self._explain(self._read(X), interactions=False)
        return values[0] if cells.is_bare_row(X) else values

    def shap_interaction_values(self, X: Table) -> Array:
        """Divide each feature's contribution into a main effect and interactions with the others.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing. For
            one sample of shape (n_features,), the result has no first axis.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features, n_features), or with n_outputs last
            A symmetric matrix for each sample, whose rows add up to `shap_values`. Each entry of a
            pair of features is half their interaction, and the diagonal has the main effects.
        """
        values = self._explain(self._read(X), interactions=True)
        return values[0] if cells.is_bare_row(X) else values

    def __call__(
        self,
        X: Table,
        y: Any = None,
        interactions: bool = False,
        *,
        approximate: bool = False,
        check_additivity: bool = True,
    ) -> Any:
        """Explain some samples in the form that shap's plots take. It needs the shap package.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing. For
            one sample of shape (n_features,), the result has no first axis.
        y : array-like or None, default=None
            Has no effect. It is there for code written for shap.
        interactions : bool, default=False
            Whether the values are those of `shap_interaction_values`.
        approximate : bool, default=False
            Has no effect, because the values are exact. It is there for code written for shap.
        check_additivity : bool, default=True
            Has no effect, because the values always add up. It is there for code written for shap.

        Returns
        -------
        explanation : shap.Explanation
            The values, with the expected value, the names and the samples. Its `data` has the
            samples as numbers. If they have categories or dates, `display_data` has their cells.
        """
        shap = _import_shap()
        rows = self._read(X)
        values = self._explain(rows, interactions=interactions)
        reader = self._model
        if self._steps:
            # A pipeline has no codes for its raw columns, so they get those that a tree would give.
            reader = DecisionTreeRegressor()
            rows = _table.learn(reader, cells.as_table(X), _table.Policy("auto"))
        is_numeric = _table.schema_of(reader).is_numeric
        explanation = shap.Explanation(
            values,
            base_values=np.full((rows.shape[0], *self._output_shape), self.expected_value),
            data=rows.copy() if isinstance(rows, np.ndarray) else rows.toarray(),
            display_data=None if is_numeric else cells.cells(cells.as_table(X), self._fitted_names),
            feature_names=self.feature_names,
            output_names=self.output_names,
        )
        return explanation[0] if cells.is_bare_row(X) else explanation

    @cached_property
    def _explainer(self) -> _core.tree.Explainer:
        players = (self._steps.origins, self._width) if self._steps else None
        return _core.tree.Explainer(self._ensemble, self._background, players, self._runner())

    def _runner(self) -> Runner:
        return runner(self._n_jobs)

    def _read(self, X: Table) -> Table:
        features = self._steps.transform(X) if self._steps else cells.as_table(X)
        return _table.read(self._model, features)

    def _explain(self, rows: Table, *, interactions: bool) -> Array:
        values = self._explainer.explain(
            _input.to_core(rows), self._background, bool(interactions), self._runner()
        )
        shape = (self._width, self._width) if interactions else (self._width,)
        return values.reshape(rows.shape[0], *shape, *self._output_shape)


def _with_trees(model: Any) -> tuple[Any, TreeEnsemble]:
    """An mlrs model that the user cannot fit again, and its trees."""
    refusal = TypeError(
        "TreeExplainer needs a fitted tree, forest or booster, of mlrs or of scikit-learn. "
        f"Got {type(model).__name__}."
    )
    is_own = isinstance(model, Estimator)
    if not (is_own or type(model).__module__.startswith(("sklearn.tree.", "sklearn.ensemble."))):
        raise refusal
    check_is_fitted(model)

    try:
        own = model if is_own else interop.from_sklearn(model)
    except TypeError as error:
        raise refusal from error
    ensemble = trees.ensemble_of(own)
    if ensemble is None:
        raise refusal
    is_exact_booster = isinstance(own, GradientBoostingClassifier | GradientBoostingRegressor)
    if is_exact_booster and saved_field(own, "init") not in (None, "zero"):
        raise ValueError(
            "TreeExplainer cannot explain a booster that starts from an init estimator, whose "
            'predictions are not those of its trees. Fit it with init=None or init="zero".'
        )
    return copy(own), ensemble


def _check_output(model_output: Any, model: Any, ensemble: TreeEnsemble) -> None:
    """Refuses an output other than the sum of the trees."""
    sums_probabilities = is_classifier(model) and ensemble["stages"] is None
    if model_output == "raw" or (
        sums_probabilities and model_output in ("probability", "predict_proba")
    ):
        return
    raise ValueError(
        f"TreeExplainer is exact only for the sum of the trees of a {type(model).__name__}, "
        f"and model_output={model_output!r} is not that. Leave it at 'raw', which for a boosted "
        "classifier is the decision_function. shap.Explainer(function, data) estimates the values "
        "of any other output."
    )


def _background(data: Any, feature_perturbation: Any) -> Table | None:
    """The background samples that the two settings ask for together."""
    _PERTURBATIONS.check("feature_perturbation", feature_perturbation, "TreeExplainer")
    if data is None and feature_perturbation == "interventional":
        raise ValueError("feature_perturbation='interventional' needs background samples as data.")
    if data is not None and feature_perturbation == "tree_path_dependent":
        warn(
            "With feature_perturbation='tree_path_dependent', data is not used: branches are "
            "averaged by their training weight.",
            UserWarning,
        )
        return None
    if type(data).__module__.startswith("shap."):
        raise TypeError(
            f"data must be a table of samples, and not shap's {type(data).__name__}. Pass the "
            "samples themselves, such as shap.sample(X, 100)."
        )
    return data


def _class_names(model: Any) -> list[str] | None:
    if not is_classifier(model) or isinstance(model.classes_, list):
        return None
    return [str(label) for label in model.classes_]


def _import_shap() -> Any:
    try:
        return import_module("shap")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Calling a TreeExplainer makes a shap.Explanation, which needs shap. Run pip install "
            "shap, or use shap_values and mlrs.plot, which do not need it.",
            name="shap",
        ) from error
