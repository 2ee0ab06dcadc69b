"""Early stopping by a scorer, which is given the scores that the fit already has."""

from __future__ import annotations

import math
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from mlrs import _input, _table
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.ensemble._boosting.dataset import Dataset, draw
from mlrs.ensemble._boosting.ensemble import Ensemble

if TYPE_CHECKING:
    from mlrs._core.ensemble import StageReport, VerdictSpec, _Response

#: The training score is of about this many rows at most, as in scikit-learn.
_MAX_TRAIN_ROWS = 10_000


class _ScoredRows(NamedTuple):
    """The arguments of a scorer."""

    X: Table
    y: Array
    weights: Array | None


class ScorerJudge:
    """Scores the training and validation rows at each stage, and has the latter watched."""

    def __init__(
        self,
        model: Any,
        train: Dataset,
        validation: Dataset | Array | None,
        earlier: Array | None,
        *,
        is_weighted: bool,
    ) -> None:
        """`earlier` has the negated scores that earlier fits watched.

        `is_weighted` says whether the training rows had weights before some were held out.
        """
        self._model = model
        self._scorer = check_scoring(model, model.scoring)
        self.train_scores: list[float] = []
        self.validation_scores: list[float] = []
        #: What the scores are divided by before they are watched, once the first is known.
        self._unit = None if earlier is None else self._unit_for(earlier[0])
        self.watched = None if earlier is None else earlier / self._unit_for(earlier[0])

        rows = train.weighted_rows()
        if len(rows) > _MAX_TRAIN_ROWS:
            labels = train.y if is_classifier(model) else None
            rows = draw(rows, labels, _MAX_TRAIN_ROWS, model._seed)
        self._train = self._select(train, rows, train.weights if is_weighted else None)
        self._validation = None
        if isinstance(validation, Dataset):
            self._validation = self._select(validation, slice(None), validation.weights)
        elif validation is not None:
            held = np.flatnonzero(validation)
            self._validation = self._select(train, held, validation if is_weighted else None)
            rows = np.concatenate([rows, held])
        self.rows = rows

    def __call__(self, ensemble: Ensemble, report: StageReport) -> VerdictSpec:
        train, held_out = np.split(report["train_scores"], [len(self._train.y)])
        self.train_scores.append(self._score(ensemble, self._train, train))
        if self._validation is not None:
            own = report["validation_scores"]
            scores = held_out if own is None else own
            self.validation_scores.append(self._score(ensemble, self._validation, scores))
        score = (self.validation_scores or self.train_scores)[-1]
        self._unit = self._unit or self._unit_for(score)
        return {"stop": False, "watch": -score / self._unit}

    def _unit_for(self, first_score: float) -> float:
        """Targets in small units have small errors, which under a fixed `tol` never improve."""
        is_error = str(self._model.scoring).startswith("neg_") and not is_classifier(self._model)
        return abs(first_score) if is_error and 0 < abs(first_score) < 1 else 1.0

    def _select(self, data: Dataset, rows: Array | slice, weights: Array | None) -> _ScoredRows:
        y = data.y[rows]
        if is_classifier(self._model):
            y = self._model.classes_[y.astype(np.intp)]
        return _ScoredRows(data.X[rows], y, None if weights is None else weights[rows])

    def _score(self, ensemble: Ensemble, rows: _ScoredRows, scores: Array) -> float:
        """Calls the scorer with a model that knows its answers for these rows."""
        model = copy(self._model)
        model._ensemble = ensemble

        def predict(X: Table, response: _Response) -> Array:
            if X is rows.X:
                return ensemble.transform(scores, response)
            # If the fit was on a frame, a bare array comes from the numbers that the scorer got.
            is_encoded = isinstance(X, np.ndarray) and hasattr(model, "feature_names_in_")
            X = _table.table(X) if is_encoded else _table.read(model, X)
            if ensemble.n_stages:
                return ensemble.predictor.predict(_input.to_core(X), response, runner)
            return ensemble.transform(np.tile(ensemble.base_scores, (X.shape[0], 1)), response)

        model._predict = predict
        weights = {} if rows.weights is None else {"sample_weight": rows.weights}
        score = float(self._scorer(model, rows.X, rows.y, **weights))
        if math.isnan(score):
            # A correlation, for one, is not defined for the constant from which boosting starts.
            return -math.inf
        return score
