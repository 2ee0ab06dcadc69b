"""The state of a perceptron's optimiser, which is saved under the names that the core gives it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mlrs._estimator.state import Codec, Field, State, each, record

if TYPE_CHECKING:
    from mlrs._core.neural import OptimizerState

_MOMENTS = each(each(record("weights", "biases")))
_FIRST_STEP = record("loss", "squared_norm")


def _load(saved: State) -> OptimizerState:
    """Reads every field, so that a damaged file fails when it is opened and not in training."""
    moments = _MOMENTS.decode(saved["moments"])
    loss, squared_norm = _FIRST_STEP.decode(saved["first_step"])
    return {
        "seed": saved["seed"],
        "n_epochs": saved["n_epochs"],
        "n_steps": saved["n_steps"],
        "n_samples_seen": saved["n_samples_seen"],
        "n_epochs_no_change": saved["n_epochs_no_change"],
        "learning_rate_factor": saved["learning_rate_factor"],
        "best_loss": saved["best_loss"],
        "best_score": saved["best_score"],
        "moments": [
            [{"weights": weights, "biases": biases} for weights, biases in moment]
            for moment in moments
        ],
        "first_step": {"loss": loss, "squared_norm": squared_norm},
    }


SAVED_OPTIMIZER = Field("optimizer", source="_optimizer_state", codec=Codec(dict, _load))
