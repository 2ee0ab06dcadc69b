"""Neural networks as scikit-learn's, and the reverse."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import (
    neural_network,
)
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelBinarizer

from mlrs import _core
from mlrs._estimator.state import State
from mlrs.interop._conversion import (
    Counterpart,
    refuse,
)
from mlrs.interop._importing import our_seed

if TYPE_CHECKING:
    from mlrs._core.neural import MlpInit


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


def _our_perceptron(original: Any) -> State:
    """The optimiser starts afresh, as it does at a warm start in scikit-learn."""
    is_f32 = bool(original.coefs_[0].dtype == np.float32)
    # An optimiser that has taken no step is the same for any network.
    smallest: MlpInit = {
        "layer_sizes": [1, 1],
        "activation": "identity",
        "given_layers": [],
        "input_scale": {"low": 0.0, "width": 1.0},
        "seed": our_seed(original),
    }
    optimizer = _core.neural.mlp_initialize(smallest, is_f32=is_f32)["optimizer"]
    optimizer["n_samples_seen"] = int(original.t_)
    return {
        "is_float32": is_f32,
        "optimizer": optimizer,
        "loss_curve": list(map(float, getattr(original, "loss_curve_", None) or [original.loss_])),
        "validation_scores": deepcopy(getattr(original, "validation_scores_", None)),
    }


def _our_boltzmann(original: Any) -> State:
    return {"seed": our_seed(original)}


COUNTERPARTS = (
    Counterpart(neural_network.BernoulliRBM, _boltzmann_state, our_state=_our_boltzmann),
    Counterpart(neural_network.MLPClassifier, _perceptron_state, our_state=_our_perceptron),
    Counterpart(neural_network.MLPRegressor, _perceptron_state, our_state=_our_perceptron),
)
