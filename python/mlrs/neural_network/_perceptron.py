"""What the classifier and the regressor share: their parameters, and their training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.state import (
    Declaration,
    Derived,
    Field,
    Sizes,
)
from mlrs._input import Array, Table
from mlrs.neural_network import _layers
from mlrs.neural_network._optimizer import SAVED_OPTIMIZER

if TYPE_CHECKING:
    from mlrs._core.neural import (
        DatasetArrays,
        InputScale,
        MlpInit,
        MlpParams,
        MlpState,
        OptimizerState,
    )

_AUTO_BATCH_SIZE = 200
#: The core takes this in place of an infinite `n_iter_no_change`.
_MAX_PATIENCE = 2**62
_FRACTION = rules.real(0, 1, "[)")


def is_stochastic(model: Perceptron) -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit is only available for stochastic optimizers, not lbfgs.")
    return True


def read_targets(model: Perceptron, y: Any, n_rows: int, dtype: Any) -> Array:
    """y as a vector, unless it has several columns."""
    y = y.toarray() if sparse.issparse(y) else y
    targets = _input.targets(model, y, n_rows, dtype=dtype, multi_output=True)
    return column_or_1d(targets, warn=True) if targets.shape[1:] == (1,) else targets


class Perceptron(Estimator):
    """A network of `coefs_` and `intercepts_`, with the state that lets its training continue."""

    coefs_: list[Array]
    intercepts_: list[Array]
    _optimizer_state: OptimizerState

    _rules: ClassVar = {
        "hidden_layer_sizes": _layers.SIZES,
        "activation": rules.one_of("identity", "logistic", "tanh", "relu"),
        "solver": rules.one_of("lbfgs", "sgd", "adam"),
        "alpha": rules.NON_NEGATIVE,
        "batch_size": rules.one_of("auto") | rules.integer(1),
        "learning_rate": rules.one_of("constant", "invscaling", "adaptive"),
        "learning_rate_init": rules.POSITIVE,
        "power_t": rules.NON_NEGATIVE,
        "max_iter": rules.integer(1),
        "shuffle": rules.BOOL,
        "random_state": rules.RANDOM_STATE,
        "tol": rules.NON_NEGATIVE,
        "verbose": rules.VERBOSE,
        "warm_start": rules.BOOL,
        "momentum": rules.real(0, 1, "[]"),
        "nesterovs_momentum": rules.BOOL,
        "early_stopping": rules.BOOL,
        "validation_fraction": _FRACTION,
        "beta_1": _FRACTION,
        "beta_2": _FRACTION,
        "epsilon": rules.POSITIVE,
        "n_iter_no_change": rules.integer(1) | rules.Rule(lambda v: v == np.inf, "inf"),
        "max_fun": rules.integer(1),
        "dropout": _FRACTION,
        "init": rules.instance(Mapping, "a dict") | rules.NONE,
    }
    _saved: ClassVar[Declaration] = (
        Field("coefs"),
        Field("intercepts"),
        Field("n_outputs"),
        Field("out_activation"),
        Field("is_float32", source="_is_f32"),
        SAVED_OPTIMIZER,
        Field("n_iter"),
        Field("loss_curve"),
        Field("best_loss"),
        Field("validation_scores"),
        Field("best_validation_score"),
        Derived("n_layers_", lambda model: len(model.coefs_) + 1),
        Derived("t_", lambda model: model._optimizer_state["n_samples_seen"]),
        Derived("loss_", lambda model: model.loss_curve_[-1]),
    )

    def _targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """y as the core takes it. If `reset`, sets `n_outputs_` and `out_activation_`."""
        raise NotImplementedError

    def _loss_weights(self, y: Array, weights: Array | None) -> Array | None:
        return weights

    def _fit(
        self, X: Table, y: Any, sample_weight: Any, X_val: Table, y_val: Any, sample_weight_val: Any
    ) -> Self:
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be passed together.")
        if self.solver == "lbfgs" and (self.dropout or X_val is not None):
            raise ValueError("dropout and X_val need epochs: use solver='adam' or 'sgd'.")
        reset = not (self.warm_start and "coefs_" in self.__dict__)
        data = self._dataset(X, y, sample_weight, reset=reset)
        validation = None
        if X_val is not None:
            validation = self._dataset(X_val, y_val, sample_weight_val, reset=False)
        if not self._train(data, validation, self.max_iter, reset=reset):
            prefix = (
                "lbfgs failed to converge" if self.solver == "lbfgs" else "Stochastic Optimizer"
            )
            limit = f"iterations ({self.max_iter})"
            if self.solver == "lbfgs" and self.n_iter_ < self.max_iter:
                limit = f"evaluations (max_fun={self.max_fun})"
            warn(f"{prefix}: Maximum {limit} reached and the optimization hasn't converged yet.")
        return self

    def _one_epoch(self, X: Table, y: Any, sample_weight: Any) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        reset = "coefs_" not in self.__dict__
        self._train(self._dataset(X, y, sample_weight, reset=reset), None, 1, reset=reset)
        return self

    def _dataset(self, X: Table, y: Any, sample_weight: Any, *, reset: bool) -> DatasetArrays:
        X = _table.samples(self, X, reset=reset)
        if reset or "_is_f32" not in vars(self):
            self._is_f32 = _layers.all_float32(X)
        targets = self._targets(y, X.shape[0], reset=reset)
        return {
            "x": _input.to_core(X),
            "y": targets,
            "weights": _input.sample_weights(sample_weight, X.shape[0]),
            "is_poisson": getattr(self, "loss", None) == "poisson",
        }

    def _input_scale(self) -> InputScale:
        low, high = (self.init or {}).get("input_range", (0, 1))
        return {"low": float(low), "width": float(high - low)}

    def _initial_state(self) -> MlpState:
        sizes = [self.n_features_in_, *_layers.sizes(self.hidden_layer_sizes), self.n_outputs_]
        given = self.init or {}
        if unknown := set(given) - {"coefs", "intercepts", "input_range"}:
            raise ValueError(f"init may have coefs, intercepts and input_range, not {unknown}.")
        layers = _layers.to_core(given.get("coefs", ()), given.get("intercepts", ()), self._is_f32)
        init: MlpInit = {
            "layer_sizes": sizes,
            "activation": self.activation,
            "given_layers": layers,
            "input_scale": self._input_scale(),
            "seed": self._draw_seed(),
        }
        return _core.neural.mlp_initialize(init, is_f32=self._is_f32)

    def _core_params(
        self, max_iter: int, score_weights: Array | None, validation: DatasetArrays | None
    ) -> MlpParams:
        return {
            "activation": self.activation,
            "alpha": self.alpha,
            "input_scale": self._input_scale(),
            "solver": self.solver,
            "tol": self.tol,
            "max_iter": max_iter,
            "max_fun": self.max_fun,
            "learning_rate": self.learning_rate,
            "learning_rate_init": self.learning_rate_init,
            "power_t": self.power_t,
            "momentum": self.momentum,
            "nesterovs_momentum": self.nesterovs_momentum,
            "beta_1": self.beta_1,
            "beta_2": self.beta_2,
            "epsilon": self.epsilon,
            "batch_size": _AUTO_BATCH_SIZE if self.batch_size == "auto" else self.batch_size,
            "shuffle": self.shuffle,
            "dropout": self.dropout,
            "n_iter_no_change": int(min(self.n_iter_no_change, _MAX_PATIENCE)),
            "early_stopping": self.early_stopping,
            "validation_fraction": self.validation_fraction,
            "score_weights": score_weights,
            "validation": validation,
        }

    def _train(
        self, data: DatasetArrays, validation: DatasetArrays | None, max_iter: int, *, reset: bool
    ) -> bool:
        """Runs up to `max_iter` epochs, and returns whether training stopped by itself."""
        # A program may have set the weights of a network that has never been trained.
        if reset or "_optimizer_state" not in vars(self):
            state = self._initial_state()
            self._optimizer_state = state["optimizer"]
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] | None = None
        if not reset:
            layers = _layers.to_core(self.coefs_, self.intercepts_, self._is_f32)
            state = {"layers": layers, "optimizer": self._optimizer_state}

        # Class weights apply to the loss, and not to the score of the held-out rows.
        params = self._core_params(max_iter, data["weights"], validation)
        weighted = data.copy()
        weighted["weights"] = self._loss_weights(data["y"], data["weights"])
        with self._progress() as runner:
            fit = _core.neural.mlp_train(state, weighted, params, runner, is_f32=self._is_f32)

        state = fit["state"]
        self.coefs_ = [layer["weights"] for layer in state["layers"]]
        self.intercepts_ = [layer["biases"] for layer in state["layers"]]
        self._optimizer_state = state["optimizer"]
        self.n_layers_ = len(self.coefs_) + 1
        self.n_iter_ = fit["n_iter"]
        self.t_ = state["optimizer"]["n_samples_seen"]
        self.loss_curve_ = self.loss_curve_ + fit["losses"]
        self.loss_ = fit["losses"][-1]
        if fit["validation_scores"]:
            self.validation_scores_ = (self.validation_scores_ or []) + fit["validation_scores"]
        best_score = state["optimizer"]["best_score"]
        self.best_validation_score_ = best_score if self.validation_scores_ else None
        self.best_loss_ = None if self.early_stopping else min(self.loss_curve_)
        return fit["converged"]

    def _outputs(self, X: Table, output_activation: _layers.Activation = "identity") -> Array:
        self._check_fitted("coefs_")
        X = _table.samples(self, X, reset=False)
        return _layers.forward(X, self.coefs_, self.intercepts_, self.activation, output_activation)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        sizes["n_outputs"] = self.n_outputs_
        sizes.bind("coefs_", self.coefs_[-1].shape, "n_last_hidden n_outputs")
