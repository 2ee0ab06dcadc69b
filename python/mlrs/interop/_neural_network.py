"""Neural networks as scikit-learn's."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import (
    neural_network,
)
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelBinarizer

from mlrs.interop._conversion import (
    Counterpart,
    refuse,
)


def _perceptron_state(model: Any, converted: Any) -> None:
    if converted.out_activation_ == "exp" and "loss" not in converted.get_params(deep=False):
        refuse(model, "loss='poisson' needs version 1.7")
    converted._no_improvement_count = 0
    converted._best_coefs, converted._best_intercepts = deepcopy(
        (converted.coefs_, converted.intercepts_)
    )
    if is_classifier(model):
        is_multilabel = model.out_activation_ == "logistic" and model.n_outputs_ > 1
        labels = np.eye(converted.n_outputs_, dtype=int) if is_multilabel else converted.classes_
        converted._label_binarizer = LabelBinarizer().fit(labels)


def _boltzmann_state(model: Any, converted: Any) -> None:
    converted._n_features_out = len(converted.components_)


COUNTERPARTS = (
    Counterpart(neural_network.BernoulliRBM, _boltzmann_state),
    Counterpart(neural_network.MLPClassifier, _perceptron_state),
    Counterpart(neural_network.MLPRegressor, _perceptron_state),
)
