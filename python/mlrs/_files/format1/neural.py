"""Neural networks of format 1."""

from __future__ import annotations

from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take


def _perceptron(old: Named, state: State, params: Named) -> None:
    state |= take(old, "coefs", "intercepts", "classes", "n_outputs", "out_activation", "n_iter")
    state |= take(old, "loss_curve", "best_loss", "validation_scores", "best_validation_score")
    state |= take(old, is_float32="_single")
    if "_state" in old:
        state["optimizer"] = _optimizer(old.pop("_state"))


def _optimizer(training: Named) -> State:
    optimizer = take(
        training,
        seed="seed",
        n_epochs="epochs",
        n_steps="steps",
        n_samples_seen="rows",
        n_epochs_no_change="stalled",
        learning_rate_factor="rate_factor",
        best_loss="best_loss",
        best_score="best_score",
    )
    optimizer["moments"] = [
        [named(layer, "weights", "biases") for layer in moment] for moment in training["moments"]
    ]
    optimizer["first_step"] = named(training["start"], "loss", "squared_norm")
    return optimizer


def _rbm(old: Named, state: State, params: Named) -> None:
    state |= take(old, "components", "intercept_hidden", "intercept_visible")
    state |= take(old, chains="h_samples_", seed="_seed")


def _belief_network(old: Named, state: State, params: Named) -> None:
    state |= take(old, "recognition_coefs", "recognition_intercepts", "reconstruction_errors")
    state |= take(old, "generative_coefs", "generative_intercepts")
    state |= take(old, chains="h_samples_", is_binary="_is_binary")
    state["input_range"] = named(old.pop("input_range_"), "low", "high")


UPGRADES: dict[str, Upgrade] = {
    "BernoulliRBM": _rbm,
    "DeepBeliefNetwork": _belief_network,
    "MLPClassifier": _perceptron,
    "MLPRegressor": _perceptron,
}
