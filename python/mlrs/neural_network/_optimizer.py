"""The state of a perceptron's optimiser, as it is saved."""

from __future__ import annotations

from typing import Any

from mlrs._estimator.state import Codec, Field, State, each, record

#: For each saved number, the core's name for it.
_NUMBERS = {
    "seed": "seed",
    "n_epochs": "epochs",
    "n_steps": "steps",
    "n_samples_seen": "rows",
    "n_epochs_no_change": "stalled",
    "learning_rate_factor": "rate_factor",
    "best_loss": "best_loss",
    "best_score": "best_score",
}
#: Each of the optimiser's moments has a value for every weight and bias of every layer.
_MOMENTS = each(each(record("weights", "biases")))
_FIRST_STEP = record("loss", "squared_norm")


def _save(training: dict[str, Any]) -> State:
    saved = {name: training[key] for name, key in _NUMBERS.items()}
    saved["moments"] = _MOMENTS.encode(training["moments"])
    saved["first_step"] = _FIRST_STEP.encode(training["start"])
    return saved


def _load(saved: State) -> dict[str, Any]:
    training = {key: saved[name] for name, key in _NUMBERS.items()}
    training["moments"] = _MOMENTS.decode(saved["moments"])
    training["start"] = _FIRST_STEP.decode(saved["first_step"])
    return training


SAVED_OPTIMIZER = Field("optimizer", source="_state", codec=Codec(_save, _load))
